#include "bridge/peer/peer.h"
#include "bridge/peer/protocol.h"
#include "busmodel/base/host_port.h"
#include "busmodel/security/access.h"
#include "busmodel/topology/attributes.h"
#include "busmodel/topology/remote_address.h"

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
                        "the foreign side is not busbridge: set the foreign bus's `kind`");
    if (strcmp(name, peer->name) != 0)
        return bus_fail(error, BUS_ERROR_NOT_FOUND, "the foreign side is bus '%s', not '%s'", name,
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
    peer->calls->opened(peer->owner, peer);
}

static bool on_attached(Connection *connection, const Attach *attach, GError **error)
{
    Peer *peer = connection->owner;
    return peer->peers->serve(peer, attach, error);
}

static void tell_owner(Peer *peer, const char *why)
{
    if (peer->owner != NULL)
        peer->calls->lost(g_steal_pointer(&peer->owner), peer, why);
}

static void on_closed(Connection *connection, const char *why)
{
    Peer *peer = connection->owner;

    tell_owner(peer, why);
    list_leave(&peer->peers->all, &peer->node);
    g_free(peer->name);
    g_free(peer->engine);
    g_free(peer);
}

static const ConnectionCalls PEER_CALLS = {on_opened, on_attached, on_closed};

static Peer *peer_new(Peers *peers, const char *name)
{
    Peer *peer = g_new(Peer, 1);
    *peer = (Peer){.peers = peers, .name = g_strdup(name)};
    list_join(&peers->all, &peer->node, peer);
    return peer;
}

Peer *peer_connected(Peers *peers, const ForeignBus *foreign, const char *url, Stream *stream,
                     const PeerCalls *calls, void *owner)
{
    Peer *peer = peer_new(peers, foreign->name);
    const char *user = definition_text(foreign_link_definition(foreign), "peer_user");

    peer->calls = calls;
    peer->owner = owner;
    peer->outbound = true;
    peer->link_protocol = foreign->profile->link_protocol;
    peer->connection = connection_new(peers->network, stream, (Bytes){0}, &PEER_CALLS, peer);
    peer->connection->bus = foreign->bus;
    peer->connection->role = "link";
    /* What it sends or subscribes to here, it does with that user's roles. */
    peer->connection->identity.user = g_strdup(user ? user : peer->name);

    g_auto(HostPort) address = {0};
    host_port_parse_url(url, &address, NULL);
    g_autofree char *hostname = remote_hostname(foreign_link_definition(foreign));
    /* The same at each start, because brokers know durable subscriptions by it. */
    g_autofree char *container = g_strjoin(".", "busbridge", foreign->bus->name, peer->name, NULL);
    send_open(peer, container, hostname ? hostname : address.host);
    return peer;
}

static bool check_caller(const Peer *peer, GError **error)
{
    const Connection *connection = peer->connection;
    const ForeignBus *foreign = bus_foreign(connection->bus, peer->name);

    if (!access_check_peer(connection->bus, &connection->identity, peer->name, error))
        return false;
    return foreign == NULL || foreign->mode != FOREIGN_INBOUND || !foreign->stopped ||
           bus_fail(error, BUS_ERROR_NOT_ALLOWED, "bus '%s' has stopped its link with '%s'",
                    connection->bus->name, peer->name);
}

bool peer_recognise(const Open *open)
{
    g_autofree char *name = property_text(&open->properties, KEY_BUS);
    return name != NULL;
}

Peer *peer_accept(Peers *peers, Connection *connection, const Open *open)
{
    g_autofree char *name = property_text(&open->properties, KEY_BUS);
    Peer *peer = peer_new(peers, name);

    peer->link_protocol = true;
    peer->engine = property_text(&open->properties, KEY_ENGINE);
    peer->connection = connection;
    connection->calls = &PEER_CALLS;
    connection->owner = peer;
    connection->role = "link";
    send_open(peer, connection->bus->name, NULL);

    g_autoptr(GError) error = NULL;
    if (!name_check(DEFINITION_BUS, name, &error) || !check_version(open, &error) ||
        !check_caller(peer, &error)) {
        peer_close(peer, condition_of(error), error->message);
        return NULL;
    }
    peer->open = true;
    return peer;
}

void peer_check_again(Peer *peer)
{
    g_autoptr(GError) error = NULL;
    if (!peer->outbound && !check_caller(peer, &error))
        peer_close(peer, condition_of(error), error->message);
}

void peer_close(Peer *peer, const char *condition, const char *why)
{
    tell_owner(peer, why);
    connection_close(peer->connection, condition, why);
}
