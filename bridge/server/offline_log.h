/* bridge/server/offline_log.h: what a command logs while no server runs waits in the store, and
 * the next server adds it to its own log. */
#pragma once
#include "busmodel/broker/broker.h"

/* Stores the lines that were logged since log_start_copying. */
void offline_log_save(Broker *broker);
/* Logs the stored lines, and deletes them. */
void offline_log_replay(Broker *broker);
