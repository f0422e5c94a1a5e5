#include "bridge/peer/serve.h"
#include "bridge/peer/protocol.h"
#include "bridge/peer/proxy_sender.h"
#include "bridge/peer/receiver.h"
#include "busmodel/mapping/proxy.h"

enum { CONTROL_WINDOW = 4 };

static void on_control_message(IncomingLink *incoming, Message *message, Delivery *delivery)
{
    Connection *connection = incoming->link.connection;
    const Peer *peer = connection->owner;
    Bytes body = message_section(message, SECTION_BODY);
    json_auto_t *notice = NULL;
    WireValue text;

    if (body.size > CONTROL_MESSAGE_BYTES) {
        amqp_link_end(&incoming->link, false, "amqp:resource-limit-exceeded",
                      "a control message is larger than 8 MiB");
        return;
    }
    if (wire_read(&body, &text) && text.type == WIRE_STRING)
        notice = json_loadb((const char *)text.content.data, text.content.size, 0, NULL);
    proxies_apply(connection->bus, &connection->identity, peer->name, notice);
    incoming_link_accept(incoming, delivery, true);
}

static void on_control_ended(IncomingLink *incoming, DetachCause cause, const Condition *why)
{
    g_free(incoming);
}

static void serve_control(Peer *peer, const Attach *attach)
{
    static const IncomingLinkCalls CALLS = {.message = on_control_message,
                                            .ended = on_control_ended};
    IncomingLink *incoming = g_new0(IncomingLink, 1);

    incoming_link_bind(incoming, &CALLS, peer->connection, attach);
    incoming->window = CONTROL_WINDOW;
    incoming->control = true;
    property_put_count(&incoming->link.properties, KEY_CHANGES, 1);
    incoming_link_open(incoming);
}

bool peer_serve(Peer *peer, const Attach *attach, GError **error)
{
    const char *address = attach->sends ? attach->source.address : attach->target.address;

    if (!peer->link_protocol || !peer->open || address == NULL)
        return bus_fail(error, BUS_ERROR_NOT_ALLOWED, "a foreign bus link serves no such attach");
    if (attach->sends)
        return strcmp(address, SOURCE_MAPPING) == 0
                   ? proxy_serve(peer, attach, error)
                   : bus_fail(error, BUS_ERROR_NOT_ALLOWED, "another bus cannot consume from '%s'",
                              address);
    if (strcmp(address, NODE_CONTROL) != 0)
        return receiver_serve_xmitq(peer, attach, error);
    serve_control(peer, attach);
    return true;
}
