#include "bridge/foreign/foreign_links.h"
#include "bridge/foreign/interest_sender.h"
#include "bridge/foreign/mapping.h"
#include "bridge/foreign/pull.h"
#include "bridge/foreign/transmitter.h"

static void on_sweep(evutil_socket_t fd, short what, void *context)
{
    ForeignLinks *foreign_links = context;
    for (GList *at = foreign_links->foreign_links.head; at != NULL; at = at->next)
        transmitters_sweep(at->data);
}

ForeignLinks *foreign_links_new(Network *network)
{
    ForeignLinks *foreign_links = g_new(ForeignLinks, 1);
    *foreign_links =
        (ForeignLinks){.network = network,
                       .receivers = name_table_new(NULL, NULL),
                       .sweep = event_new(network->base, -1, EV_PERSIST, on_sweep, foreign_links)};
    timer_start(foreign_links->sweep, 1000);
    foreign_links_topology_changed(foreign_links);
    return foreign_links;
}

void foreign_links_free(ForeignLinks *foreign_links)
{
    if (foreign_links == NULL)
        return;
    while (foreign_links->foreign_links.head != NULL)
        foreign_link_free(foreign_links->foreign_links.head->data);
    while (foreign_links->peers.head != NULL)
        peer_close(foreign_links->peers.head->data, "amqp:connection:forced",
                   "the bridge is stopping");
    g_hash_table_unref(foreign_links->receivers);
    event_free(foreign_links->sweep);
    g_free(foreign_links);
}

bool foreign_links_adopt(ForeignLinks *foreign_links, Connection *connection, const Open *open)
{
    return peer_adopt(foreign_links, connection, open);
}

void foreign_links_xmitq_added(ForeignLinks *foreign_links, TransmissionQueue *xmitq)
{
    ForeignLink *foreign_link = xmitq->first_hop->foreign_link;
    if (foreign_link != NULL &&
        (foreign_link->mode == LINK_OUTBOUND || foreign_link->mode == LINK_INBOUND))
        transmitter_new(foreign_link, xmitq);
}

void foreign_links_bus_removed(ForeignLinks *foreign_links, ForeignBus *foreign)
{
    ForeignLink *foreign_link = foreign->foreign_link;
    if (foreign_link == NULL)
        return;
    if (foreign_link->interest_sender != NULL)
        interest_sender_withdraw(foreign_link->interest_sender);
    foreign_link_free(foreign_link);
}

static void add_defined_link(const Broker *broker, Definition *definition)
{
    if (definition->kind != DEFINITION_PULL && definition->kind != DEFINITION_MAPPING)
        return;
    Bus *bus = broker_bus(broker, definition->bus);
    ForeignBus *foreign = bus ? bus_foreign(bus, definition->scope) : NULL;
    if (foreign == NULL)
        return;

    ForeignLink *foreign_link = foreign->foreign_link;
    if (definition->kind == DEFINITION_MAPPING && foreign_link->interest_sender != NULL)
        mapping_add(foreign_link, definition);
    if (definition->kind == DEFINITION_PULL &&
        (foreign_link->mode == LINK_OUTBOUND || foreign_link->mode == LINK_INBOUND))
        pull_add(foreign_link, definition);
}

void foreign_links_topology_changed(ForeignLinks *foreign_links)
{
    const Broker *broker = foreign_links->network->broker;

    EACH_VALUE (Bus, bus, broker_buses(broker)) {
        EACH_VALUE (ForeignBus, foreign, bus->foreign_buses) {
            if (foreign->foreign_link != NULL && !foreign_link_is_current(foreign->foreign_link))
                foreign_link_free(foreign->foreign_link);
            foreign_link_refresh(foreign->foreign_link ? foreign->foreign_link
                                                       : foreign_link_new(foreign_links, foreign));
        }
    }
    EACH_VALUE (Definition, definition, broker_topology(broker)->definitions)
        add_defined_link(broker, definition);

    for (GList *at = foreign_links->peers.head, *next; at != NULL; at = next) {
        next = at->next;
        peer_check_again(at->data);
    }
}

void foreign_links_interest_changed(ForeignLinks *foreign_links, Destination *space)
{
    for (GList *at = foreign_links->foreign_links.head; at != NULL; at = at->next) {
        ForeignLink *foreign_link = at->data;
        if (foreign_link->foreign->bus == space->bus && mappings_feed(foreign_link, space))
            interest_sender_announce(foreign_link->interest_sender);
    }
}
