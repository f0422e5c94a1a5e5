/* bridge/operations/message_send.c: queues one message that an operator wrote. */
#include "bridge/admin/compose.h"
#include "bridge/admin/lookup.h"
#include "bridge/admin/publish.h"
#include "bridge/operations/operations.h"

static bool send_message(AdminCall *call, GError **error)
{
    const char *address = call_text(call, "address");
    Bus *bus = call_bus(call, ROLE_CONNECT, error);
    g_autoptr(Route) route = bus ? admin_publish_route(call, bus, address, error) : NULL;
    g_auto(Composer) composer = {0};
    if (!route || !composer_init(&composer, call->arguments, error))
        return false;
    g_autoptr(Message) message =
        admin_parse_message(call->broker, composer_encode(&composer, 0), error);
    g_autofree char *quoted = text_quote(address);
    return message && admin_publish(route, message, error) &&
           call_answer_summary(call, "Sent 1 message to %s", quoted);
}

const Operation message_send_operation = {
    .name = "message send",
    .summary = "Queue one text message, without a client",
    .details =
        "Unlike 'send', it uses no listener, and refuses a publication that nobody would get.",
    .traits = OPERATION_CHANGES,
    .parameters =
        (const Parameter[]){PARAMETER_WORD("address", "ADDRESS", "A queue or topic, on any bus"),
                            PARAMETER_WORD("body", "BODY", "The text to send"),
                            PARAMETER_BUS,
                            PARAMETERS_COMPOSE,
                            {0}},
    .run = send_message,
};
