/* MQ Light clients read the topic from `to`, and only an amqp-value body. */
#include "bridge/client/client.h"
#include "busmodel/mediation/converter.h"
#include "busmodel/message/message_edit.h"

Message *mqlight_adapt(Message *message, bool escape_topic)
{
    const char *topic = message->envelope[ENVELOPE_TOPIC] ? message->envelope[ENVELOPE_TOPIC] : "";
    g_autofree char *escaped = escape_topic ? g_uri_escape_string(topic, "/", FALSE) : NULL;
    g_autofree char *to = g_strconcat("amqp:///", escaped ? escaped : topic, NULL);
    /* The link has converted a spooled body already. */
    g_autoptr(Message) readable = convert_to_value(message, NULL, NULL);
    return message_with_text_property(readable, PROPERTY_TO, to);
}
