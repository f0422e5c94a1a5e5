#include "busmodel/broker/internal.h"
#include "busmodel/routing/dead_letter.h"

static char *xmitq_address(const char *target_bus, const char *target_name, bool is_topic,
                           const char *topic)
{
    if (is_topic)
        return address_format(PREFIX_TOPIC, topic ? topic : "", target_bus, target_name);
    AddressPrefix prefix =
        g_str_has_prefix(target_name, TEMPORARY_QUEUE_PREFIX)   ? PREFIX_TEMPORARY_QUEUE
        : g_str_has_prefix(target_name, TEMPORARY_TOPIC_PREFIX) ? PREFIX_TEMPORARY_TOPIC
                                                                : PREFIX_QUEUE;
    return address_format(prefix, target_name, target_bus, NULL);
}

static TransmissionQueue *xmitq_new(ForeignBus *first_hop, uint64_t id, const char *target_bus,
                                    const char *target_name, bool is_topic, const char *topic)
{
    TransmissionQueue *xmitq = g_new(TransmissionQueue, 1);
    *xmitq =
        (TransmissionQueue){.first_hop = first_hop,
                            .target_bus = g_strdup(target_bus),
                            .target_name = g_strdup(target_name),
                            .is_topic = is_topic,
                            .topic = g_strdup(topic),
                            .address = xmitq_address(target_bus, target_name, is_topic, topic)};
    xmitq->queue = queue_new(
        first_hop->bus, id, g_strdup_printf("the transmission queue for %s", xmitq->address), true);
    xmitq->queue->xmitq = xmitq;
    g_hash_table_insert(first_hop->xmitqs, xmitq->address, xmitq);
    first_hop->bus->broker->xmitq_count++;
    return xmitq;
}

TransmissionQueue *xmitq_for(Route *route, GError **error)
{
    if (route->xmitq != NULL)
        return route->xmitq;
    ForeignBus *first_hop = route->first_hop;
    Broker *broker = route->bus->broker;
    bool is_topic =
        route->topic != NULL && !g_str_has_prefix(route->target_name, TEMPORARY_TOPIC_PREFIX);
    const char *kind = definition_text(first_hop->definition, "kind");
    const char *topic =
        is_topic && kind != NULL && strcmp(kind, "busbridge") != 0 ? route->topic : NULL;
    g_autofree char *address =
        xmitq_address(route->target_bus, route->target_name, is_topic, topic);

    TransmissionQueue *xmitq = g_hash_table_lookup(first_hop->xmitqs, address);
    if (xmitq == NULL) {
        if (strlen(address) > (size_t)broker->limits.name_length) {
            bus_fail(error, BUS_ERROR_LIMIT,
                     "with its bus, the address is longer than %" G_GINT64_FORMAT
                     " bytes (limits.name_length)",
                     broker->limits.name_length);
            return NULL;
        }
        if (broker->xmitq_count >= (size_t)broker->limits.subscriptions) {
            bus_fail(error, BUS_ERROR_FULL,
                     "messages wait for %zu foreign destinations already (limits.subscriptions)",
                     broker->xmitq_count);
            return NULL;
        }
        xmitq = xmitq_new(first_hop, 0, route->target_bus, route->target_name, is_topic, topic);
        queue_put_record(xmitq->queue, RECORD_XMITQ,
                         json_pack("{sI ss ss ss ss sb ss*}", "id", (json_int_t)xmitq->queue->id,
                                   "bus", route->bus->name, "first_hop", first_hop->name, "far_bus",
                                   xmitq->target_bus, "far_name", xmitq->target_name, "is_topic",
                                   is_topic, "topic", topic));
        forwarder_start(xmitq);
        if (broker->hooks.xmitq_added != NULL)
            broker->hooks.xmitq_added(broker->hooks.context, xmitq);
    }
    xmitq->queue->policy.exception_destination = route->policy.exception_destination;
    return route->xmitq = xmitq;
}

bool xmitq_restore(Broker *broker, json_t *record)
{
    json_int_t id;
    const char *bus_name, *first_hop, *target_bus, *target_name, *topic = NULL;
    int is_topic;
    if (json_unpack(record, "{sI ss ss ss ss sb s?s}", "id", &id, "bus", &bus_name, "first_hop",
                    &first_hop, "far_bus", &target_bus, "far_name", &target_name, "is_topic",
                    &is_topic, "topic", &topic) != 0)
        return false;
    Bus *bus = broker_bus(broker, bus_name);
    ForeignBus *foreign = bus ? bus_foreign(bus, first_hop) : NULL;
    if (foreign == NULL)
        return false;
    TransmissionQueue *xmitq =
        xmitq_new(foreign, (uint64_t)id, target_bus, target_name, is_topic, topic);
    g_autoptr(Route) route = route_resolve(
        bus, NULL, &(RouteRequest){.role = ROLE_SEND, .address = xmitq->address}, NULL);
    if (route != NULL)
        xmitq->queue->policy.exception_destination = route->policy.exception_destination;
    return true;
}

void xmitq_delete(TransmissionQueue *xmitq)
{
    Broker *broker = xmitq->first_hop->bus->broker;
    g_hash_table_remove(xmitq->first_hop->xmitqs, xmitq->address);
    queue_put_record(xmitq->queue, RECORD_XMITQ, NULL);
    queue_delete(xmitq->queue, "its transmission queue was deleted");
    broker->xmitq_count--;
    broker->generation++;
    g_free(xmitq->target_bus);
    g_free(xmitq->target_name);
    g_free(xmitq->topic);
    g_free(xmitq->address);
    g_free(xmitq);
}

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
                    RouteCache *cache, Message *message)
{
    g_autoptr(GError) error = NULL;
    RouteRequest route_request = {
        .role = ROLE_SEND, .address = address, .topic = message->envelope[ENVELOPE_TOPIC]};
    Route *route = route_cached(cache, bus, who, &route_request, NULL, &error);
    if (route != NULL && publish_room(route) == 0)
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
    if (route != NULL && publish(route, message, &(Publication){.together = true}, &error))
        return true;
    if (error->code == BUS_ERROR_FULL)
        return false;
    dead_letter_message(bus, message, address, NULL, reason_for(bus, address, error),
                        error->message);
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
    if (broker->hooks.topology_changed != NULL)
        broker->hooks.topology_changed(broker->hooks.context);
    forwarders_start(broker);
}
