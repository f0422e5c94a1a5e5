#include "bridge/foreign/foreign_links.h"
#include "bridge/foreign/interest_sender.h"
#include "bridge/foreign/mapping_link.h"
#include "bridge/foreign/once_only.h"
#include "bridge/foreign/pull.h"
#include "bridge/foreign/push.h"
#include "bridge/foreign/unsubscriber.h"
#include "bridge/peer/serve.h"
#include "busmodel/foreign/engines.h"
#include "busmodel/foreign/reroute.h"
#include "busmodel/mapping/proxy.h"
#include "busmodel/routing/transmission_queue.h"

struct ForeignLinks {
    Peers peers;
    GQueue all;
    struct event *tick;
};

/* A connector that cannot reach its provider connects only to say so, and knows no engine. */
static void on_report(void *owner, const Peer *peer, const char *why)
{
    const ForeignBus *foreign = bus_foreign(peer->connection->bus, peer->name);
    for (guint i = 0; foreign != NULL && i < engine_count(foreign); i++) {
        const ForeignBus *engine = engine_at(foreign, i);
        if (engine->foreign_link != NULL && (engine->cluster == NULL || !engine->connected))
            foreign_link_fail(engine->foreign_link, "%s", why);
    }
}

/* The foreign bus whose link an accepted peer would be; or NULL. */
static ForeignBus *foreign_bus_of(const Peer *peer)
{
    ForeignBus *foreign = bus_foreign(peer->connection->bus, peer->name);
    return foreign != NULL && foreign->mode == FOREIGN_INBOUND ? foreign : NULL;
}

static void assign(ForeignLinks *links, Peer *peer, ForeignBus *foreign)
{
    static const PeerCalls REPORT_CALLS = {.lost = on_report};
    g_autoptr(GError) error = NULL;

    if (foreign->profile->connector && g_strcmp0(peer->engine, "") == 0) {
        peer->calls = &REPORT_CALLS;
        peer->owner = links;
        return;
    }
    const ForeignBus *engine =
        foreign->profile->connector ? engines_admit(foreign, peer->engine, &error) : foreign;
    if (engine == NULL) {
        g_warning("link from '%s' to '%s': %s", foreign->bus->name, foreign->name, error->message);
        peer_close(peer, condition_of(error), error->message);
    } else if (engine->foreign_link != NULL) {
        foreign_link_use(engine->foreign_link, peer);
    }
}

/* One at a time, as admitting an engine can close other connections. */
static void assign_early_connector(ForeignLinks *links)
{
    for (GList *at = links->peers.all.head; at != NULL; at = at->next) {
        Peer *peer = at->data;
        ForeignBus *foreign = peer->owner == NULL && !peer->outbound ? foreign_bus_of(peer) : NULL;
        if (foreign != NULL && foreign->profile->connector) {
            assign(links, peer, foreign);
            return;
        }
    }
}

static void on_tick(evutil_socket_t fd, short what, void *context)
{
    ForeignLinks *links = context;
    for (GList *at = links->all.head; at != NULL; at = at->next)
        managed_links_tick(at->data);
    assign_early_connector(links);
}

ForeignLinks *foreign_links_new(Network *network)
{
    ForeignLinks *links = g_new(ForeignLinks, 1);
    *links = (ForeignLinks){.peers = {.network = network, .serve = peer_serve},
                            .tick = event_new(network->base, -1, EV_PERSIST, on_tick, links)};
    timer_start(links->tick, 1000);
    foreign_links_topology_changed(links);
    return links;
}

static void drop(ForeignLinks *links, ForeignLink *link)
{
    foreign_link_disconnect(link, NULL, NULL);
    managed_links_free(link);
    list_leave(&links->all, &link->node);
    foreign_link_free(link);
}

void foreign_links_free(ForeignLinks *links)
{
    if (links == NULL)
        return;
    while (links->all.head != NULL)
        drop(links, links->all.head->data);
    while (links->peers.all.head != NULL)
        peer_close(links->peers.all.head->data, "amqp:connection:forced", "the bridge is stopping");
    event_free(links->tick);
    g_free(links);
}

bool foreign_links_adopt(ForeignLinks *links, Connection *connection, const Open *open)
{
    if (!peer_recognise(open))
        return false;
    Peer *peer = peer_accept(&links->peers, connection, open);
    ForeignBus *foreign = peer ? foreign_bus_of(peer) : NULL;
    if (foreign != NULL)
        assign(links, peer, foreign);
    return true;
}

void foreign_links_xmitq_added(ForeignLinks *links, TransmissionQueue *xmitq)
{
    ForeignLink *link = xmitq->first_hop->foreign_link;
    if (link != NULL && xmitq->transmitter == NULL && !xmitq->holds_delayed &&
        !reroute_is_due(xmitq))
        (link->profile->link_protocol ? once_only_add : push_add)(link, xmitq);
}

void foreign_links_bus_removed(ForeignLinks *links, ForeignBus *foreign)
{
    if (foreign->foreign_link == NULL)
        return;
    interest_sender_flush(foreign->foreign_link);
    drop(links, foreign->foreign_link);
}

static void refresh(ForeignLinks *links, ForeignBus *foreign)
{
    bool connects = (foreign->mode == FOREIGN_OUTBOUND || foreign->mode == FOREIGN_INBOUND) &&
                    foreign->engines->len == 0 && !foreign->forgotten;

    for (guint i = 0; i < foreign->engines->len; i++)
        refresh(links, foreign->engines->pdata[i]);

    if (!connects)
        foreign_links_bus_removed(links, foreign);
    else if (foreign->foreign_link != NULL && !foreign_link_is_current(foreign->foreign_link))
        drop(links, foreign->foreign_link);
    if (!connects)
        return;

    ForeignLink *link = foreign->foreign_link;
    if (link == NULL) {
        link = foreign_link_new(&links->peers, foreign, &MANAGED_LINKS_CALLS);
        list_join(&links->all, &link->node, link);
    }
    link->changes++;
    managed_links_drop_unwanted(link);
    if (profile_is_busbridge(foreign->profile)) {
        interest_sender_refresh(link);
        mapping_links_add(link);
    }
    pulls_add(link);
    unsubscribers_add(link);
    EACH_VALUE (TransmissionQueue, xmitq, foreign->xmitqs)
        foreign_links_xmitq_added(links, xmitq);
}

void foreign_links_topology_changed(ForeignLinks *links)
{
    EACH_VALUE (Bus, bus, broker_buses(links->peers.network->broker)) {
        EACH_VALUE (ForeignBus, foreign, bus->foreign_buses)
            refresh(links, foreign);
        proxies_review(bus);
    }
    for (GList *at = links->peers.all.head, *next; at != NULL; at = next) {
        next = at->next;
        peer_check_again(at->data);
    }
}

void foreign_links_interest_changed(ForeignLinks *links, ForeignBus *foreign)
{
    if (foreign->foreign_link != NULL)
        interest_sender_wake(foreign->foreign_link);
}
