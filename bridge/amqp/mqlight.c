/* MQ Light clients read the topic from `to`, and only an amqp-value body. */
#include "bridge/amqp/client.h"
#include "busmodel/message_edit.h"

static bool is_text(const Message *message, Bytes body)
{
    g_autofree char *type =
        bytes_dup_text(message_property(message, PROPERTY_CONTENT_TYPE).content);
    return (g_str_has_prefix(type, "text/") || g_str_has_prefix(type, "application/json")) &&
           g_utf8_validate_len((const char *)body.data, body.size, NULL);
}

/* NULL if the body can stay. */
static Message *with_value_body(const Message *message)
{
    Bytes sections = message_section(message, SECTION_BODY);
    g_autoptr(GByteArray) joined = g_byte_array_new();
    for (WireValue section; wire_read(&sections, &section);) {
        if (section.descriptor != AMQP_DATA)
            return NULL;
        wire_put_raw(joined, section.content);
    }
    Bytes content = {joined->data, joined->len};
    g_autoptr(GByteArray) body = g_byte_array_new();
    wire_put_descriptor(body, AMQP_VALUE);
    wire_put_bytes(body, content.size > 0 && is_text(message, content) ? WIRE_STRING : WIRE_BINARY,
                   content);
    return message_with_section(message, SECTION_BODY, (Bytes){body->data, body->len});
}

Message *mqlight_adapt(Message *message, bool escape_topic)
{
    const char *topic = message->notes[NOTE_TOPIC] ? message->notes[NOTE_TOPIC] : "";
    g_autofree char *escaped = escape_topic ? g_uri_escape_string(topic, "/", FALSE) : NULL;
    g_autofree char *to = g_strconcat("amqp:///", escaped ? escaped : topic, NULL);
    g_autoptr(Message) readable = with_value_body(message);
    return message_with_text_property(readable ? readable : message, PROPERTY_TO, to);
}
