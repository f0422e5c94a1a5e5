#include "busmodel/foreign/forward.h"
#include "busmodel/bus/state.h"
#include "busmodel/foreign/local_forwarder.h"
#include "busmodel/queue/budget.h"
#include "busmodel/routing/dead_letter.h"

static bool names_unknown_bus(const Bus *bus, const char *text)
{
    g_auto(Address) address = {0};
    return address_parse(text, false, &address, NULL) && address.bus != NULL &&
           strcmp(address.bus, bus->name) != 0 && bus_foreign(bus, address.bus) == NULL;
}

static Reason reason_for(const Bus *bus, const char *address, const GError *error)
{
    switch (error->code) {
    case BUS_ERROR_NOT_FOUND:
        return names_unknown_bus(bus, address) ? REASON_FOREIGN_BUS_NOT_FOUND : REASON_NOT_FOUND;
    case BUS_ERROR_NOT_ALLOWED:
        return REASON_SEND_DISALLOWED;
    case BUS_ERROR_UNAUTHORIZED:
        return REASON_NOT_AUTHORIZED;
    default:
        return REASON_GENERAL;
    }
}

/* For a message that is about to leave again: NULL, or why it must not. */
static char *check_hops(const Bus *bus, const Message *message)
{
    int64_t hops = 0;
    for (const char *at = message->envelope[ENVELOPE_VIA]; *at != '\0'; at++)
        hops += *at == '\n';
    bool loops = message_envelope_has(message, ENVELOPE_VIA, bus->name);
    if (!loops && hops < bus->broker->limits.hops)
        return NULL;
    g_autofree char *via = g_strdelimit(g_strdup(message->envelope[ENVELOPE_VIA]), "\n", ' ');
    return loops ? g_strdup_printf("its route loops: it came back to bus '%s' by way of %s",
                                   bus->name, g_strchomp(via))
                 : g_strdup_printf("it has crossed %" G_GINT64_FORMAT " links (limits.hops): %s",
                                   hops, g_strchomp(via));
}

bool forward_arrive(Bus *bus, const Identity *who, const char *from, const char *address,
                    RouteCache *cache, Message *message, GError **error)
{
    g_autoptr(GError) refusal = NULL;
    RouteRequest route_request = {
        .role = ROLE_SEND, .address = address, .topic = message->envelope[ENVELOPE_TOPIC]};
    Route *route = route_cached(cache, bus, who, &route_request, NULL, &refusal);
    if (route != NULL && publish_room(route) == 0)
        return bus_fail(error, BUS_ERROR_FULL, "the destination is full");
    if (!budget_may_store(bus->broker->budget, message->size, error))
        return false;

    message_envelope_add(message, ENVELOPE_VIA, from);
    g_autofree char *hop_fault =
        route != NULL && route->destination == NULL ? check_hops(bus, message) : NULL;
    if (route != NULL)
        BROKER_TRACE(bus->broker, .event = "hop", .bus = bus, .destination = route->destination,
                     .message = message, .detail = from);
    if (hop_fault != NULL) {
        dead_letter_message(bus, message, address, NULL, REASON_ROUTE_TOO_LONG, hop_fault);
        return true;
    }
    /* Hidden until the commit, which also records that the link has delivered it. */
    if (route != NULL && publish(route, message, &(Publication){.together = true}, &refusal))
        return true;
    if (refusal->code == BUS_ERROR_FULL)
        return bus_fail(error, BUS_ERROR_FULL, "%s", refusal->message);
    dead_letter_message(bus, message, address, NULL, reason_for(bus, address, refusal),
                        refusal->message);
    return true;
}

uint32_t forward_room(Bus *bus, const Identity *who, const char *address, RouteCache *cache)
{
    g_autofree char *topic = g_strdup(cache->topic);
    Route *route = route_cached(
        cache, bus, who, &(RouteRequest){.role = ROLE_SEND, .address = address, .topic = topic},
        NULL, NULL);
    return route ? publish_room(route) : UINT32_MAX;
}

void forward_set_stopped(ForeignBus *foreign, bool stopped)
{
    Broker *broker = foreign->bus->broker;
    g_autofree char *key = bus_record_key(foreign->bus, foreign->name);
    foreign->stopped = stopped;
    broker_put_record(broker, RECORD_STOPPED_LINK, key, stopped ? json_true() : NULL);
    forwarders_stop(broker);
    broker_topology_changed(broker);
    forwarders_start(broker);
}
