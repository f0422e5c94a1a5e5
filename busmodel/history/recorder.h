/* busmodel/history/recorder.h: writes what happens to durable messages into the open batch, so
 * that each record commits with its event. It listens to the same events as a trace. */
#pragma once
#include "busmodel/bus/bus.h"

/* Starts, changes or stops recording. With NULL it stops, and frees what it had. */
void history_configure(Broker *broker, const HistorySettings *settings);

/* Whether all that has been recorded is in the store. */
bool history_is_synced(const Broker *broker);
