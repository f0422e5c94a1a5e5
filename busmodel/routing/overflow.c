#include "busmodel/routing/overflow.h"
#include "busmodel/bus/state.h"
#include "busmodel/paging/budget.h"
#include "busmodel/queue/transfer.h"

/* Empties one overflow, for as long as that exists. */
typedef struct {
    Transfer transfer;
    Queue *target;
    bool target_is_full; /* And not the disk, say. */
} Drain;

static bool move_on(void *context, Message *copy, GError **error)
{
    Drain *drain = context;
    Queue *target = drain->target;

    drain->target_is_full = !queue_check_room(target, &target->policy, message_size(copy), error);
    if (!drain->target_is_full)
        queue_add(&target, 1, copy, true);
    return !drain->target_is_full;
}

static bool await_room(void *context, Waiter *waiter)
{
    Drain *drain = context;
    if (drain->target_is_full)
        queue_await_room(drain->target, waiter);
    drain->target_is_full = false;
    return waiter_is_waiting(waiter);
}

static void on_deleted(void *context)
{
    g_autofree Drain *drain = context;
    if (drain->target->durable)
        queue_put_record(drain->target->overflow, RECORD_OVERFLOW, NULL);
}

static void start(Queue *target)
{
    Drain *drain = g_new(Drain, 1);
    *drain = (Drain){.transfer = {.label = target->label,
                                  .step = move_on,
                                  .await_room = await_room,
                                  .evicted = on_deleted,
                                  .context = drain},
                     .target = target};
    transfer_start(&drain->transfer, target->overflow, NULL);
}

void overflow_follow_policy(const Queue *target)
{
    if (target->overflow == NULL)
        return;
    target->overflow->policy.exception_destination = target->policy.exception_destination;
    target->overflow->policy.expiry_destination = target->policy.expiry_destination;
}

static void overflow_new(Queue *target, uint64_t id)
{
    Queue *queue = queue_new(target->bus, id, g_strconcat("the overflow of ", target->label, NULL),
                             target->durable);
    queue->destination = target->destination;
    queue->subscription = target->subscription;
    queue->is_overflow = true;
    target->overflow = queue;
    overflow_follow_policy(target);
}

Queue *overflow_choose(Queue *queue, bool full)
{
    if (!full && overflow_depth(queue) == 0)
        return queue;
    if (queue->overflow == NULL) {
        overflow_new(queue, 0);
        if (queue->durable)
            queue_put_record(
                queue->overflow, RECORD_OVERFLOW,
                json_pack("[II]", (json_int_t)queue->overflow->id, (json_int_t)queue->id));
        start(queue);
    }
    return queue->overflow;
}

bool overflow_is_full(const Queue *queue)
{
    return queue->overflow != NULL && (queue->durable || queue->subscription == NULL) &&
           budget_is_hoarding(queue->bus->broker->budget, queue->overflow->entries.bytes,
                              queue_depth(queue->overflow));
}

bool overflow_restore(Broker *broker, json_t *record)
{
    json_int_t id, target_id;
    if (json_unpack(record, "[II]", &id, &target_id) != 0)
        return false;
    Queue *target = broker_queue(broker, (uint64_t)target_id);
    if (target != NULL)
        overflow_new(target, (uint64_t)id);
    return target != NULL;
}

void overflows_start(Broker *broker)
{
    EACH_VALUE (Queue, queue, broker->queues)
        if (queue->overflow != NULL)
            start(queue);
}
