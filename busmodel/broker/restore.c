#include "busmodel/broker/restore.h"
#include "busmodel/broker/apply.h"
#include "busmodel/bus/state.h"
#include "busmodel/foreign/local_forwarder.h"
#include "busmodel/mapping/mapping.h"
#include "busmodel/mapping/proxy.h"
#include "busmodel/migration/move.h"
#include "busmodel/paging/spool.h"
#include "busmodel/queue/outstanding.h"
#include "busmodel/routing/destination.h"
#include "busmodel/routing/overflow.h"
#include "busmodel/routing/subscription.h"
#include "busmodel/routing/transmission_queue.h"
#include "busmodel/transaction/branch.h"

static bool definition_restore(Broker *broker, json_t *record)
{
    Definition *definition = definition_from_json(record, NULL);
    if (definition != NULL)
        topology_put(broker->topology, definition);
    return definition != NULL;
}

static bool restore_subscription(Broker *broker, json_t *record)
{
    if (!subscription_restore(broker, record))
        return false;
    proxy_upgrade_record(broker, record);
    return true;
}

/* Each may need those before it. */
static const struct {
    const char *kind;
    bool (*restore)(Broker *, json_t *);
} OBJECTS[] = {
    {RECORD_SUBSCRIPTION, restore_subscription},
    {RECORD_PROXY_PATTERN, proxy_restore_pattern},
    {RECORD_OVERFLOW, overflow_restore},
    {RECORD_MOVE, move_restore},
    {RECORD_XMITQ, xmitq_restore},
    {RECORD_BRANCH, branch_restore},
};

static bool lacks_bus(const Topology *topology, const Definition *definition)
{
    return !topology_find(topology, DEFINITION_BUS, definition->bus, NULL, definition->bus);
}

bool broker_restore_objects(Broker *broker, GError **error)
{
    broker_begin_incarnation(broker);
    spool_restore(broker->spool);
    if (!broker_restore_kind(broker, RECORD_DEFINITION, definition_restore, error))
        return false;
    EACH_VALUE (Definition, definition, broker->topology->definitions)
        if (lacks_bus(broker->topology, definition))
            return bus_fail(error, BUS_ERROR_SYSTEM, "the record of bus '%s' is missing",
                            definition->bus);
    broker_build(broker, topology_copy(broker->topology));
    for (size_t i = 0; i < G_N_ELEMENTS(OBJECTS); i++)
        if (!broker_restore_kind(broker, OBJECTS[i].kind, OBJECTS[i].restore, error))
            return false;
    return true;
}

/* No id may be given out twice. Peers remember ids, so without their limit this is a new store. */
static void salvage_ids(Broker *broker, uint64_t highest)
{
    json_t *limit = broker_record(broker, RECORD_META, "reserved-ids");
    if (limit == NULL) {
        broker_put_record(broker, RECORD_META, "identity", NULL);
        EACH_VALUE (GHashTable, records, broker->records) {
            EACH_VALUE (json_t, record, records) {
                json_int_t id = json_integer_value(
                    json_is_object(record) ? json_object_get(record, "id") : record);
                if (id > 0 && (uint64_t)id < FIRST_CHUNK_ID >> 24)
                    highest = MAX(highest, (uint64_t)id);
            }
        }
    }
    broker_put_record(broker, RECORD_META, "reserved-ids",
                      json_integer(MAX(json_integer_value(limit), (json_int_t)highest + 1)));
}

static uint64_t salvage_kind(Broker *broker, const char *kind, bool (*restore)(Broker *, json_t *))
{
    uint64_t dropped = 0;
    GHashTable *records = broker_records(broker, kind);
    g_autoptr(GList) keys = records ? g_hash_table_get_keys(records) : NULL;
    for (GList *key = keys; key != NULL; key = key->next) {
        if (!restore(broker, g_hash_table_lookup(records, key->data))) {
            batch_put_record(broker_batch(broker), kind, key->data, NULL);
            dropped++;
        }
    }
    return dropped;
}

Bus *broker_salvage_objects(Broker *broker, const Topology *file, uint64_t highest_id,
                            uint64_t *dropped)
{
    salvage_ids(broker, highest_id);
    broker_begin_incarnation(broker);
    *dropped = salvage_kind(broker, RECORD_DEFINITION, definition_restore);
    g_autoptr(GPtrArray) defined = topology_sorted(file);
    for (guint i = 0; i < defined->len; i++) {
        Definition *definition = defined->pdata[i];
        if (broker_record(broker, RECORD_DEFINITION, definition->key) == NULL) {
            broker_store_definition(broker, definition);
            topology_put(broker->topology, definition_ref(definition));
        }
    }
    g_autoptr(GPtrArray) all = topology_sorted(broker->topology);
    for (guint i = 0; i < all->len; i++) {
        Definition *definition = all->pdata[i];
        if (lacks_bus(broker->topology, definition)) {
            batch_put_record(broker_batch(broker), RECORD_DEFINITION, definition->key, NULL);
            topology_remove(broker->topology, definition);
            ++*dropped;
        }
    }
    broker_build(broker, topology_copy(broker->topology));
    for (size_t i = 0; i < G_N_ELEMENTS(OBJECTS); i++)
        *dropped += salvage_kind(broker, OBJECTS[i].kind, OBJECTS[i].restore);
    return broker_bus(broker, ((Definition *)defined->pdata[0])->bus);
}

GHashTable *broker_salvaged_records(Broker *broker)
{
    return broker_batch(broker)->records;
}

Queue *bus_exception_queue(const Bus *bus)
{
    return bus_destination(bus, SYSTEM_EXCEPTION_DESTINATION)->queue;
}

void broker_start(Broker *broker)
{
    broker_begin_incarnation(broker);
    spool_start(broker->spool);
    branches_start(broker);
    queues_prune_annotations(broker);
    outstanding_recover(broker);
    moves_refresh(broker);
    forwarders_start(broker);
    mappings_start(broker);
    overflows_start(broker);
}
