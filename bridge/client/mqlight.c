/* MQ Light clients read the topic from `to`, and only an amqp-value body. */
#include "bridge/client/client.h"
#include "busmodel/message/message_edit.h"

static bool is_text(const Message *message, Bytes body)
{
    g_autofree char *type =
        bytes_dup_text(message_property(message, PROPERTY_CONTENT_TYPE).content);
    return (g_str_has_prefix(type, "text/") || g_str_has_prefix(type, "application/json")) &&
           g_utf8_validate_len((const char *)body.data, body.size, NULL);
}

/* Data sections join into one string or binary, and sequences into one list. NULL if the body can
 * stay. */
static Message *with_value_body(const Message *message)
{
    Bytes sections = message_section(message, SECTION_BODY);
    g_autoptr(GByteArray) joined = g_byte_array_new();
    bool sequence = false;
    uint32_t items = 0;
    for (WireValue section; wire_read(&sections, &section);) {
        if (section.descriptor == AMQP_VALUE)
            return NULL;
        sequence = section.descriptor == AMQP_SEQUENCE;
        items += sequence ? (uint32_t)section.natural : 0;
        wire_put_raw(joined, section.content);
    }
    Bytes content = {joined->data, joined->len};
    g_autoptr(GByteArray) body = g_byte_array_new();
    wire_put_descriptor(body, AMQP_VALUE);
    if (sequence) {
        size_t list = wire_open(body, WIRE_LIST);
        wire_put_raw(body, content);
        wire_close(body, list, items);
    } else {
        bool text = content.size > 0 && is_text(message, content);
        wire_put_bytes(body, text ? WIRE_STRING : WIRE_BINARY, content);
    }
    return message_with_section(message, SECTION_BODY, (Bytes){body->data, body->len});
}

Message *mqlight_adapt(Message *message, bool escape_topic)
{
    const char *topic = message->envelope[ENVELOPE_TOPIC] ? message->envelope[ENVELOPE_TOPIC] : "";
    g_autofree char *escaped = escape_topic ? g_uri_escape_string(topic, "/", FALSE) : NULL;
    g_autofree char *to = g_strconcat("amqp:///", escaped ? escaped : topic, NULL);
    g_autoptr(Message) readable = with_value_body(message);
    return message_with_text_property(readable ? readable : message, PROPERTY_TO, to);
}
