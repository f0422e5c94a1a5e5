/* Finds a message's sections and reads the few fields that the bridge acts on. */
#include "busmodel/message/message.h"

static const char *const SECTION_NAMES[SECTION_COUNT] = {
    "header",     "delivery-annotations",   "message-annotations",
    "properties", "application-properties", "body",
    "footer",
};

/* By descriptor, from AMQP_HEADER. WIRE_NULL allows any type. */
static const struct {
    Section section;
    WireType type;
} SECTIONS[] = {
    {SECTION_HEADER, WIRE_LIST},     {SECTION_DELIVERY_ANNOTATIONS, WIRE_MAP},
    {SECTION_ANNOTATIONS, WIRE_MAP}, {SECTION_PROPERTIES, WIRE_LIST},
    {SECTION_APPLICATION, WIRE_MAP}, {SECTION_BODY, WIRE_BINARY},
    {SECTION_BODY, WIRE_LIST},       {SECTION_BODY, WIRE_NULL},
    {SECTION_FOOTER, WIRE_MAP},
};

static void expire_by(Message *message, int64_t deadline)
{
    if (message->expires == 0 || deadline < message->expires)
        message->expires = deadline;
}

static const char *read_header(Message *message, const WireValue *header)
{
    enum { DURABLE, PRIORITY, TTL, FIRST_ACQUIRER, DELIVERY_COUNT, FIELDS };
    WireValue fields[FIELDS];
    wire_fields(header, fields, FIELDS);
    for (int i = 0; i < FIELDS; i++) {
        WireType type = i == DURABLE || i == FIRST_ACQUIRER ? WIRE_BOOL : WIRE_UNSIGNED;
        if (fields[i].type != WIRE_NULL && fields[i].type != type)
            return "a field of the wrong type";
    }
    message->durable = wire_is_true(&fields[DURABLE]);
    if (fields[PRIORITY].type != WIRE_NULL)
        message->priority = (int16_t)MIN(fields[PRIORITY].natural, UINT8_MAX);
    message->has_ttl = fields[TTL].natural > 0;
    /* The highest means "no limit" from IBM MQ, and "see absolute-expiry-time" from Service Bus. */
    if (message->has_ttl && fields[TTL].natural < UINT32_MAX)
        expire_by(message, message->arrived + (int64_t)fields[TTL].natural);
    message->delivery_count = (uint32_t)MIN(fields[DELIVERY_COUNT].natural, UINT32_MAX);
    return NULL;
}

static void read_annotations(Message *message, const WireValue *annotations)
{
    WireItems items = wire_items(annotations);
    WireValue key, value;
    while (wire_items_next(&items, &key) && wire_items_next(&items, &value)) {
        int64_t number;
        if (!wire_is_text(&key) || !wire_integer(&value, &number))
            continue;
        if (bytes_equal(key.content, bytes_of("x-opt-jms-dest")))
            message->jms_destination =
                (int8_t)(number < 0 || number > INT8_MAX ? INT8_MAX : number);
        else if (bytes_equal(key.content, bytes_of("x-opt-jms-msg-type")))
            message->jms = true;
        else if (bytes_equal(key.content, bytes_of("x-opt-delivery-time")))
            message->deliver_at = MAX(number, 0);
    }
}

static void read_properties(Message *message, const WireValue *properties)
{
    WireItems items = wire_items(properties);
    WireValue field;
    for (int i = 0; i < PROPERTY_COUNT && wire_items_next(&items, &field); i++) {
        int64_t deadline;
        if (field.type != WIRE_NULL)
            message->properties[i] = (uint32_t)(field.encoded.data - message->data);
        if (i == PROPERTY_EXPIRY_TIME && wire_integer(&field, &deadline) && deadline > 0)
            expire_by(message, deadline);
    }
}

/* Returns NULL, or what is wrong with the section. */
static const char *read_section(Message *message, const WireValue *value, int nesting)
{
    const char *fault = nesting == NESTING_TRUSTED ? NULL : wire_check(value, nesting, false);
    if (fault != NULL)
        return fault;
    if (value->descriptor == AMQP_HEADER)
        return read_header(message, value);
    if (value->descriptor == AMQP_MESSAGE_ANNOTATIONS)
        read_annotations(message, value);
    else if (value->descriptor == AMQP_PROPERTIES)
        read_properties(message, value);
    return NULL;
}

static bool fail_section(const WireValue *value, uint64_t offset, const char *verb,
                         const char *fault, GError **error)
{
    return bus_fail(error, BUS_ERROR_MALFORMED,
                    "malformed message: the %s section at byte %" G_GUINT64_FORMAT " %s %s",
                    SECTION_NAMES[SECTIONS[value->descriptor - AMQP_HEADER].section], offset, verb,
                    fault);
}

bool message_check_section(const WireValue *value, uint64_t previous, uint64_t offset,
                           GError **error)
{
    if (value->descriptor < AMQP_HEADER || value->descriptor > AMQP_FOOTER)
        return bus_fail(
            error, BUS_ERROR_MALFORMED,
            "malformed message: the value at byte %" G_GUINT64_FORMAT " is not a section", offset);
    bool repeats =
        value->descriptor == previous && (previous == AMQP_DATA || previous == AMQP_SEQUENCE);
    if (previous != 0 && !repeats &&
        SECTIONS[value->descriptor - AMQP_HEADER].section <=
            SECTIONS[previous - AMQP_HEADER].section)
        return fail_section(value, offset, "is", "repeated or out of order", error);
    WireType type = SECTIONS[value->descriptor - AMQP_HEADER].type;
    return type == WIRE_NULL || value->type == type || value->type == WIRE_NULL ||
           fail_section(value, offset, "has", "a value of the wrong type", error);
}

bool message_scan(Message *message, int64_t now, int nesting, GError **error)
{
    if (message->size == 0 && nesting != NESTING_TRUSTED)
        return bus_fail(error, BUS_ERROR_MALFORMED, "malformed message: it has no sections");
    message->arrived = now;

    Bytes rest = {message->data, message->size};
    uint64_t previous = 0;
    Section unseen = 0;
    while (rest.size > 0) {
        uint32_t offset = message->size - (uint32_t)rest.size;
        WireValue value;
        bool whole = wire_read(&rest, &value);
        /* The rest of a spooled message was checked as it passed. */
        if (message->body != NULL && (!whole || value.descriptor >= AMQP_DATA)) {
            while (unseen <= SECTION_BODY)
                message->bounds[unseen++] = offset;
            break;
        }
        if (!whole)
            return bus_fail(
                error, BUS_ERROR_MALFORMED,
                "malformed message: the value at byte %u is cut short or of no known type", offset);
        if (!message_check_section(&value, previous, offset, error))
            return false;
        const char *fault = read_section(message, &value, nesting);
        if (fault != NULL)
            return fail_section(&value, offset, "has", fault, error);
        Section section = SECTIONS[value.descriptor - AMQP_HEADER].section;
        while (unseen <= section)
            message->bounds[unseen++] = offset;
        previous = value.descriptor;
    }
    while (unseen <= SECTION_COUNT)
        message->bounds[unseen++] = message->size;
    return true;
}
