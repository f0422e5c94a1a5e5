#include "busmodel/routing/transmission_queue.h"
#include "busmodel/bus/state.h"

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
    xmitq->queue->leaves_bus = true;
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

    const char *topic = is_topic && !profile_is_busbridge(first_hop->profile) ? route->topic : NULL;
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
        broker->xmitq_added(xmitq);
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
    broker->deletions++;
    g_free(xmitq->target_bus);
    g_free(xmitq->target_name);
    g_free(xmitq->topic);
    g_free(xmitq->address);
    g_free(xmitq);
}
