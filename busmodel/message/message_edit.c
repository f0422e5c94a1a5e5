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
    return message_with_section(message, SECTION_HEADER, message_section(message, SECTION_HEADER));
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

Message *message_with_pairs_filtered(const Message *message, Section section, KeyTest *drops,
                                     const void *context, Bytes pairs, uint32_t count)
{
    g_autoptr(GByteArray) out = g_byte_array_new();
    wire_put_descriptor(out, DESCRIPTORS[section]);
    size_t start = wire_open(out, WIRE_MAP);

    WireItems items = section_items(message, section);
    WireValue key, value;
    while (wire_items_next(&items, &key) && wire_items_next(&items, &value)) {

        if (wire_is_text(&key) && drops(context, key.content))
            continue;
        wire_put_raw(out, key.encoded);
        wire_put_raw(out, value.encoded);
        count += 2;
    }
    wire_put_raw(out, pairs);
    wire_close(out, start, count);
    return message_with_section(message, section, (Bytes){out->data, count > 0 ? out->len : 0});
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
