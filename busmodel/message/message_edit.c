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

Message *message_copy(const Message *message)
{
    Message *copy = message_clone(message, message->size);
    memcpy(copy->data, message->data, copy->size = message->size);
    return copy;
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

enum { MAP_START_BYTES = 12 };

static void put_map_start(uint8_t *at, Section section, size_t size, uint32_t count)
{
    uint32_t numbers[] = {GUINT32_TO_BE(size + sizeof count), GUINT32_TO_BE(count)};
    memcpy(mempcpy(at, (uint8_t[]){0, 0x53, DESCRIPTORS[section], 0xd1}, 4), numbers,
           sizeof numbers);
}

/* Mediations run it for each rule and message, so it writes straight into the copy. */
Message *message_with_pairs_filtered(const Message *message, Section section, KeyTest *drops,
                                     const void *context, Bytes pairs, uint32_t count)
{
    uint32_t start = message->bounds[section], end = message->bounds[section + 1];
    Message *copy = message_clone(message, message->size + MAP_START_BYTES + pairs.size);
    uint8_t *map = mempcpy(copy->data, message->data, start), *first = map + MAP_START_BYTES,
            *at = first;
    WireItems items = section_items(message, section);
    WireValue key, value;
    while (wire_items_next(&items, &key) && wire_items_next(&items, &value)) {
        if (wire_is_text(&key) && drops(context, key.content))
            continue;
        at = mempcpy(at, key.encoded.data, key.encoded.size + value.encoded.size);
        count += 2;
    }
    if (pairs.size > 0)
        at = mempcpy(at, pairs.data, pairs.size);
    put_map_start(map, section, (size_t)(at - first), count);
    at = count > 0 ? at : map;
    uint32_t growth = (uint32_t)(at - copy->data) - end; /* It wraps when the map shrinks. */
    memcpy(at, message->data + end, message->size - end);
    copy->size = message->size + growth;
    for (Section later = section + 1; later <= SECTION_COUNT; later++)
        copy->bounds[later] += growth;
    if (section == SECTION_APPLICATION)
        return copy;

    /* The scan looks into the other maps, or at offsets behind them. */
    g_autoptr(Message) unscanned = copy;
    return message_with_section(message, section, message_section(unscanned, section));
}

static bool has_prefix(const void *prefix, Bytes key)
{
    Bytes wanted = bytes_of(prefix);
    return bytes_equal((Bytes){key.data, MIN(key.size, wanted.size)}, wanted);
}

Message *message_with_pairs(const Message *message, Section section, const char *prefix,
                            Bytes pairs, uint32_t count)
{
    return message_with_pairs_filtered(message, section, has_prefix, prefix, pairs, count);
}

Message *message_with_pair(const Message *message, Section section, const char *key, Bytes value)
{
    g_autoptr(GByteArray) pair = g_byte_array_new();
    (section == SECTION_APPLICATION ? wire_put_string : wire_put_symbol)(pair, key);
    wire_put_raw(pair, value);
    return message_with_pairs(message, section, key, (Bytes){pair->data, pair->len}, 2);
}
