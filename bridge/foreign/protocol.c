#include "bridge/foreign/protocol.h"

static const struct {
    EnvelopeField field;
    const char *key;
} CARRIED_FIELDS[] = {
    {ENVELOPE_TOPIC, ANNOTATION_TOPIC},
    {ENVELOPE_VIA, "x-opt-busbridge-via"},
    {ENVELOPE_SEEN, "x-opt-busbridge-seen"},
};

static pn_bytes_t pn_text(const char *text)
{
    return pn_bytes(strlen(text), text);
}

/* Leaves `properties` inside its map, where the value goes. */
static void put_key(pn_data_t *properties, const char *key)
{
    pn_data_rewind(properties);
    if (!pn_data_next(properties))
        pn_data_put_map(properties);
    pn_data_enter(properties);
    while (pn_data_next(properties))
        continue;
    pn_data_put_symbol(properties, pn_text(key));
}

void property_put_text(pn_data_t *properties, const char *key, const char *text)
{
    put_key(properties, key);
    pn_data_put_string(properties, pn_text(text));
    pn_data_rewind(properties);
}

void property_put_count(pn_data_t *properties, const char *key, uint64_t count)
{
    put_key(properties, key);
    pn_data_put_ulong(properties, count);
    pn_data_rewind(properties);
}

void property_put_marks(pn_data_t *properties, const HighWaterMark marks[PRIORITY_LEVELS])
{
    put_key(properties, KEY_MARKS);
    pn_data_put_list(properties);
    pn_data_enter(properties);
    for (int level = 0; level < PRIORITY_LEVELS; level++) {
        if (marks[level].incarnation[0] == '\0')
            continue;
        pn_data_put_list(properties);
        pn_data_enter(properties);
        pn_data_put_ubyte(properties, level);
        pn_data_put_string(properties, pn_text(marks[level].incarnation));
        pn_data_put_ulong(properties, marks[level].id);
        pn_data_exit(properties);
    }
    pn_data_rewind(properties);
}

static WireValue find_property(const Connection *connection, const char *key)
{
    const Frame *frame = connection->frame;
    WireValue value;
    wire_map_find(&frame->fields[frame->code == AMQP_OPEN ? OPEN_PROPERTIES : ATTACH_PROPERTIES],
                  bytes_of(key), &value);
    return value;
}

static char *text_of(WireValue value)
{
    if (!wire_is_text(&value))
        return NULL;
    return g_utf8_make_valid(value.content.size ? (const char *)value.content.data : "",
                             (gssize)value.content.size);
}

char *property_text(const Connection *connection, const char *key)
{
    return text_of(find_property(connection, key));
}

static bool count_of(WireValue value, uint64_t *count)
{
    int64_t integer;
    if (!wire_integer(&value, &integer) || integer < 0)
        return false;
    *count = integer;
    return true;
}

bool property_count(const Connection *connection, const char *key, uint64_t *count)
{
    return count_of(find_property(connection, key), count);
}

bool property_marks(const Connection *connection, HighWaterMark marks[PRIORITY_LEVELS])
{
    WireValue list = find_property(connection, KEY_MARKS), row;
    if (list.type != WIRE_LIST)
        return false;

    memset(marks, 0, PRIORITY_LEVELS * sizeof *marks);
    for (WireItems rows = wire_items(&list); wire_items_next(&rows, &row);) {
        WireValue fields[3];
        uint64_t level;
        if (!wire_fields(&row, fields, G_N_ELEMENTS(fields)) || !count_of(fields[0], &level) ||
            level >= PRIORITY_LEVELS || !wire_is_text(&fields[1]) ||
            !incarnation_is_valid(fields[1].content) || !count_of(fields[2], &marks[level].id))
            return false;
        memcpy(marks[level].incarnation, fields[1].content.data, fields[1].content.size);
        marks[level].incarnation[fields[1].content.size] = '\0';
    }
    return true;
}

char *annotation_text(const Message *message, const char *key)
{
    return text_of(message_lookup(message, SECTION_DELIVERY_ANNOTATIONS, key));
}

void envelope_annotations_put(const Message *message, GByteArray *out)
{
    size_t start = 0;
    uint32_t count = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(CARRIED_FIELDS); i++) {
        const char *text = message->envelope[CARRIED_FIELDS[i].field];
        if (text == NULL)
            continue;
        if (count == 0) {
            wire_put_descriptor(out, AMQP_DELIVERY_ANNOTATIONS);
            start = wire_open(out, WIRE_MAP);
        }
        wire_put_symbol(out, CARRIED_FIELDS[i].key);
        wire_put_string(out, text);
        count += 2;
    }
    if (count > 0)
        wire_close(out, start, count);
}

void envelope_annotations_take(Message *message)
{
    for (size_t i = 0; i < G_N_ELEMENTS(CARRIED_FIELDS); i++) {
        g_autofree char *text = annotation_text(message, CARRIED_FIELDS[i].key);
        if (text != NULL)
            message_envelope_set(message, CARRIED_FIELDS[i].field, text);
    }
}

bool tag_read(pn_delivery_t *delivery, uint64_t *id, int *level)
{
    pn_delivery_tag_t tag = pn_delivery_tag(delivery);
    if (tag.size != sizeof *id + 1)
        return false;
    memcpy(id, tag.start, sizeof *id);
    *id = GUINT64_FROM_BE(*id);
    *level = (uint8_t)tag.start[sizeof *id];
    return *id <= INT64_MAX && *level < PRIORITY_LEVELS;
}

void terminus_add_capability(pn_terminus_t *terminus, const char *capability)
{
    pn_data_t *capabilities = pn_terminus_capabilities(terminus);
    pn_data_put_array(capabilities, false, PN_SYMBOL);
    pn_data_enter(capabilities);
    pn_data_put_symbol(capabilities, pn_text(capability));
    pn_data_exit(capabilities);
}
