#include "busmodel/broker/applied_file.h"

enum { OLDER_FILES_KEPT = 256, DIGEST_LENGTH = 16 };

static json_t *digest_of(const Topology *topology)
{
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA256);
    g_autoptr(GPtrArray) definitions = topology_sorted(topology);
    for (guint i = 0; i < definitions->len; i++) {
        json_auto_t *json = definition_to_json(definitions->pdata[i]);
        char *text = json_dumps(json, JSON_COMPACT | JSON_SORT_KEYS);
        g_checksum_update(sum, (const guchar *)text, -1);
        free(text);
    }
    return json_stringn(g_checksum_get_string(sum), DIGEST_LENGTH);
}

static json_t *stored(const Broker *broker)
{
    return broker_record(broker, RECORD_APPLIED_FILE, "");
}

static bool has_been_replaced(const json_t *record, const json_t *digest)
{
    size_t i;
    json_t *older;
    json_array_foreach (json_object_get(record, "older"), i, older)
        if (json_equal(older, digest))
            return true;
    return false;
}

static void add_older(json_t *record, json_t *digest)
{
    json_t *older = json_object_get(record, "older");
    if (digest != NULL && !has_been_replaced(record, digest))
        json_array_append(older, digest);
    if (json_array_size(older) > OLDER_FILES_KEPT)
        json_array_remove(older, 0);
}

static json_t *copy_of_stored(const Broker *broker)
{
    return stored(broker) ? json_deep_copy(stored(broker)) : json_pack("{s[]}", "older");
}

int64_t applied_file_serial(const json_t *record)
{
    return json_integer_value(json_object_get(record, "serial"));
}

bool applied_file_is(const Broker *broker, const Topology *topology)
{
    json_auto_t *digest = digest_of(topology);
    return json_equal(digest, json_object_get(stored(broker), "newest"));
}

bool applied_file_outranks(Broker *broker, const LocalFile *file)
{
    const json_t *record = stored(broker);
    json_auto_t *digest = digest_of(file->topology);
    /* Release 0.1 kept no record, so a standby cannot tell what such an owner applied. */
    if (json_object_get(record, "newest") == NULL)
        return file->stood_by && g_hash_table_size(broker_buses(broker)) > 0;
    if (json_equal(digest, json_object_get(record, "newest")))
        return false;
    /* The machine that applied the newest file may go back to an earlier one. */
    if (has_been_replaced(record, digest))
        return file->stood_by ||
               g_strcmp0(file->node, json_string_value(json_object_get(record, "node"))) != 0;
    if (!file->stood_by || file->serial == applied_file_serial(record))
        return false;
    if (file->serial >= 0) {
        json_t *next = copy_of_stored(broker);
        add_older(next, digest);
        broker_put_record(broker, RECORD_APPLIED_FILE, "", next);
    }
    return true;
}

void applied_file_note(Broker *broker, const Topology *topology, const char *node)
{
    json_auto_t *digest = digest_of(topology), *next = copy_of_stored(broker);
    if (!json_equal(digest, json_object_get(next, "newest"))) {
        add_older(next, json_object_get(next, "newest"));
        json_object_set(next, "newest", digest);
        json_object_set_new(next, "serial", json_integer(applied_file_serial(next) + 1));
    }
    json_object_set_new(next, "node", json_string(node));
    if (!json_equal(next, stored(broker)))
        broker_put_record(broker, RECORD_APPLIED_FILE, "", json_incref(next));
}
