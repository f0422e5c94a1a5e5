#include "busmodel/foreign/adapt.h"
#include "busmodel/base/text.h"
#include "busmodel/foreign/forward.h"
#include "busmodel/foreign/reply_address.h"
#include "busmodel/foreign/reroute.h"
#include "busmodel/message/message_edit.h"
#include "busmodel/topology/address.h"

#define STABLE_ID_PREFIX "ID:busbridge:"
#define ANNOTATION_USER "x-opt-busbridge-user-id"
#define ANNOTATION_HOPS "x-opt-busbridge-hops"
#define PROPERTY_HOPS "busbridge_hops"

static void replace(Message **message, Message *edited)
{
    message_unref(*message);
    *message = edited;
}

/* `value` is encoded. */
static void set_pair(Message **message, Section section, const char *key, Bytes value)
{
    replace(message, message_with_pair(*message, section, key, value));
}

/* With the time of arrival, because a restored store gives out its entry ids again. */
char *adapt_stable_id(const Broker *broker, uint64_t entry, const Message *message)
{
    return g_strdup_printf(STABLE_ID_PREFIX "%s:%" G_GUINT64_FORMAT ":%" G_GINT64_FORMAT,
                           broker_identity(broker), entry, message->arrived);
}

/* An id that an earlier crossing left would make the broker drop this one as a repeat. */
static bool is_senders_own(WireValue id)
{
    Bytes start = {id.content.data, MIN(id.content.size, strlen(STABLE_ID_PREFIX))};
    return id.type != WIRE_NULL && !bytes_equal(start, bytes_of(STABLE_ID_PREFIX));
}

static void identify(const ForeignBus *foreign, uint64_t entry, Message **message)
{
    const char *property = foreign->profile->duplicate_property;
    if (is_senders_own(property ? message_lookup(*message, SECTION_APPLICATION, property)
                                : message_property(*message, PROPERTY_MESSAGE_ID)))
        return;

    g_autofree char *id = reroute_stable_id(*message, foreign->name);
    if (id == NULL)
        id = adapt_stable_id(foreign->bus->broker, entry, *message);
    if (property == NULL) {
        replace(message, message_with_text_property(*message, PROPERTY_MESSAGE_ID, id));
        return;
    }
    g_autoptr(GByteArray) value = g_byte_array_new();
    wire_put_string(value, id);
    set_pair(message, SECTION_APPLICATION, property, (Bytes){value->data, value->len});
}

/* In the forms of the AMQP JMS mapping, so that a JMS client sees the same id either way. */
static void spell_id(Message **message, Property property)
{
    WireValue id = message_property(*message, property);
    g_autoptr(GString) text = g_string_new(NULL);

    if (id.type == WIRE_UNSIGNED) {
        g_string_printf(text, "ID:AMQP_ULONG:%" G_GUINT64_FORMAT, id.natural);
    } else if (id.type == WIRE_UUID) {
        g_string_assign(text, "ID:AMQP_UUID:");
        for (size_t i = 0; i < id.content.size; i++)
            g_string_append_printf(text, "%s%02x", i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "",
                                   id.content.data[i]);
    }
    if (text->len > 0)
        replace(message, message_with_text_property(*message, property, text->str));
}

static void move_foreign_user(const ForeignBus *foreign, Message **message)
{
    static const uint8_t NOTHING[] = {0x40};
    WireValue user = message_property(*message, PROPERTY_USER_ID);
    const char *login = definition_text(foreign_link_definition(foreign), "user");

    if (user.type == WIRE_NULL || (login != NULL && bytes_equal(user.content, bytes_of(login))))
        return;
    set_pair(message, SECTION_ANNOTATIONS, ANNOTATION_USER, user.encoded);
    replace(message,
            message_with_property(*message, PROPERTY_USER_ID, (Bytes){NOTHING, sizeof NOTHING}));
}

Message *adapt_for_broker(const ForeignBus *foreign, uint64_t entry, Message *message)
{
    static const uint8_t NULL_BODY[] = {0x00, 0x53, AMQP_VALUE, 0x40};
    const BrokerProfile *profile = foreign->profile;
    Message *adapted = adapt_count_hops(foreign, message);

    identify(foreign, entry, &adapted);
    if (profile->refuses_numeric_ids) {
        spell_id(&adapted, PROPERTY_MESSAGE_ID);
        spell_id(&adapted, PROPERTY_CORRELATION_ID);
    }
    if (profile->refuses_foreign_user)
        move_foreign_user(foreign, &adapted);
    if (profile->refuses_annotations && message_section(adapted, SECTION_ANNOTATIONS).size > 0)
        replace(&adapted, message_with_section(adapted, SECTION_ANNOTATIONS, (Bytes){0}));
    if (profile->needs_body && message_section(adapted, SECTION_BODY).size == 0)
        replace(&adapted,
                message_with_section(adapted, SECTION_BODY, (Bytes){NULL_BODY, sizeof NULL_BODY}));
    return adapted;
}

static Section hops_section(const ForeignBus *foreign)
{
    return foreign->profile->keeps_annotations ? SECTION_ANNOTATIONS : SECTION_APPLICATION;
}

static const char *hops_key(const ForeignBus *foreign)
{
    return foreign->profile->keeps_annotations ? ANNOTATION_HOPS : PROPERTY_HOPS;
}

Message *adapt_count_hops(const ForeignBus *foreign, Message *message)
{
    Message *counted = message_ref(message);
    if (message->envelope[ENVELOPE_VIA] == NULL)
        return counted;

    g_autoptr(GByteArray) value = g_byte_array_new();
    wire_put_int(value, (int32_t)text_count_lines(message->envelope[ENVELOPE_VIA]) + 1);
    set_pair(&counted, hops_section(foreign), hops_key(foreign), (Bytes){value->data, value->len});
    return counted;
}

/* The names of the buses are lost, so the broker stands for each of them. */
static void restore_hops(const ForeignBus *foreign, Message **message)
{
    WireValue value = message_lookup(*message, hops_section(foreign), hops_key(foreign));
    int64_t hops;
    if (!wire_integer(&value, &hops))
        return;
    replace(message,
            message_with_pairs(*message, hops_section(foreign), hops_key(foreign), (Bytes){0}, 0));
    for (hops = MIN(hops, broker_limits(foreign->bus->broker)->hops); hops > 0; hops--)
        message_envelope_add(*message, ENVELOPE_VIA, foreign->name);
}

/* IBM's JMS classes put topic:// before a topic's name, and MQ Light clients amqp://HOST/. */
static char *topic_in(const char *text, bool is_address)
{
    if (g_str_has_prefix(text, "amqp://") || g_str_has_prefix(text, "amqps://")) {
        const char *path = strchr(strstr(text, "//") + 2, '/');
        return g_strdup(path ? path + 1 : "");
    }
    g_auto(Address) address = {0};
    if ((is_address || g_str_has_prefix(text, "topic://")) &&
        address_parse(text, false, &address, NULL))
        return g_steal_pointer(&address.name);
    return g_strdup(g_str_has_prefix(text, "topic://") ? text + strlen("topic://") : text);
}

static void set_topic(Message *message, const char *source)
{
    WireValue stated = message_lookup(message, SECTION_DELIVERY_ANNOTATIONS, ANNOTATION_TOPIC);
    WireValue field = wire_is_text(&stated) ? stated : message_property(message, PROPERTY_TO);
    g_autofree char *raw = wire_is_text(&field) ? bytes_dup_text(field.content) : g_strdup(source);
    g_autofree char *text = g_utf8_make_valid(raw, -1);
    g_autofree char *topic = topic_in(text, !wire_is_text(&stated));

    message_envelope_set(message, ENVELOPE_TOPIC, topic);
}

Message *adapt_pulled(const ForeignBus *foreign, const char *topic_source, Message *message)
{
    /* The broker deletes its copy, and some store messages without saying so in the header. */
    message->durable = true;
    if (topic_source != NULL)
        set_topic(message, topic_source);

    Message *adapted = foreign->profile->link_protocol ? message_ref(message)
                                                       : reply_through_link(foreign, message);
    restore_hops(foreign, &adapted);
    return adapted;
}
