#include "busmodel/foreign/local_forwarder.h"
#include "busmodel/bus/state.h"
#include "busmodel/foreign/adapt.h"
#include "busmodel/foreign/engines.h"
#include "busmodel/foreign/forward.h"
#include "busmodel/foreign/reroute.h"
#include "busmodel/queue/transfer.h"

typedef struct LocalForwarder {
    Transfer transfer;
    TransmissionQueue *xmitq;
    InboundRoute route; /* On the linked bus, or on its own bus again. */
    uint64_t moved_at_sweep;
    GList node;
} LocalForwarder;

static Broker *broker_of(const LocalForwarder *forwarder)
{
    return forwarder->xmitq->first_hop->bus->broker;
}

static bool pass_to_linked_bus(void *context, Message *copy, GError **error)
{
    LocalForwarder *forwarder = context;
    if (!forward_arrive(&forwarder->route, copy, error))
        return false;
    xmitq_note_progress(forwarder->xmitq);
    return true;
}

static bool route_again(void *context, Message *copy, GError **error)
{
    LocalForwarder *forwarder = context;
    TransmissionQueue *xmitq = forwarder->xmitq;
    Route *route = inbound_route_resolve(&forwarder->route, copy->envelope[ENVELOPE_TOPIC], error);

    if (xmitq->holds_delayed) {
        copy->deliver_at = 0; /* It is due, even if the clock is set back now. */
    } else if (xmitq->doubt != DOUBT_NONE && xmitq->first_hop->cluster == NULL) {
        g_autofree char *id =
            adapt_stable_id(broker_of(forwarder), forwarder->transfer.entry, copy);
        reroute_stamp(xmitq, forwarder->transfer.entry, id, copy);
    }
    if (route == NULL ||
        !publish(route, copy, &(Publication){.together = true, .rerouted = true}, error))
        return false;
    xmitq_note_progress(xmitq);
    return true;
}

static bool await_room(void *context, Waiter *waiter)
{
    bool full = forward_room(&((LocalForwarder *)context)->route, waiter) == 0;
    if (!full)
        waiter_cancel(waiter);
    return waiter_is_waiting(waiter);
}

static bool share_out(void *context, Message *copy, GError **error)
{
    TransmissionQueue *xmitq = ((LocalForwarder *)context)->xmitq;
    if (!engines_share_out(xmitq, copy, error))
        return false;
    xmitq_note_progress(xmitq);
    return true;
}

/* An engine's progress wakes the waiters of the cluster's queue. */
static bool await_engine(void *context, Waiter *waiter)
{
    queue_await_room(((LocalForwarder *)context)->xmitq->queue, waiter);
    return true;
}

static void forwarder_free(void *context)
{
    LocalForwarder *forwarder = context;
    transfer_stop(&forwarder->transfer);
    list_leave(&broker_of(forwarder)->forwarders, &forwarder->node);
    inbound_route_clear(&forwarder->route);
    forwarder->xmitq->forwarder = NULL;
    g_free(forwarder);
}

void forwarder_start(TransmissionQueue *xmitq)
{
    const ForeignBus *first_hop = xmitq->first_hop;
    bool stays_on_bus = xmitq->holds_delayed || reroute_is_due(xmitq);
    bool shares = !stays_on_bus && first_hop->engines->len > 0 && first_hop->next_hop == NULL;
    if (xmitq->forwarder != NULL || xmitq->transmitter != NULL ||
        (!stays_on_bus && !shares && (first_hop->in_process == NULL || first_hop->stopped)))
        return;

    LocalForwarder *forwarder = xmitq->forwarder = g_new(LocalForwarder, 1);
    *forwarder = (LocalForwarder){.transfer = {.label = "the link in this process",
                                               .step = shares         ? share_out
                                                       : stays_on_bus ? route_again
                                                                      : pass_to_linked_bus,
                                               .await_room = shares ? await_engine : await_room,
                                               .evicted = forwarder_free,
                                               .context = forwarder},
                                  .xmitq = xmitq,
                                  .moved_at_sweep = UINT64_MAX};
    inbound_route_init(&forwarder->route,
                       stays_on_bus || shares ? first_hop->bus : first_hop->in_process, NULL,
                       first_hop->bus->name, xmitq->address);
    forwarder->route.reroutes = stays_on_bus && !xmitq->holds_delayed;
    list_join(&broker_of(forwarder)->forwarders, &forwarder->node, forwarder);
    transfer_start(&forwarder->transfer, xmitq->queue, NULL);
}

const char *forwarder_problem(const TransmissionQueue *xmitq)
{
    if (xmitq->forwarder == NULL)
        return NULL;
    if (xmitq->forwarder->transfer.step == share_out && !xmitq_is_stalled(xmitq))
        return NULL;
    if (xmitq->forwarder->transfer.blocked != NULL)
        return xmitq->forwarder->transfer.blocked;
    return xmitq_is_stalled(xmitq) ? "its next message is held by a transaction, or cannot be read"
                                   : NULL;
}

static void start_those_of(const ForeignBus *foreign)
{
    g_autoptr(GPtrArray) xmitqs = engines_xmitqs(foreign);
    for (guint i = 0; i < xmitqs->len; i++)
        forwarder_start(xmitqs->pdata[i]);
}

void forwarders_start(Broker *broker)
{
    EACH_VALUE (Bus, bus, broker->buses)
        EACH_VALUE (ForeignBus, foreign, bus->foreign_buses)
            start_those_of(foreign);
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
        if (forwarder->transfer.step == share_out)
            queue_wake_room_waiters(forwarder->xmitq->queue); /* An engine may have connected. */
        if (queue_depth(queue) == 0 &&
            (forwarder->moved_at_sweep == queue->dequeued || reroute_is_due(forwarder->xmitq)))
            xmitq_delete(forwarder->xmitq);
        else
            forwarder->moved_at_sweep = queue->dequeued;
    }
    EACH_VALUE (Bus, bus, broker->buses)
        EACH_VALUE (ForeignBus, foreign, bus->foreign_buses) {
            engines_sweep(foreign);
            if (reroute_release(foreign))
                broker_topology_changed(broker);
            if (foreign->next_hop != NULL)
                start_those_of(foreign);
        }
}
