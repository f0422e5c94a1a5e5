/* busmodel/broker/restore.h: rebuilds a broker from its store.
 *
 * In this order: broker_restore_record for every record, broker_restore_objects,
 * broker_restore_ref by rising segment, broker_restore_failures, broker_start. With an empty store,
 * only the last is needed. The batch that it leaves must be committed before a client is served. */
#pragma once
#include "busmodel/broker/broker.h"
#include "busmodel/queue/segment_builder.h"

bool broker_restore_objects(Broker *broker, GError **error);
void broker_start(Broker *broker);
