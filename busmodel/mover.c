/* Empties a lane without a socket: into another bus of this process, or onto the new first hop of
 * a foreign bus that has become indirect. Each move is whole within one batch. */
#include "busmodel/internal.h"
#include "busmodel/message_edit.h"

typedef struct Mover {
    Consumer consumer;
    Lane *lane;
    RouteCache cache;
    uint64_t moved_at_sweep;
    GList link, blocked_link;
} Mover;

static Broker *broker_of(const Mover *mover)
{
    return mover->lane->first_hop->bus->broker;
}

static Bus *bus_ahead(const Mover *mover)
{
    const ForeignBus *first_hop = mover->lane->first_hop;
    return first_hop->in_process ? first_hop->in_process : first_hop->bus;
}

static bool reroute(Mover *mover, Message *message)
{
    Clues clues = {
        .role = ROLE_SEND, .address = mover->lane->address, .topic = message->notes[NOTE_TOPIC]};
    Route *route = route_cached(&mover->cache, bus_ahead(mover), NULL, &clues, NULL, NULL);
    return route != NULL && publish(route, message, &(Publication){0}, NULL);
}

static void mover_deliver(Consumer *consumer, Entry *entry, Message *message)
{
    Mover *mover = OWNER_OF(consumer, Mover, consumer);
    const ForeignBus *first_hop = mover->lane->first_hop;
    Broker *broker = broker_of(mover);
    g_autoptr(Message) copy = message_copy(message);
    bool moved = first_hop->in_process
                     ? forward_arrive(first_hop->in_process, NULL, first_hop->bus->name,
                                      mover->lane->address, &mover->cache, copy)
                     : reroute(mover, copy);
    consumer_settle(consumer, entry, moved ? OUTCOME_ACCEPTED : OUTCOME_RELEASED, NULL);
    if (!moved || broker->batch->bytes > (size_t)broker->limits.buffer_memory / 4)
        consumer_set_ready(consumer, false);
    /* A refusal that no count predicts, as by a full subscription, waits for the sweep. */
    if (!consumer->ready &&
        (moved || forward_room(bus_ahead(mover), NULL, mover->lane->address, &mover->cache) == 0))
        list_join(&broker->blocked_movers, &mover->blocked_link, mover);
}

static void mover_free(Mover *mover)
{
    consumer_detach(&mover->consumer);
    list_leave(&broker_of(mover)->movers, &mover->link);
    list_leave(&broker_of(mover)->blocked_movers, &mover->blocked_link);
    route_cache_clear(&mover->cache);
    mover->lane->mover = NULL;
    g_free(mover);
}

static void mover_evict(Consumer *consumer, const GError *reason)
{
    mover_free(OWNER_OF(consumer, Mover, consumer));
}

void mover_start(Lane *lane)
{
    static const ConsumerCalls CALLS = {.deliver = mover_deliver, .evict = mover_evict};
    const ForeignBus *first_hop = lane->first_hop;
    if (lane->mover != NULL || first_hop->stopped ||
        (first_hop->in_process == NULL &&
         definition_text(first_hop->definition, "next_hop") == NULL))
        return;
    Mover *mover = lane->mover = g_new(Mover, 1);
    *mover = (Mover){.consumer = {.calls = &CALLS,
                                  .label = "the link in this process",
                                  .overrides = POLICY_UNSET},
                     .lane = lane,
                     .moved_at_sweep = UINT64_MAX};
    list_join(&broker_of(mover)->movers, &mover->link, mover);
    consumer_attach(&mover->consumer, lane->queue, NULL, NULL);
    consumer_set_ready(&mover->consumer, true);
}

void movers_start(Broker *broker)
{
    EACH_VALUE (Bus, bus, broker->buses)
        EACH_VALUE (ForeignBus, foreign, bus->foreign_buses)
            EACH_VALUE (Lane, lane, foreign->lanes)
                mover_start(lane);
}

void movers_stop(Broker *broker)
{
    while (broker->movers.head != NULL)
        mover_free(broker->movers.head->data);
}

void movers_retry(Broker *broker)
{
    if (broker->batch->bytes > (size_t)broker->limits.buffer_memory / 4)
        return;
    for (GList *link = broker->blocked_movers.head, *next; link != NULL; link = next) {
        Mover *mover = link->data;
        next = link->next;
        if (forward_room(bus_ahead(mover), NULL, mover->lane->address, &mover->cache) > 0) {
            list_leave(&broker->blocked_movers, link);
            consumer_set_ready(&mover->consumer, true);
        }
    }
}

void movers_sweep(Broker *broker)
{
    for (GList *link = broker->movers.head, *next; link != NULL; link = next) {
        Mover *mover = link->data;
        const Queue *queue = mover->lane->queue;
        next = link->next;
        if (queue_depth(queue) == 0 && mover->moved_at_sweep == queue->dequeued) {
            lane_delete(mover->lane);
            continue;
        }
        mover->moved_at_sweep = queue->dequeued;
        if (mover->blocked_link.data == NULL)
            consumer_set_ready(&mover->consumer, true);
    }
}
