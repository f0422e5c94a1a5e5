/* Headers and ids read exactly as Qpid JMS shows them to the application. */
#include "busmodel/selector/selector_value.h"

#include <sodium.h>

enum { UUID_TEXT_SIZE = 36, KEYED_TAIL = 256 };

static const char *const FIELD_NAMES[] = {
    [FIELD_CORRELATION_ID] = "JMSCorrelationID",
    [FIELD_MESSAGE_ID] = "JMSMessageID",
    [FIELD_PRIORITY] = "JMSPriority",
    [FIELD_DELIVERY_MODE] = "JMSDeliveryMode",
    [FIELD_TIMESTAMP] = "JMSTimestamp",
    [FIELD_EXPIRATION] = "JMSExpiration",
    [FIELD_DELIVERY_TIME] = "JMSDeliveryTime",
    [FIELD_TYPE] = "JMSType",
    [FIELD_GROUP_ID] = "JMSXGroupID",
    [FIELD_GROUP_SEQUENCE] = "JMSXGroupSeq",
    [FIELD_USER_ID] = "JMSXUserID",
    [FIELD_DELIVERY_COUNT] = "JMSXDeliveryCount",
    [FIELD_REDELIVERED] = "JMSRedelivered",
};

Field field_named(const char *identifier)
{
    Field field = FIELD_CORRELATION_ID;

    while (field < FIELD_APPLICATION && strcmp(identifier, FIELD_NAMES[field]) != 0)
        field++;
    return field;
}

static unsigned nibble(Bytes bytes, size_t index)
{
    return index % 2 ? bytes.data[index / 2] & 0xf : bytes.data[index / 2] >> 4;
}

static uint8_t uuid_byte(Bytes uuid, size_t index)
{
    if (index == 8 || index == 13 || index == 18 || index == 23)
        return '-';
    size_t dashes = (index > 8) + (index > 13) + (index > 18) + (index > 23);
    return "0123456789abcdef"[nibble(uuid, index - dashes)];
}

static uint8_t decimal_byte(uint64_t number, size_t digits_after)
{
    while (digits_after--)
        number /= 10;
    return '0' + number % 10;
}

uint8_t text_byte(const SelectorText *text, size_t index)
{
    if (index < text->prefix.size)
        return text->prefix.data[index];

    size_t offset = index - text->prefix.size;
    switch (text->form) {
    case BODY_HEX:
        return "0123456789ABCDEF"[nibble(text->body, offset)];
    case BODY_UUID:
        return uuid_byte(text->body, offset);
    case BODY_DECIMAL:
        return decimal_byte(text->number, text->size - 1 - index);
    default:
        return text->body.data[offset];
    }
}

/* Every form but BODY_PLAIN has a prefix. */
static bool text_is_plain(const SelectorText *text)
{
    return text->prefix.size == 0;
}

bool text_equal(const SelectorText *a, const SelectorText *b)
{
    if (a->size != b->size)
        return false;
    if (text_is_plain(a) && text_is_plain(b))
        return bytes_equal(a->body, b->body);
    for (size_t i = a->size; i-- > 0;) {
        if (text_byte(a, i) != text_byte(b, i))
            return false;
    }
    return true;
}

static SelectorValue prefixed(const char *prefix, BodyForm form, const WireValue *id,
                              size_t body_size)
{
    SelectorText text = {.prefix = bytes_of(prefix),
                         .body = id->content,
                         .form = form,
                         .number = id->natural,
                         .size = strlen(prefix) + body_size};
    return (SelectorValue){.type = VALUE_TEXT, .text = text};
}

static bool starts_with(Bytes text, const char *prefix)
{
    Bytes wanted = bytes_of(prefix);

    return bytes_equal((Bytes){text.data, MIN(text.size, wanted.size)}, wanted);
}

static bool resembles_typed_id(Bytes id)
{
    return starts_with(id, "ID:AMQP_") &&
           (starts_with(id, "ID:AMQP_UUID:") || starts_with(id, "ID:AMQP_ULONG:") ||
            starts_with(id, "ID:AMQP_BINARY:") || starts_with(id, "ID:AMQP_STRING:") ||
            starts_with(id, "ID:AMQP_NO_PREFIX:"));
}

static size_t decimal_size(uint64_t number)
{
    size_t digits = 1;

    while (number /= 10)
        digits++;
    return digits;
}

static SelectorValue from_wire(WireValue wire)
{
    switch (wire.type) {
    case WIRE_NULL:
        return value_null();
    case WIRE_BOOL:
        return value_bool(wire.natural);
    case WIRE_UNSIGNED:
        return wire.natural > INT64_MAX ? value_double((double)wire.natural)
                                        : value_long((int64_t)wire.natural);
    case WIRE_SIGNED:
    case WIRE_TIMESTAMP:
        return value_long(wire.integer);
    case WIRE_FLOAT:
        return value_double(wire.real);
    case WIRE_STRING:
    case WIRE_SYMBOL:
        return value_text(wire.content);
    default:
        return (SelectorValue){.type = VALUE_OPAQUE};
    }
}

static SelectorValue read_id(const Message *message, Property property)
{
    if (message->properties[property] == 0)
        return value_null();

    WireValue id = message_property(message, property);
    if (id.type == WIRE_UUID)
        return prefixed("ID:AMQP_UUID:", BODY_UUID, &id, UUID_TEXT_SIZE);
    if (id.type == WIRE_UNSIGNED)
        return prefixed("ID:AMQP_ULONG:", BODY_DECIMAL, &id, decimal_size(id.natural));
    if (id.type == WIRE_BINARY)
        return prefixed("ID:AMQP_BINARY:", BODY_HEX, &id, 2 * id.content.size);
    if (wire_is_text(&id) && resembles_typed_id(id.content))
        return prefixed("ID:AMQP_STRING:", BODY_PLAIN, &id, id.content.size);
    if (wire_is_text(&id) && property == PROPERTY_MESSAGE_ID && !starts_with(id.content, "ID:"))
        return prefixed("ID:AMQP_NO_PREFIX:", BODY_PLAIN, &id, id.content.size);
    return from_wire(id);
}

static SelectorValue read_time(const Message *message, Property property)
{
    SelectorValue time = from_wire(message_property(message, property));

    return time.type == VALUE_NULL ? value_long(0) : time;
}

static SelectorValue read_user(const Message *message)
{
    WireValue user = message_property(message, PROPERTY_USER_ID);

    return user.type == WIRE_BINARY ? value_text(user.content) : from_wire(user);
}

SelectorValue field_read(Field field, const char *identifier, const Message *message,
                         uint32_t failures)
{
    int64_t earlier_deliveries = (int64_t)message->delivery_count + failures;

    switch (field) {
    case FIELD_CORRELATION_ID:
        return read_id(message, PROPERTY_CORRELATION_ID);
    case FIELD_MESSAGE_ID:
        return read_id(message, PROPERTY_MESSAGE_ID);
    case FIELD_PRIORITY:
        return value_long(message_level(message));
    case FIELD_DELIVERY_MODE:
        return value_text(bytes_of(message->durable ? "PERSISTENT" : "NON_PERSISTENT"));
    case FIELD_TIMESTAMP:
        return read_time(message, PROPERTY_CREATION_TIME);
    case FIELD_EXPIRATION:
        return read_time(message, PROPERTY_EXPIRY_TIME);
    case FIELD_DELIVERY_TIME:
        return message->deliver_at ? value_long(message->deliver_at)
                                   : read_time(message, PROPERTY_CREATION_TIME);
    case FIELD_TYPE:
        return from_wire(message_property(message, PROPERTY_SUBJECT));
    case FIELD_GROUP_ID:
        return from_wire(message_property(message, PROPERTY_GROUP_ID));
    case FIELD_GROUP_SEQUENCE:
        return from_wire(message_property(message, PROPERTY_GROUP_SEQUENCE));
    case FIELD_USER_ID:
        return read_user(message);
    case FIELD_DELIVERY_COUNT:
        return value_long(earlier_deliveries + 1);
    case FIELD_REDELIVERED:
        return value_bool(earlier_deliveries > 0);
    default:
        return from_wire(message_lookup(message, SECTION_APPLICATION, identifier));
    }
}

/* Stores hold these digests, so neither the key nor what is hashed may ever change. */
static uint32_t digest(const void *data, size_t size)
{
    static const uint8_t key[crypto_shorthash_siphash24_KEYBYTES] = "busbridge-select";
    uint32_t hash[crypto_shorthash_siphash24_BYTES / sizeof(uint32_t)];

    crypto_shorthash_siphash24((uint8_t *)hash, data, size, key);
    return hash[0] ? GUINT32_FROM_LE(hash[0]) : 1;
}

static uint32_t text_key(const SelectorText *text)
{
    size_t size = MIN(text->size, KEYED_TAIL), start = text->size - size;
    uint8_t tail[KEYED_TAIL];

    if (text_is_plain(text))
        return digest(text->body.data + start, size);
    for (size_t i = 0; i < size; i++)
        tail[i] = text_byte(text, start + i);
    return digest(tail, size);
}

/* By the value as a double, since 1 = 1.0 and 0 = -0.0. */
static uint32_t number_key(double real)
{
    uint64_t bits = 0;

    if (real != 0)
        memcpy(&bits, &real, sizeof bits);
    bits = GUINT64_TO_LE(bits);
    return digest(&bits, sizeof bits);
}

uint32_t value_key(const SelectorValue *value)
{
    if (value->type == VALUE_TEXT)
        return text_key(&value->text);
    return value_is_number(value) ? number_key(value_real(value)) : 0;
}
