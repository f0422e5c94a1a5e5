/* store/load.h: restores a new broker from the store's rows. */
#pragma once
#include "busmodel/broker/restore.h"
#include "store/database/database.h"

/* All that comes before broker_start, within a transaction that the caller has begun. */
bool load_broker(Database *reader, Broker *broker, GError **error);
