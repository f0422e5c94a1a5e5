#include "busmodel/foreign/forward.h"
#include "busmodel/base/text.h"
#include "busmodel/bus/state.h"
#include "busmodel/foreign/engines.h"
#include "busmodel/foreign/local_forwarder.h"
#include "busmodel/foreign/publication_filter.h"
#include "busmodel/foreign/reroute.h"
#include "busmodel/message/message_edit.h"
#include "busmodel/paging/budget.h"
#include "busmodel/routing/dead_letter.h"
#include "busmodel/routing/overflow.h"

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
    int64_t hops = (int64_t)text_count_lines(message->envelope[ENVELOPE_VIA]);
    bool loops = message_envelope_has(message, ENVELOPE_VIA, bus->name);
    if (!loops && hops < bus->broker->limits.hops)
        return NULL;
    g_autofree char *via = g_strdelimit(g_strdup(message->envelope[ENVELOPE_VIA]), "\n", ' ');
    return loops ? g_strdup_printf("its route loops: it came back to bus '%s' by way of %s",
                                   bus->name, g_strchomp(via))
                 : g_strdup_printf("it has crossed %" G_GINT64_FORMAT " links (limits.hops): %s",
                                   hops, g_strchomp(via));
}

void inbound_route_init(InboundRoute *route, Bus *bus, const Identity *who, const char *from,
                        const char *address)
{
    *route = (InboundRoute){
        .bus = bus, .who = who, .from = g_strdup(from), .address = g_strdup(address)};
}

void inbound_route_set_address(InboundRoute *route, const char *address)
{
    if (strcmp(route->address, address) == 0)
        return;
    route_cache_clear(&route->cache);
    g_free(route->address);
    route->address = g_strdup(address);
}

void inbound_route_clear(InboundRoute *route)
{
    route_cache_clear(&route->cache);
    g_clear_pointer(&route->from, g_free);
    g_clear_pointer(&route->address, g_free);
}

Route *inbound_route_resolve(InboundRoute *inbound, const char *topic, GError **error)
{
    RouteRequest request = {.role = ROLE_SEND, .address = inbound->address, .topic = topic};
    Route *route = route_cached(&inbound->cache, inbound->bus, inbound->who, &request, NULL, error);
    if (route != NULL)
        route->reroutes = inbound->reroutes;
    return route;
}

static Route *resolve_as_before(InboundRoute *inbound)
{
    g_autofree char *topic = g_strdup(inbound->cache.topic);
    return inbound_route_resolve(inbound, topic, NULL);
}

bool inbound_route_exists(InboundRoute *route)
{
    return resolve_as_before(route) != NULL;
}

static bool is_repeat(const InboundRoute *inbound, const Destination *space, const Message *message)
{
    if (message->envelope[ENVELOPE_REROUTED] != NULL &&
        reroute_has_arrived(inbound->bus, inbound->from, inbound->address, message))
        return true;
    return space != NULL &&
           publication_filter_has(inbound->bus->broker->publication_filter, space, message);
}

static const Queue *overflowed_queue(const InboundRoute *inbound)
{
    return inbound->overflowed ? broker_queue(inbound->bus->broker, inbound->overflowed) : NULL;
}

static bool has_full_overflow(const InboundRoute *inbound)
{
    const Queue *queue = overflowed_queue(inbound);
    return queue != NULL && overflow_is_full(queue);
}

void forward_note_repeat(InboundRoute *inbound, const Message *message)
{
    const Route *route = inbound_route_resolve(inbound, message->envelope[ENVELOPE_TOPIC], NULL);
    g_autofree char *detail = g_strdup_printf("it came again from '%s'", inbound->from);
    BROKER_TRACE(inbound->bus->broker, .history = HISTORY_DUPLICATE, .bus = inbound->bus,
                 .destination = route ? route->destination : NULL, .address = inbound->address,
                 .message = message, .detail = detail);
}

/* On a copy, as the message may have to be offered again. */
static bool prepare_large(Route *route, const Message *message, GError **error)
{
    g_autoptr(Message) copy = message_copy(message);
    g_autoptr(GError) refusal = NULL;
    return publish_prepare(route, copy, &refusal) || refusal->code == BUS_ERROR_NOT_ALLOWED ||
           bus_fail(error, refusal->code, "%s", refusal->message);
}

bool forward_arrive(InboundRoute *inbound, Message *message, GError **error)
{
    Bus *bus = inbound->bus;
    g_autoptr(GError) refusal = NULL;
    Route *route = inbound_route_resolve(inbound, message->envelope[ENVELOPE_TOPIC], &refusal);
    const Destination *space = route != NULL && route->topic != NULL ? route->destination : NULL;
    /* Hidden until the commit, which also records that the link has delivered it. */
    Publication publication = {.together = true,
                               .overflows = inbound->overflows || space != NULL,
                               .refusable = !inbound->overflows};

    if (route != NULL && !publication.overflows && publish_room(route) == 0)
        return bus_fail(error, BUS_ERROR_FULL, "the destination is full");
    if (!budget_may_store(bus->broker->budget, message->size, error) ||
        (route != NULL && message->body != NULL && !prepare_large(route, message, error)))
        return false;
    if (is_repeat(inbound, space, message)) {
        forward_note_repeat(inbound, message);
        return true;
    }

    message_envelope_add(message, ENVELOPE_VIA, inbound->from);
    g_autofree char *hop_fault =
        route != NULL && route->destination == NULL ? check_hops(bus, message) : NULL;
    if (route != NULL)
        BROKER_TRACE(bus->broker, .event = "hop", .bus = bus, .destination = route->destination,
                     .message = message, .detail = inbound->from);
    if (hop_fault != NULL) {
        dead_letter_message(bus, message, inbound->address, NULL, REASON_ROUTE_TOO_LONG, hop_fault);
        return true;
    }
    if (route != NULL && publish(route, message, &publication, &refusal)) {
        if (space != NULL && space->mappings > 1)
            publication_filter_add(bus->broker->publication_filter, space, message);
        if (inbound->overflows && publication.overflowed != 0 && !has_full_overflow(inbound))
            inbound->overflowed = publication.overflowed;
        return true;
    }
    if (refusal->code == BUS_ERROR_FULL)
        return bus_fail(error, BUS_ERROR_FULL, "%s", refusal->message);
    dead_letter_message(bus, message, inbound->address, NULL,
                        reason_for(bus, inbound->address, refusal), refusal->message);
    return true;
}

void forward_malformed(InboundRoute *route, const Message *wrapped, const GError *error)
{
    g_autofree char *text =
        g_strconcat("the body holds a message that could not be read: ", error->message, NULL);
    dead_letter_message(route->bus, wrapped, route->address, NULL, REASON_GENERAL, text);
}

uint32_t forward_overflow_room(InboundRoute *inbound, Waiter *waiter)
{
    if (!has_full_overflow(inbound))
        return UINT32_MAX;
    queue_await_room(overflowed_queue(inbound)->overflow, waiter);
    return 0;
}

uint32_t forward_room(InboundRoute *inbound, Waiter *waiter)
{
    const Queue *full = overflowed_queue(inbound);
    if (full != NULL && overflow_depth(full) > 0) {
        queue_await_room(full->overflow, waiter);
        return 0;
    }
    inbound->overflowed = 0;

    Route *route = resolve_as_before(inbound);
    uint32_t room = route ? publish_room(route) : UINT32_MAX;
    if (room != UINT32_MAX)
        publish_await_room(route, waiter);
    return room;
}

void forward_set_stopped(ForeignBus *foreign, bool stopped)
{
    Broker *broker = foreign->bus->broker;
    g_autofree char *key = bus_record_key(foreign->bus, foreign->name);
    foreign->stopped = stopped;
    engines_update(foreign);
    broker_put_record(broker, RECORD_STOPPED_LINK, key, stopped ? json_true() : NULL);
    forwarders_stop(broker);
    broker_topology_changed(broker);
    forwarders_start(broker);
    broker->next_sweep = broker->monotonic; /* Which starts and stops mappings in this process. */
}
