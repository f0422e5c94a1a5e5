#include "bridge/peer/protocol.h"

#define ANNOTATION_VIA "x-opt-busbridge-via"
/* Stamps travel as a line of ANNOTATION_SEEN, which each release passes on. No name holds a tab. */
#define STAMPS_PREFIX "\t"

void property_put_text(WireMap *properties, const char *key, const char *text)
{
    wire_put_string(wire_map_add(properties, key), text);
}

void property_put_count(WireMap *properties, const char *key, uint64_t count)
{
    wire_put_ulong(wire_map_add(properties, key), count);
}

void property_put_marks(WireMap *properties, const HighWaterMark marks[PRIORITY_LEVELS])
{
    GByteArray *out = wire_map_add(properties, KEY_MARKS);
    size_t rows = wire_open(out, WIRE_LIST);
    uint32_t count = 0;
    for (int level = 0; level < PRIORITY_LEVELS; level++) {
        if (marks[level].incarnation[0] == '\0')
            continue;
        size_t row = wire_open(out, WIRE_LIST);
        wire_put_ubyte(out, level);
        wire_put_string(out, marks[level].incarnation);
        wire_put_ulong(out, marks[level].id);
        wire_close(out, row, 3);
        count++;
    }
    wire_close(out, rows, count);
}

static WireValue find_property(const WireValue *properties, const char *key)
{
    WireValue value;
    wire_map_find(properties, bytes_of(key), &value);
    return value;
}

static char *text_of(WireValue value)
{
    if (!wire_is_text(&value))
        return NULL;
    return g_utf8_make_valid(value.content.size ? (const char *)value.content.data : "",
                             (gssize)value.content.size);
}

char *property_text(const WireValue *properties, const char *key)
{
    return text_of(find_property(properties, key));
}

static bool count_of(WireValue value, uint64_t *count)
{
    int64_t integer;
    if (!wire_integer(&value, &integer) || integer < 0)
        return false;
    *count = integer;
    return true;
}

bool property_count(const WireValue *properties, const char *key, uint64_t *count)
{
    return count_of(find_property(properties, key), count);
}

bool property_marks(const WireValue *properties, HighWaterMark marks[PRIORITY_LEVELS])
{
    WireValue list = find_property(properties, KEY_MARKS), row;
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
    const char *seen = message->envelope[ENVELOPE_SEEN];
    const char *stamps = message->envelope[ENVELOPE_REROUTED];
    g_autofree char *stamped =
        stamps ? g_strconcat(seen ? seen : "", STAMPS_PREFIX, stamps, "\n", NULL) : NULL;
    const char *pairs[][2] = {{ANNOTATION_TOPIC, message->envelope[ENVELOPE_TOPIC]},
                              {ANNOTATION_VIA, message->envelope[ENVELOPE_VIA]},
                              {ANNOTATION_SEEN, stamped ? stamped : seen}};
    size_t start = 0;
    uint32_t count = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(pairs); i++) {
        if (pairs[i][1] == NULL)
            continue;
        if (count == 0) {
            wire_put_descriptor(out, AMQP_DELIVERY_ANNOTATIONS);
            start = wire_open(out, WIRE_MAP);
        }
        wire_put_symbol(out, pairs[i][0]);
        wire_put_string(out, pairs[i][1]);
        count += 2;
    }
    if (count > 0)
        wire_close(out, start, count);
}

void envelope_annotations_take(Message *message)
{
    g_autofree char *topic = annotation_text(message, ANNOTATION_TOPIC);
    g_autofree char *via = annotation_text(message, ANNOTATION_VIA);
    g_autofree char *seen = annotation_text(message, ANNOTATION_SEEN);
    char *line = seen ? strstr(seen, STAMPS_PREFIX) : NULL;
    char *end = line ? strchr(line, '\n') : NULL;

    if (end != NULL) {
        *end = '\0';
        message_envelope_set(message, ENVELOPE_REROUTED, line + strlen(STAMPS_PREFIX));
        memmove(line, end + 1, strlen(end + 1) + 1);
    }
    message_envelope_set(message, ENVELOPE_TOPIC, topic);
    message_envelope_set(message, ENVELOPE_VIA, via);
    message_envelope_set(message, ENVELOPE_SEEN, seen && *seen ? seen : NULL);
}

bool tag_read(Delivery *delivery, uint64_t *id, int *level)
{
    Bytes tag = delivery_tag(delivery);
    if (tag.size != sizeof *id + 1)
        return false;
    memcpy(id, tag.data, sizeof *id);
    *id = GUINT64_FROM_BE(*id);
    *level = tag.data[sizeof *id];
    return *id <= INT64_MAX && *level < PRIORITY_LEVELS;
}
