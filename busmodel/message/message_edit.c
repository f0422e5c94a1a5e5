#include "busmodel/message/message_edit.h"

static const uint8_t DESCRIPTORS[SECTION_COUNT] = {
    [SECTION_DELIVERY_ANNOTATIONS] = AMQP_DELIVERY_ANNOTATIONS,
    [SECTION_ANNOTATIONS] = AMQP_MESSAGE_ANNOTATIONS,
    [SECTION_APPLICATION] = AMQP_APPLICATION_PROPERTIES,
    [SECTION_FOOTER] = AMQP_FOOTER,
};

void message_copy_envelope(Message *copy, const Message *message)
{
    copy->arrived = message->arrived;
    copy->damaged = message->damaged;
    copy->delivery_count = message->delivery_count;
    copy->priority = message->priority;
    copy->durable = message->durable;
    copy->has_ttl = message->has_ttl;
    copy->expires = message->expires;
    copy->deliver_at = message->deliver_at;
    for (int i = 0; i < ENVELOPE_FIELDS; i++)
        copy->envelope[i] = g_strdup(message->envelope[i]);
}

/* The copy has `encoded` in place of the bytes from `start` to `end`, and `body` may be NULL. */
static Message *splice(const Message *message, uint32_t start, uint32_t end, Bytes encoded,
                       Body *body)
{
    Message *copy = message_join(
        (Bytes[]){{message->data, start}, encoded, {message->data + end, message->size - end}}, 3);
    copy->body = body ? body_ref(body) : NULL;
    if (!message_scan(copy, message->arrived, NESTING_TRUSTED, NULL))
        g_error("an edit left a message malformed");
    message_copy_envelope(copy, message);
    return copy;
}

Message *message_with_section(const Message *message, Section section, Bytes encoded)
{
    return splice(message, message->bounds[section], message->bounds[section + 1], encoded,
                  section < SECTION_BODY ? message->body : NULL);
}

Message *message_with_body(const Message *message, Bytes start, Body *rest)
{
    return splice(message, message->bounds[SECTION_BODY], message->size, start, rest);
}

static Message *copy_with_room(const Message *message, size_t room)
{
    Message *copy = message_clone(message, message->size + room);
    memcpy(copy->data, message->data, copy->size = message->size);
    return copy;
}

Message *message_copy(const Message *message)
{
    return copy_with_room(message, 0);
}

static WireItems section_items(const Message *message, Section section)
{
    Bytes bytes = message_section(message, section);
    WireValue compound;
    wire_read(&bytes, &compound);
    return wire_items(&compound);
}

Message *message_with_property(const Message *message, Property property, Bytes encoded)
{
    g_autoptr(GByteArray) out = g_byte_array_new();
    wire_put_descriptor(out, AMQP_PROPERTIES);
    size_t start = wire_open(out, WIRE_LIST);
    WireItems items = section_items(message, SECTION_PROPERTIES);
    uint32_t count = 0;
    for (WireValue field;; count++) {
        bool present = wire_items_next(&items, &field);
        if (count == property)
            wire_put_raw(out, encoded);
        else if (present)
            wire_put_raw(out, field.encoded);
        else if (count < property)
            wire_put_null(out);
        else
            break;
    }
    wire_close(out, start, count);
    return message_with_section(message, SECTION_PROPERTIES, (Bytes){out->data, out->len});
}

Message *message_with_text_property(const Message *message, Property property, const char *text)
{
    g_autoptr(GByteArray) encoded = g_byte_array_new();
    wire_put_string(encoded, text);
    return message_with_property(message, property, (Bytes){encoded->data, encoded->len});
}

enum {
    MAP_START_BYTES = 12,
    LATER_EDITS_BYTES = 96, /* So that further rules seldom need another copy. */
};

static void put_map_start(uint8_t *at, Section section, size_t size, uint32_t count)
{
    uint32_t numbers[] = {GUINT32_TO_BE(size + sizeof count), GUINT32_TO_BE(count)};
    memcpy(mempcpy(at, (uint8_t[]){0, 0x53, DESCRIPTORS[section], 0xd1}, 4), numbers,
           sizeof numbers);
}

/* Closes up the pairs that stay, and adds their items to `count`. Returns where they lie. */
static Bytes drop_pairs(Message *message, Section section, KeyTest *drops, const void *context,
                        uint32_t *count)
{
    WireItems items = section_items(message, section);
    uint8_t *first =
                items.left ? (uint8_t *)items.rest.data : message->data + message->bounds[section],
            *at = first;
    const uint8_t *pair = first;
    for (Bytes name, value; wire_pairs_next(&items, &name, &value); pair = items.rest.data) {
        size_t size = (size_t)(items.rest.data - pair);
        if (name.data != NULL && drops(context, name))
            continue;
        if (at != pair)
            memmove(at, pair, size);
        at += size;
        *count += 2;
    }
    return (Bytes){first, (size_t)(at - first)};
}

/* In place. It must have room for MAP_START_BYTES and `pairs` more. */
static void edit_pairs(Message *message, Section section, KeyTest *drops, const void *context,
                       Bytes pairs, uint32_t count)
{
    Bytes kept = drop_pairs(message, section, drops, context, &count);
    uint8_t *map = message->data + message->bounds[section], *first = map + MAP_START_BYTES;
    uint32_t end = message->bounds[section + 1];
    size_t size = count > 0 ? MAP_START_BYTES + kept.size + pairs.size : 0;
    /* Whichever of the two would be overwritten by the other moves first. */
    if (kept.data > first)
        memmove(first, kept.data, kept.size);
    if (map + size != message->data + end)
        memmove(map + size, message->data + end, message->size - end);
    if (kept.data < first)
        memmove(first, kept.data, kept.size);
    if (pairs.size > 0)
        memcpy(first + kept.size, pairs.data, pairs.size);
    if (count > 0)
        put_map_start(map, section, kept.size + pairs.size, count);
    uint32_t growth = message->bounds[section] + (uint32_t)size - end; /* It wraps if it shrank. */
    message->size += growth;
    for (Section later = section + 1; later <= SECTION_COUNT; later++)
        message->bounds[later] += growth;
}

Message *message_edit_properties(Message *message, KeyTest *drops, const void *context, Bytes pairs,
                                 uint32_t count)
{
    size_t room = MAP_START_BYTES + pairs.size;
    if (message->references > 1 || message->capacity - message->size < room) {
        g_autoptr(Message) original = message;
        message = copy_with_room(original, room + LATER_EDITS_BYTES);
    }
    edit_pairs(message, SECTION_APPLICATION, drops, context, pairs, count);
    return message;
}

static bool has_prefix(const void *prefix, Bytes key)
{
    Bytes wanted = bytes_of(prefix);
    return bytes_equal((Bytes){key.data, MIN(key.size, wanted.size)}, wanted);
}

Message *message_with_pairs(const Message *message, Section section, const char *prefix,
                            Bytes pairs, uint32_t count)
{
    g_autoptr(Message) copy = copy_with_room(message, MAP_START_BYTES + pairs.size);
    edit_pairs(copy, section, has_prefix, prefix, pairs, count);
    /* The scan looks into the other maps, or at offsets behind them. */
    return section == SECTION_APPLICATION
               ? g_steal_pointer(&copy)
               : message_with_section(message, section, message_section(copy, section));
}

Message *message_with_pair(const Message *message, Section section, const char *key, Bytes value)
{
    g_autoptr(GByteArray) pair = g_byte_array_new();
    (section == SECTION_APPLICATION ? wire_put_string : wire_put_symbol)(pair, key);
    wire_put_raw(pair, value);
    return message_with_pairs(message, section, key, (Bytes){pair->data, pair->len}, 2);
}
