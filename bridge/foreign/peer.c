#include "bridge/foreign/interest_sender.h"
#include "bridge/foreign/protocol.h"
#include "bridge/foreign/proxy.h"
#include "bridge/foreign/receiver.h"
#include "busmodel/base/host_port.h"
#include "busmodel/topology/attributes.h"

static void speak(Peer *peer, const char *container, const char *hostname)
{
    pn_connection_t *own = peer->connection->driver.connection;

    pn_connection_set_container(own, container);
    if (hostname != NULL)
        pn_connection_set_hostname(own, hostname);
    if (peer->link_protocol) {
        property_put_text(pn_connection_properties(own), KEY_BUS, peer->connection->bus->name);
        property_put_count(pn_connection_properties(own), KEY_PROTOCOL, PROTOCOL_VERSION);
    }
    pn_connection_open(own);
    connection_touch(peer->connection);
}

static bool check_version(const Connection *connection, GError **error)
{
    uint64_t version = 0;
    property_count(connection, KEY_PROTOCOL, &version);
    return version == PROTOCOL_VERSION ||
           bus_fail(error, BUS_ERROR_NOT_ALLOWED,
                    "link protocol %" G_GUINT64_FORMAT " met link protocol %d", version,
                    PROTOCOL_VERSION);
}

/* Messages must not go to another bus than the one that they are addressed to. */
static bool check_answer(const Peer *peer, GError **error)
{
    g_autofree char *name = property_text(peer->connection, KEY_BUS);
    if (name == NULL)
        return bus_fail(error, BUS_ERROR_NOT_ALLOWED,
                        "the far side is not busbridge: set the foreign bus's `kind`");
    if (strcmp(name, peer->name) != 0)
        return bus_fail(error, BUS_ERROR_NOT_FOUND, "the far side is bus '%s', not '%s'", name,
                        peer->name);
    return check_version(peer->connection, error);
}

static void on_opened(Connection *connection)
{
    Peer *peer = connection->owner;
    g_autoptr(GError) error = NULL;
    WireValue refused;

    /* Such an open only clears the way for the close that gives the reason. */
    if (wire_map_find(&connection->frame->fields[OPEN_PROPERTIES],
                      bytes_of("amqp:connection-establishment-failed"), &refused))
        return;
    if (peer->link_protocol && !check_answer(peer, &error)) {
        peer_close(peer, condition_of(error), error->message);
        return;
    }
    peer->open = true;
    foreign_link_connected(peer->foreign_link, peer);
}

static bool on_attached(Connection *connection, pn_link_t *proton, GError **error)
{
    Peer *peer = connection->owner;
    bool sends = pn_link_is_sender(proton);
    const char *address = pn_terminus_get_address(sends ? pn_link_remote_source(proton)
                                                        : pn_link_remote_target(proton));

    if (!peer->link_protocol || !peer->open || address == NULL)
        return bus_fail(error, BUS_ERROR_NOT_ALLOWED, "a foreign bus link serves no such attach");
    if (!sends && strcmp(address, NODE_CONTROL) == 0)
        return interest_sender_serve(peer, proton);
    if (!sends)
        return receiver_serve_xmitq(peer, proton, address, error);
    if (strcmp(address, NODE_MAPPING) == 0)
        return proxy_serve(peer, proton, error);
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
    speak(peer, container, hostname ? hostname : dialled.host);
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

bool peer_adopt(ForeignLinks *foreign_links, Connection *connection)
{
    g_autofree char *name = property_text(connection, KEY_BUS);
    if (name == NULL)
        return false;

    Peer *peer = peer_new(foreign_links, name);
    peer->link_protocol = true;
    peer->connection = connection;
    connection->calls = &PEER_CALLS;
    connection->owner = peer;
    connection->role = "link";
    speak(peer, connection->bus->name, NULL);

    g_autoptr(GError) error = NULL;
    if (!name_check(DEFINITION_BUS, name, &error) || !check_version(connection, &error) ||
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

static pn_session_t *next_session(const Peer *peer, pn_session_t *after)
{
    pn_session_t *session =
        after ? pn_session_next(after, PN_LOCAL_ACTIVE)
              : pn_session_head(peer->connection->driver.connection, PN_LOCAL_ACTIVE);
    while (session != NULL && pn_session_state(session) & PN_REMOTE_CLOSED)
        session = pn_session_next(session, PN_LOCAL_ACTIVE);
    return session;
}

bool peer_lost_its_session(const Peer *peer)
{
    return peer->began && next_session(peer, NULL) == NULL;
}

static size_t count_links(const Peer *peer, const pn_session_t *session)
{
    size_t count = 0;
    for (GList *at = peer->connection->links.head; at != NULL; at = at->next)
        count += pn_link_session(OWNER_OF(at, AmqpLink, connection_node)->proton) == session;
    return count;
}

static pn_session_t *choose_session(Peer *peer, unsigned most)
{
    pn_session_t *best = next_session(peer, NULL);
    if (best != NULL && most == 1)
        return best;

    unsigned count = 0;
    size_t least = SIZE_MAX;
    for (pn_session_t *session = best; session != NULL; session = next_session(peer, session)) {
        size_t foreign_links = count_links(peer, session);
        if (foreign_links < least) {
            least = foreign_links;
            best = session;
        }
        count++;
    }
    unsigned channels = pn_transport_remote_channel_max(peer->connection->driver.transport) + 1U;
    if (best != NULL && (least == 0 || count >= MIN(most, channels)))
        return best;

    pn_session_t *session = pn_session(peer->connection->driver.connection);
    pn_session_open(session);
    peer->began = true;
    return session;
}

pn_link_t *peer_new_link(Peer *peer, unsigned sessions, bool sends, const char *name)
{
    g_autofree char *unique = name ? NULL : g_uuid_string_random();
    pn_link_t *proton =
        (sends ? pn_sender : pn_receiver)(choose_session(peer, sessions), name ? name : unique);

    pn_terminus_set_type(pn_link_source(proton), PN_SOURCE);
    pn_terminus_set_type(pn_link_target(proton), PN_TARGET);
    pn_link_set_snd_settle_mode(proton, PN_SND_UNSETTLED);
    connection_touch(peer->connection);
    return proton;
}

void peer_echo_termini(pn_link_t *proton)
{
    pn_terminus_copy(pn_link_source(proton), pn_link_remote_source(proton));
    pn_terminus_copy(pn_link_target(proton), pn_link_remote_target(proton));
    pn_link_set_snd_settle_mode(proton, pn_link_remote_snd_settle_mode(proton));
}
