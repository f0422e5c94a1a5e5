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

/* Instead of broker_restore_objects, where records may be lost. Takes missing definitions from
 * `file`, which has a bus, and drops and counts the records that need a lost one. Later ids will be
 * above `highest_id`. Returns the file's first bus. */
Bus *broker_salvage_objects(Broker *broker, const Topology *file, uint64_t highest_id,
                            uint64_t *dropped);
/* The RecordChange values that this made; borrowed. */
GHashTable *broker_salvaged_records(Broker *broker);
Queue *bus_exception_queue(const Bus *bus);
