/* Empties a transmission queue without a socket: into another bus of this process, or onto the new
 * first hop of a foreign bus that has become indirect. Each move is whole within one batch. */
#include "busmodel/broker/internal.h"
#include "busmodel/message/message_edit.h"

typedef struct LocalForwarder {
    Consumer consumer;
    TransmissionQueue *xmitq;
    RouteCache cache;
    uint64_t moved_at_sweep;
    GList node, blocked_node;
} LocalForwarder;

static Broker *broker_of(const LocalForwarder *forwarder)
{
    return forwarder->xmitq->first_hop->bus->broker;
}

static Bus *bus_ahead(const LocalForwarder *forwarder)
{
    const ForeignBus *first_hop = forwarder->xmitq->first_hop;
    return first_hop->in_process ? first_hop->in_process : first_hop->bus;
}

static bool reroute(LocalForwarder *forwarder, Message *message)
{
    RouteRequest route_request = {.role = ROLE_SEND,
                                  .address = forwarder->xmitq->address,
                                  .topic = message->envelope[ENVELOPE_TOPIC]};
    Route *route =
        route_cached(&forwarder->cache, bus_ahead(forwarder), NULL, &route_request, NULL, NULL);
    return route != NULL && publish(route, message, &(Publication){0}, NULL);
}

static void forwarder_deliver(Consumer *consumer, Entry *entry, Message *message)
{
    LocalForwarder *forwarder = OWNER_OF(consumer, LocalForwarder, consumer);
    const ForeignBus *first_hop = forwarder->xmitq->first_hop;
    Broker *broker = broker_of(forwarder);
    g_autoptr(Message) copy = message_copy(message);
    bool moved = first_hop->in_process
                     ? forward_arrive(first_hop->in_process, NULL, first_hop->bus->name,
                                      forwarder->xmitq->address, &forwarder->cache, copy)
                     : reroute(forwarder, copy);
    consumer_settle(consumer, entry, moved ? OUTCOME_ACCEPTED : OUTCOME_RELEASED, NULL);
    if (!moved || broker->batch->bytes > (size_t)broker->limits.buffer_memory / 4)
        consumer_set_ready(consumer, false);
    /* A refusal that no count predicts, as by a full subscription, waits for the sweep. */
    if (!consumer->ready &&
        (moved || forward_room(bus_ahead(forwarder), NULL, forwarder->xmitq->address,
                               &forwarder->cache) == 0))
        list_join(&broker->blocked_forwarders, &forwarder->blocked_node, forwarder);
}

static void forwarder_free(LocalForwarder *forwarder)
{
    consumer_detach(&forwarder->consumer);
    list_leave(&broker_of(forwarder)->forwarders, &forwarder->node);
    list_leave(&broker_of(forwarder)->blocked_forwarders, &forwarder->blocked_node);
    route_cache_clear(&forwarder->cache);
    forwarder->xmitq->forwarder = NULL;
    g_free(forwarder);
}

static void forwarder_evict(Consumer *consumer, const GError *reason)
{
    forwarder_free(OWNER_OF(consumer, LocalForwarder, consumer));
}

void forwarder_start(TransmissionQueue *xmitq)
{
    static const ConsumerCalls CALLS = {.deliver = forwarder_deliver, .evict = forwarder_evict};
    const ForeignBus *first_hop = xmitq->first_hop;
    if (xmitq->forwarder != NULL || first_hop->stopped ||
        (first_hop->in_process == NULL &&
         definition_text(first_hop->definition, "next_hop") == NULL))
        return;
    LocalForwarder *forwarder = xmitq->forwarder = g_new(LocalForwarder, 1);
    *forwarder = (LocalForwarder){.consumer = {.calls = &CALLS,
                                               .label = "the link in this process",
                                               .overrides = POLICY_UNSET},
                                  .xmitq = xmitq,
                                  .moved_at_sweep = UINT64_MAX};
    list_join(&broker_of(forwarder)->forwarders, &forwarder->node, forwarder);
    consumer_attach(&forwarder->consumer, xmitq->queue, NULL, NULL);
    consumer_set_ready(&forwarder->consumer, true);
}

void forwarders_start(Broker *broker)
{
    EACH_VALUE (Bus, bus, broker->buses)
        EACH_VALUE (ForeignBus, foreign, bus->foreign_buses)
            EACH_VALUE (TransmissionQueue, xmitq, foreign->xmitqs)
                forwarder_start(xmitq);
}

void forwarders_stop(Broker *broker)
{
    while (broker->forwarders.head != NULL)
        forwarder_free(broker->forwarders.head->data);
}

void forwarders_retry(Broker *broker)
{
    if (broker->batch->bytes > (size_t)broker->limits.buffer_memory / 4)
        return;
    for (GList *node = broker->blocked_forwarders.head, *next; node != NULL; node = next) {
        LocalForwarder *forwarder = node->data;
        next = node->next;
        if (forward_room(bus_ahead(forwarder), NULL, forwarder->xmitq->address, &forwarder->cache) >
            0) {
            list_leave(&broker->blocked_forwarders, node);
            consumer_set_ready(&forwarder->consumer, true);
        }
    }
}

void forwarders_sweep(Broker *broker)
{
    for (GList *node = broker->forwarders.head, *next; node != NULL; node = next) {
        LocalForwarder *forwarder = node->data;
        const Queue *queue = forwarder->xmitq->queue;
        next = node->next;
        if (queue_depth(queue) == 0 && forwarder->moved_at_sweep == queue->dequeued) {
            xmitq_delete(forwarder->xmitq);
            continue;
        }
        forwarder->moved_at_sweep = queue->dequeued;
        if (forwarder->blocked_node.data == NULL)
            consumer_set_ready(&forwarder->consumer, true);
    }
}
