#include "bridge/link/links.h"
#include "bridge/link/carrier.h"
#include "bridge/link/herald.h"
#include "bridge/link/mapping.h"
#include "bridge/link/pull.h"

static void on_sweep(evutil_socket_t fd, short what, void *context)
{
    Links *links = context;
    for (GList *at = links->links.head; at != NULL; at = at->next)
        carriers_sweep(at->data);
}

Links *links_new(Server *server)
{
    Links *links = g_new(Links, 1);
    *links = (Links){.server = server,
                     .receivers = name_table_new(NULL, NULL),
                     .sweep = event_new(server->base, -1, EV_PERSIST, on_sweep, links)};
    timer_start(links->sweep, 1000);
    links_topology_changed(links);
    return links;
}

void links_free(Links *links)
{
    if (links == NULL)
        return;
    while (links->links.head != NULL)
        link_free(links->links.head->data);
    while (links->peers.head != NULL)
        peer_close(links->peers.head->data, "amqp:connection:forced", "the bridge is stopping");
    g_hash_table_unref(links->receivers);
    event_free(links->sweep);
    g_free(links);
}

bool links_adopt(Links *links, Connection *connection)
{
    return peer_adopt(links, connection);
}

void links_lane_added(Links *links, Lane *lane)
{
    Link *link = lane->first_hop->link;
    if (link != NULL && (link->mode == LINK_DIALS || link->mode == LINK_INBOUND))
        carrier_new(link, lane);
}

void links_foreign_bus_removed(Links *links, ForeignBus *foreign)
{
    Link *link = foreign->link;
    if (link == NULL)
        return;
    if (link->herald != NULL)
        herald_withdraw(link->herald);
    link_free(link);
}

static void add_defined_duty(const Broker *broker, Definition *definition)
{
    if (definition->kind != DEFINITION_PULL && definition->kind != DEFINITION_MAPPING)
        return;
    Bus *bus = broker_bus(broker, definition->bus);
    ForeignBus *foreign = bus ? bus_foreign(bus, definition->scope) : NULL;
    if (foreign == NULL)
        return;

    Link *link = foreign->link;
    if (definition->kind == DEFINITION_MAPPING && link->herald != NULL)
        mapping_add(link, definition);
    if (definition->kind == DEFINITION_PULL &&
        (link->mode == LINK_DIALS || link->mode == LINK_INBOUND))
        pull_add(link, definition);
}

void links_topology_changed(Links *links)
{
    const Broker *broker = links->server->broker;

    EACH_VALUE (Bus, bus, broker->buses) {
        EACH_VALUE (ForeignBus, foreign, bus->foreign_buses) {
            if (foreign->link != NULL && !link_is_current(foreign->link))
                link_free(foreign->link);
            link_refresh(foreign->link ? foreign->link : link_new(links, foreign));
        }
    }
    EACH_VALUE (Definition, definition, broker->topology->definitions)
        add_defined_duty(broker, definition);

    for (GList *at = links->peers.head, *next; at != NULL; at = next) {
        next = at->next;
        peer_check_again(at->data);
    }
}

void links_interest_changed(Links *links, Destination *space)
{
    for (GList *at = links->links.head; at != NULL; at = at->next) {
        Link *link = at->data;
        if (link->foreign->bus == space->bus && mappings_feed(link, space))
            herald_announce(link->herald);
    }
}
