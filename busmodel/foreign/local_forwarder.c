#include "busmodel/foreign/local_forwarder.h"
#include "busmodel/bus/state.h"
#include "busmodel/foreign/forward.h"
#include "busmodel/queue/transfer.h"

typedef struct LocalForwarder {
    Transfer transfer;
    TransmissionQueue *xmitq;
    RouteCache cache;
    uint64_t moved_at_sweep;
    GList node;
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

static bool pass_to_linked_bus(void *context, Message *copy, GError **error)
{
    LocalForwarder *forwarder = context;
    const TransmissionQueue *xmitq = forwarder->xmitq;
    return forward_arrive(bus_ahead(forwarder), NULL, xmitq->first_hop->bus->name, xmitq->address,
                          &forwarder->cache, copy, error);
}

static bool reroute(void *context, Message *copy, GError **error)
{
    LocalForwarder *forwarder = context;
    RouteRequest request = {.role = ROLE_SEND,
                            .address = forwarder->xmitq->address,
                            .topic = copy->envelope[ENVELOPE_TOPIC]};
    Route *route =
        route_cached(&forwarder->cache, bus_ahead(forwarder), NULL, &request, NULL, error);
    return route != NULL && publish(route, copy, &(Publication){.together = true}, error);
}

static bool has_room(void *context)
{
    LocalForwarder *forwarder = context;
    return forward_room(bus_ahead(forwarder), NULL, forwarder->xmitq->address, &forwarder->cache) >
           0;
}

static void forwarder_free(void *context)
{
    LocalForwarder *forwarder = context;
    transfer_stop(&forwarder->transfer);
    list_leave(&broker_of(forwarder)->forwarders, &forwarder->node);
    route_cache_clear(&forwarder->cache);
    forwarder->xmitq->forwarder = NULL;
    g_free(forwarder);
}

void forwarder_start(TransmissionQueue *xmitq)
{
    const ForeignBus *first_hop = xmitq->first_hop;
    if (xmitq->forwarder != NULL || first_hop->stopped ||
        (first_hop->in_process == NULL && first_hop->next_hop == NULL))
        return;
    LocalForwarder *forwarder = xmitq->forwarder = g_new(LocalForwarder, 1);
    *forwarder =
        (LocalForwarder){.transfer = {.label = "the link in this process",
                                      .step = first_hop->in_process ? pass_to_linked_bus : reroute,
                                      .has_room = has_room,
                                      .evicted = forwarder_free,
                                      .context = forwarder},
                         .xmitq = xmitq,
                         .moved_at_sweep = UINT64_MAX};
    list_join(&broker_of(forwarder)->forwarders, &forwarder->node, forwarder);
    transfer_start(&forwarder->transfer, xmitq->queue, NULL);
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

void forwarders_sweep(Broker *broker)
{
    for (GList *node = broker->forwarders.head, *next; node != NULL; node = next) {
        LocalForwarder *forwarder = node->data;
        const Queue *queue = forwarder->xmitq->queue;
        next = node->next;
        if (queue_depth(queue) == 0 && forwarder->moved_at_sweep == queue->dequeued)
            xmitq_delete(forwarder->xmitq);
        else
            forwarder->moved_at_sweep = queue->dequeued;
    }
}
