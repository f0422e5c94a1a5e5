#include "busmodel/bus/state.h"

#define RECORD_INCARNATION "run"       /* By token: the id below which that incarnation stayed. */
#define RECORD_UNLINKED "unlinked-run" /* By token: no foreign bus has heard of it. */

enum {
    /* Ids are reserved ahead, so that none is used twice and commits need not count them. Each
     * start uses up one block, and the store has room for 2^29 blocks. */
    ID_BLOCK = 1 << 22,
    /* A foreign bus may name one in its high-water marks, however long it has been away. */
    LINKED_INCARNATIONS_KEPT = 4096,
    /* It may have been linked just before a crash. */
    UNLINKED_INCARNATIONS_KEPT = 16,
};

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

void broker_set_unstored_record(Broker *broker, const char *kind, const char *key, json_t *value)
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
    if (strcmp(kind, RECORD_USER) == 0 || strcmp(kind, RECORD_LOGIN) == 0)
        broker->login_is_on = broker_records(broker, RECORD_USER) ||
                              broker_record(broker, RECORD_LOGIN, "ldap") ||
                              broker_record(broker, RECORD_LOGIN, "tokens");
}

void broker_put_record(Broker *broker, const char *kind, const char *key, json_t *value)
{
    batch_put_record(broker_batch(broker), kind, key, value);
    broker_set_unstored_record(broker, kind, key, value);
    if (strcmp(kind, RECORD_USER) == 0) {
        broker->generation++;
        broker_topology_changed(broker);
    }
}

char *bus_record_key(const Bus *bus, const char *name)
{
    return g_strconcat(bus->name, "\n", name, NULL);
}

static void reserve_ids(Broker *broker)
{
    broker->reserved_ids = commit_next_id(broker->commits) + ID_BLOCK;
    json_int_t limit = (json_int_t)broker->reserved_ids;
    broker_put_record(broker, RECORD_META, "reserved-ids", json_integer(limit));
    broker_put_record(broker, RECORD_INCARNATION, broker->incarnation, json_integer(limit));
}

uint64_t broker_take_id(Broker *broker)
{
    if (commit_next_id(broker->commits) + (uint64_t)ID_BLOCK / 4 * 3 > broker->reserved_ids)
        reserve_ids(broker);
    return commit_take_id(broker->commits);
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
    broker_set_unstored_record(broker, kind, key, value);
    return true;
}

bool broker_restore_kind(Broker *broker, const char *kind, bool (*restore)(Broker *, json_t *),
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

const char *broker_incarnation(Broker *broker)
{
    if (broker_record(broker, RECORD_UNLINKED, broker->incarnation) != NULL)
        broker_put_record(broker, RECORD_UNLINKED, broker->incarnation, NULL);
    return broker->incarnation;
}

static int compare_newest_first(gconstpointer a, gconstpointer b, gpointer incarnations)
{
    return compare_numbers((uint64_t)json_integer_value(g_hash_table_lookup(incarnations, b)),
                           (uint64_t)json_integer_value(g_hash_table_lookup(incarnations, a)));
}

static void forget_old_incarnations(Broker *broker)
{
    GHashTable *incarnations = broker_records(broker, RECORD_INCARNATION);
    g_autoptr(GList) tokens = g_list_sort_with_data(g_hash_table_get_keys(incarnations),
                                                    compare_newest_first, incarnations);
    int linked = 0, unlinked = 0;
    for (GList *node = tokens; node != NULL; node = node->next) {
        bool is_linked = broker_record(broker, RECORD_UNLINKED, node->data) == NULL;
        if (is_linked ? ++linked <= LINKED_INCARNATIONS_KEPT
                      : ++unlinked <= UNLINKED_INCARNATIONS_KEPT)
            continue;
        if (!is_linked)
            broker_put_record(broker, RECORD_UNLINKED, node->data, NULL);
        broker_put_record(broker, RECORD_INCARNATION, node->data, NULL);
    }
}

void broker_begin_incarnation(Broker *broker)
{
    if (broker->incarnation != NULL)
        return;
    if (broker_record(broker, RECORD_META, "identity") == NULL) {
        g_autofree char *identity = g_uuid_string_random();
        broker_put_record(broker, RECORD_META, "identity", json_string(identity));
    }
    broker->identity = g_strdup(json_string_value(broker_record(broker, RECORD_META, "identity")));
    broker->incarnation = g_uuid_string_random();
    commit_start_ids(
        broker->commits,
        MAX(json_integer_value(broker_record(broker, RECORD_META, "reserved-ids")), 1));
    reserve_ids(broker);
    broker_put_record(broker, RECORD_UNLINKED, broker->incarnation, json_true());
    forget_old_incarnations(broker);
}

GPtrArray *broker_incarnations_knowing(const Broker *broker, uint64_t entry)
{
    GPtrArray *found = g_ptr_array_new();
    g_autoptr(GList) tokens = g_hash_table_get_keys(broker_records(broker, RECORD_INCARNATION));
    for (GList *at = tokens; at != NULL; at = at->next)
        if (broker_issued(broker, at->data, entry) &&
            broker_record(broker, RECORD_UNLINKED, at->data) == NULL)
            g_ptr_array_add(found, at->data);
    return found;
}

void broker_prune_records(Broker *broker, const char *kind,
                          bool (*keep)(Broker *broker, char **key, const json_t *value))
{
    GHashTable *table = broker_records(broker, kind);
    g_autoptr(GList) keys = table ? g_hash_table_get_keys(table) : NULL;
    for (GList *at = keys; at != NULL; at = at->next) {
        g_auto(GStrv) parts = g_strsplit(at->data, "\n", -1);
        if (!keep(broker, parts, g_hash_table_lookup(table, at->data)))
            broker_put_record(broker, kind, at->data, NULL);
    }
}
