#include "busmodel/bus/annotations.h"
#include "busmodel/bus/state.h"
#include "busmodel/message/message_edit.h"

#define RECORD_ANNOTATIONS "annotations" /* By "QUEUE/ENTRY": the encoded section, in base64. */

static char *key_of(uint64_t queue, uint64_t entry)
{
    return g_strdup_printf("%" G_GUINT64_FORMAT "/%" G_GUINT64_FORMAT, queue, entry);
}

static guint count(const Broker *broker)
{
    GHashTable *records = broker_records(broker, RECORD_ANNOTATIONS);
    return records ? g_hash_table_size(records) : 0;
}

/* `map` borrows from the result, and is null if there is no record. */
static uint8_t *read_record(const Broker *broker, const char *key, WireValue *map)
{
    const char *text = json_string_value(broker_record(broker, RECORD_ANNOTATIONS, key));
    gsize size = 0;
    uint8_t *bytes = text ? g_base64_decode(text, &size) : NULL;
    wire_read(&(Bytes){bytes, size}, map);
    return bytes;
}

static bool has_key(const WireValue *map, const WireValue *key)
{
    WireItems items = wire_items(map);
    for (WireValue other, value;
         wire_items_next(&items, &other) && wire_items_next(&items, &value);)
        if (wire_is_text(key) ? wire_is_text(&other) && bytes_equal(other.content, key->content)
                              : other.type == key->type && other.natural == key->natural)
            return true;
    return false;
}

/* Returns a message-annotations section, in which the newer pairs replace the older. */
static GByteArray *merge(const WireValue *older, const WireValue *newer)
{
    GByteArray *out = g_byte_array_new();
    wire_put_descriptor(out, AMQP_MESSAGE_ANNOTATIONS);
    size_t start = wire_open(out, WIRE_MAP);
    uint32_t values = (uint32_t)newer->natural;
    WireItems items = wire_items(older);
    for (WireValue key, value; wire_items_next(&items, &key) && wire_items_next(&items, &value);) {
        if (has_key(newer, &key))
            continue;
        wire_put_raw(out, key.encoded);
        wire_put_raw(out, value.encoded);
        values += 2;
    }
    wire_put_raw(out, newer->content);
    wire_close(out, start, values);
    return out;
}

bool annotations_add(Broker *broker, uint64_t queue, uint64_t entry, const WireValue *map,
                     GError **error)
{
    if (map->type != WIRE_MAP || map->natural == 0)
        return true;
    g_autofree char *key = key_of(queue, entry);
    WireValue older;
    g_autofree uint8_t *stored = read_record(broker, key, &older);
    g_autoptr(GByteArray) merged = merge(&older, map);
    if (merged->len > ANNOTATIONS_BYTES)
        return bus_fail(error, BUS_ERROR_LIMIT, "consumers may add %d bytes of them",
                        ANNOTATIONS_BYTES);
    if (stored == NULL && count(broker) >= broker->limits.unsettled)
        return bus_fail(error, BUS_ERROR_LIMIT,
                        "too many waiting messages have some (limits.unsettled)");
    g_autofree char *text = g_base64_encode(merged->data, merged->len);
    broker_put_record(broker, RECORD_ANNOTATIONS, key, json_string(text));
    broker->has_annotations = true;
    return true;
}

Message *annotations_apply(const Broker *broker, uint64_t queue, uint64_t entry, Message *message)
{
    if (!broker->has_annotations || message == NULL)
        return message;
    g_autofree char *key = key_of(queue, entry);
    WireValue own, added;
    G_GNUC_UNUSED g_autofree uint8_t *stored = read_record(broker, key, &added);
    if (added.type != WIRE_MAP)
        return message;
    g_autoptr(Message) original = message;
    Bytes section = message_section(original, SECTION_ANNOTATIONS);
    wire_read(&section, &own);
    g_autoptr(GByteArray) merged = merge(&own, &added);
    return message_with_section(original, SECTION_ANNOTATIONS, (Bytes){merged->data, merged->len});
}

void annotations_forget(Broker *broker, uint64_t queue, uint64_t entry)
{
    if (!broker->has_annotations)
        return;
    g_autofree char *key = key_of(queue, entry);
    if (broker_record(broker, RECORD_ANNOTATIONS, key) != NULL)
        broker_put_record(broker, RECORD_ANNOTATIONS, key, NULL);
    broker->has_annotations = count(broker) > 0;
}

void annotations_prune(Broker *broker,
                       bool (*exists)(const Broker *, uint64_t queue, uint64_t entry))
{
    broker->has_annotations = count(broker) > 0;
    if (!broker->has_annotations)
        return;
    g_autoptr(GList) keys = g_hash_table_get_keys(broker_records(broker, RECORD_ANNOTATIONS));
    for (GList *node = keys; node != NULL; node = node->next) {
        char *slash;
        uint64_t queue = g_ascii_strtoull(node->data, &slash, 10);
        uint64_t entry = *slash ? g_ascii_strtoull(slash + 1, NULL, 10) : 0;
        if (!exists(broker, queue, entry))
            annotations_forget(broker, queue, entry);
    }
}
