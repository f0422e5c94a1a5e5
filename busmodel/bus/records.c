/* What the store keeps besides messages, and how a broker is rebuilt from it. */
#include "busmodel/broker/internal.h"

#define RECORD_META "meta"
#define RECORD_INCARNATION "run" /* By token: the id below which that run stayed. */

/* Ids are reserved far ahead, so that none is used twice and commits need not count them. */
#define ID_BLOCK (UINT64_C(1) << 32)

GHashTable *broker_records(const Broker *broker, const char *kind)
{
    GHashTable *table = g_hash_table_lookup(broker->records, kind);
    return table != NULL && g_hash_table_size(table) > 0 ? table : NULL;
}

json_t *broker_record(const Broker *broker, const char *kind, const char *key)
{
    GHashTable *table = broker_records(broker, kind);
    return table ? g_hash_table_lookup(table, key) : NULL;
}

static void release_json(gpointer value)
{
    json_decref(value);
}

static void remember(Broker *broker, const char *kind, const char *key, json_t *value)
{
    GHashTable *table = g_hash_table_lookup(broker->records, kind);
    if (table == NULL) {
        table = name_table_new(g_free, release_json);
        g_hash_table_insert(broker->records, g_strdup(kind), table);
    }
    if (value != NULL)
        g_hash_table_replace(table, g_strdup(key), value);
    else
        g_hash_table_remove(table, key);
}

void broker_put_record(Broker *broker, const char *kind, const char *key, json_t *value)
{
    batch_put_record(broker->batch, kind, key, value);
    remember(broker, kind, key, value);
    if (strcmp(kind, RECORD_USER) == 0) {
        broker->generation++;
        if (broker->hooks.topology_changed != NULL)
            broker->hooks.topology_changed(broker->hooks.context);
    }
}

char *bus_record_key(const Bus *bus, const char *name)
{
    return g_strconcat(bus->name, "\n", name, NULL);
}

void queue_put_record(const Queue *queue, const char *kind, json_t *value)
{
    char key[24];
    g_snprintf(key, sizeof key, "%" G_GUINT64_FORMAT, queue->id);
    batch_put_record(queue->bus->broker->batch, kind, key, value);
    json_decref(value);
}

static void reserve_ids(Broker *broker)
{
    broker->reserved_ids = broker->next_id + ID_BLOCK;
    json_int_t limit = (json_int_t)broker->reserved_ids;
    broker_put_record(broker, RECORD_META, "reserved-ids", json_integer(limit));
    broker_put_record(broker, RECORD_INCARNATION, broker->incarnation, json_integer(limit));
}

uint64_t broker_take_id(Broker *broker)
{
    if (broker->next_id + ID_BLOCK / 2 > broker->reserved_ids)
        reserve_ids(broker);
    return broker->next_id++;
}

bool broker_issued(const Broker *broker, const char *incarnation, uint64_t entry)
{
    return ENTRY_SEGMENT(entry) <
           (uint64_t)json_integer_value(broker_record(broker, RECORD_INCARNATION, incarnation));
}

bool broker_restore_record(Broker *broker, const char *kind, const char *key, Bytes json,
                           GError **error)
{
    json_t *value = json_loadb((const char *)json.data, json.size, JSON_DECODE_ANY, NULL);
    if (value == NULL)
        return bus_fail(error, BUS_ERROR_SYSTEM, "the %s record '%s' is damaged", kind, key);
    remember(broker, kind, key, value);
    return true;
}

/* Turns one kind of record into objects, which write their own records from then on. */
static bool restore_kind(Broker *broker, const char *kind, bool (*restore)(Broker *, json_t *),
                         GError **error)
{
    GHashTable *table = broker_records(broker, kind);
    if (table != NULL) {
        EACH_VALUE (json_t, record, table)
            if (!restore(broker, record))
                return bus_fail(error, BUS_ERROR_SYSTEM, "a %s record is damaged", kind);
    }
    g_hash_table_remove(broker->records, kind);
    return true;
}

static bool definition_restore(Broker *broker, json_t *record)
{
    Definition *definition = definition_from_json(record, NULL);
    if (definition != NULL)
        topology_put(broker->topology, definition);
    return definition != NULL;
}

static void begin_incarnation(Broker *broker)
{
    if (broker->incarnation != NULL)
        return;
    if (broker_record(broker, RECORD_META, "identity") == NULL) {
        g_autofree char *identity = g_uuid_string_random();
        broker_put_record(broker, RECORD_META, "identity", json_string(identity));
    }
    broker->identity = g_strdup(json_string_value(broker_record(broker, RECORD_META, "identity")));
    broker->incarnation = g_uuid_string_random();
    broker->next_id =
        MAX(json_integer_value(broker_record(broker, RECORD_META, "reserved-ids")), 1);
    broker->synced_segment = broker->sealed_segment = broker->next_id;
    reserve_ids(broker);
}

bool broker_restore_objects(Broker *broker, GError **error)
{
    begin_incarnation(broker);
    if (!restore_kind(broker, RECORD_DEFINITION, definition_restore, error))
        return false;
    EACH_VALUE (Definition, definition, broker->topology->definitions)
        if (!topology_find(broker->topology, DEFINITION_BUS, definition->bus, NULL,
                           definition->bus))
            return bus_fail(error, BUS_ERROR_SYSTEM, "the record of bus '%s' is missing",
                            definition->bus);
    broker_build(broker, topology_copy(broker->topology));
    return restore_kind(broker, RECORD_SUBSCRIPTION, subscription_restore, error) &&
           restore_kind(broker, RECORD_XMITQ, xmitq_restore, error);
}

void broker_start(Broker *broker)
{
    begin_incarnation(broker);
    forwarders_start(broker);
}
