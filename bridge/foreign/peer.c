#include "bridge/foreign/interest_sender.h"
#include "bridge/foreign/protocol.h"
#include "bridge/foreign/proxy.h"
#include "bridge/foreign/receiver.h"
#include "busmodel/base/host_port.h"
#include "busmodel/topology/attributes.h"

static void send_open(Peer *peer, const char *container, const char *hostname)
{
    Connection *connection = peer->connection;

    connection->container = g_strdup(container);
    if (peer->link_protocol) {
        property_put_text(&connection->properties, KEY_BUS, connection->bus->name);
        property_put_count(&connection->properties, KEY_PROTOCOL, PROTOCOL_VERSION);
    }
    connection_open(connection, hostname, NULL);
}

static bool check_version(const Open *open, GError **error)
{
    uint64_t version = 0;
    property_count(&open->properties, KEY_PROTOCOL, &version);
    return version == PROTOCOL_VERSION ||
           bus_fail(error, BUS_ERROR_NOT_ALLOWED,
                    "link protocol %" G_GUINT64_FORMAT " met link protocol %d", version,
                    PROTOCOL_VERSION);
}

/* Messages must not go to another bus than the one that they are addressed to. */
static bool check_answer(const Peer *peer, const Open *open, GError **error)
{
    g_autofree char *name = property_text(&open->properties, KEY_BUS);
    if (name == NULL)
        return bus_fail(error, BUS_ERROR_NOT_ALLOWED,
                        "the far side is not busbridge: set the foreign bus's `kind`");
    if (strcmp(name, peer->name) != 0)
        return bus_fail(error, BUS_ERROR_NOT_FOUND, "the far side is bus '%s', not '%s'", name,
                        peer->name);
    return check_version(open, error);
}

static void on_opened(Connection *connection, const Open *open)
{
    Peer *peer = connection->owner;
    g_autoptr(GError) error = NULL;
    WireValue refused;

    /* Such an open only clears the way for the close that gives the reason. */
    if (wire_map_find(&open->properties, bytes_of("amqp:connection-establishment-failed"),
                      &refused))
        return;
    if (peer->link_protocol && !check_answer(peer, open, &error)) {
        peer_close(peer, condition_of(error), error->message);
        return;
    }
    peer->open = true;
    foreign_link_connected(peer->foreign_link, peer);
}

static bool on_attached(Connection *connection, const Attach *attach, GError **error)
{
    Peer *peer = connection->owner;
    bool sends = attach->sends;
    const char *address = sends ? attach->source.address : attach->target.address;

    if (!peer->link_protocol || !peer->open || address == NULL)
        return bus_fail(error, BUS_ERROR_NOT_ALLOWED, "a foreign bus link serves no such attach");
    if (!sends && strcmp(address, NODE_CONTROL) == 0)
        return interest_sender_serve(peer, attach);
    if (!sends)
        return receiver_serve_xmitq(peer, attach, address, error);
    if (strcmp(address, NODE_MAPPING) == 0)
        return proxy_serve(peer, attach, error);
    return bus_fail(error, BUS_ERROR_NOT_ALLOWED, "another bus cannot consume from '%s'", address);
}

static void on_closed(Connection *connection, const char *why)
{
    Peer *peer = connection->owner;

    if (peer->foreign_link != NULL)
        foreign_link_lost(peer->foreign_link, why);
    g_queue_unlink(&peer->foreign_links->peers, &peer->node);
    g_free(peer->name);
    g_free(peer);
}

static const ConnectionCalls PEER_CALLS = {on_opened, on_attached, on_closed};

static Peer *peer_new(ForeignLinks *foreign_links, const char *name)
{
    Peer *peer = g_new(Peer, 1);
    *peer = (Peer){.foreign_links = foreign_links, .name = g_strdup(name), .node.data = peer};
    g_queue_push_tail_link(&foreign_links->peers, &peer->node);
    return peer;
}

Peer *peer_dialled(ForeignLink *foreign_link, Stream *stream)
{
    Peer *peer = peer_new(foreign_link->foreign_links, foreign_link->foreign->name);
    const char *user = definition_text(foreign_link->definition, "peer_user");

    peer->foreign_link = foreign_link;
    peer->dialled = true;
    peer->link_protocol = foreign_link->profile->link_protocol;
    peer->connection =
        connection_new(foreign_link->foreign_links->network, stream, (Bytes){0}, &PEER_CALLS, peer);
    peer->connection->bus = foreign_link->foreign->bus;
    peer->connection->role = "link";
    /* What it sends or subscribes to here, it does with that user's roles. */
    peer->connection->identity.user = g_strdup(user ? user : peer->name);

    g_auto(HostPort) dialled = {0};
    host_port_parse_url(foreign_link_url(foreign_link), &dialled, NULL);
    g_autofree char *hostname = profile_hostname(foreign_link->definition);
    /* The same at each start, because brokers know durable subscriptions by it. */
    g_autofree char *container =
        g_strjoin(".", "busbridge", foreign_link->foreign->bus->name, peer->name, NULL);
    send_open(peer, container, hostname ? hostname : dialled.host);
    return peer;
}

static ForeignLink *inbound_link(const Peer *peer)
{
    ForeignBus *foreign = bus_foreign(peer->connection->bus, peer->name);
    ForeignLink *foreign_link = foreign ? foreign->foreign_link : NULL;
    return foreign_link != NULL && foreign_link->mode == LINK_INBOUND ? foreign_link : NULL;
}

static bool check_caller(const Peer *peer, GError **error)
{
    const Connection *connection = peer->connection;
    const ForeignLink *foreign_link = inbound_link(peer);

    if (!access_check_peer(connection->bus, &connection->identity, peer->name, error))
        return false;
    return foreign_link == NULL || !foreign_link->stopped ||
           bus_fail(error, BUS_ERROR_NOT_ALLOWED, "bus '%s' has stopped its link with '%s'",
                    connection->bus->name, peer->name);
}

bool peer_adopt(ForeignLinks *foreign_links, Connection *connection, const Open *open)
{
    g_autofree char *name = property_text(&open->properties, KEY_BUS);
    if (name == NULL)
        return false;

    Peer *peer = peer_new(foreign_links, name);
    peer->link_protocol = true;
    peer->connection = connection;
    connection->calls = &PEER_CALLS;
    connection->owner = peer;
    connection->role = "link";
    send_open(peer, connection->bus->name, NULL);

    g_autoptr(GError) error = NULL;
    if (!name_check(DEFINITION_BUS, name, &error) || !check_version(open, &error) ||
        !check_caller(peer, &error)) {
        peer_close(peer, condition_of(error), error->message);
        return true;
    }
    peer->open = true;
    ForeignLink *foreign_link = inbound_link(peer);
    if (foreign_link != NULL)
        foreign_link_connected(foreign_link, peer);
    return true;
}

void peer_check_again(Peer *peer)
{
    g_autoptr(GError) error = NULL;
    if (!peer->dialled && !check_caller(peer, &error))
        peer_close(peer, condition_of(error), error->message);
}

void peer_close(Peer *peer, const char *condition, const char *why)
{
    if (peer->foreign_link != NULL)
        foreign_link_lost(g_steal_pointer(&peer->foreign_link), why);
    connection_close(peer->connection, condition, why);
}
