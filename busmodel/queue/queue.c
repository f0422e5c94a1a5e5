#include "busmodel/queue/queue.h"
#include "busmodel/bus/annotations.h"
#include "busmodel/bus/state.h"
#include "busmodel/paging/budget.h"
#include "busmodel/queue/consumer.h"
#include "busmodel/queue/discard.h"
#include "busmodel/queue/dispatch.h"
#include "busmodel/queue/outcome.h"
#include "busmodel/queue/outstanding.h"
#include "busmodel/queue/poison.h"
#include "busmodel/queue/segment_builder.h"
#include "busmodel/queue/timers.h"

enum { STORED_REDELIVERED = 1 << 16 }; /* Beside the failures, in an EntryChange. */

static void queue_committed(Waiter *waiter)
{
    dispatch_wake(OWNER_OF(waiter, Queue, commit));
}

Queue *queue_new(Bus *bus, uint64_t id, char *label, bool durable)
{
    Queue *queue = g_new(Queue, 1);
    *queue = (Queue){.id = id ? id : broker_take_id(bus->broker),
                     .bus = bus,
                     .label = label,
                     .durable = durable,
                     .policy = *policy_defaults(),
                     .commit.wake = queue_committed};
    g_hash_table_insert(bus->broker->queues, &queue->id, queue);
    bus->broker->budget->queues++;
    return queue;
}

void queue_evict_consumers(Queue *queue, BusError code, const char *reason)
{
    g_autoptr(GError) error = NULL;
    if (queue->consumers.head != NULL)
        bus_fail(&error, code, "%s", reason);
    while (queue->consumers.head != NULL) {
        Consumer *consumer = queue->consumers.head->data;
        consumer->calls->evict(consumer, error);
    }
}

void queue_await_room(Queue *queue, Waiter *waiter)
{
    waiter_join(waiter, &queue->room_waiters);
}

void queue_wake_room_waiters(Queue *queue)
{
    waiters_wake(&queue->room_waiters);
}

static bool entry_exists(const Broker *broker, uint64_t queue_id, uint64_t entry)
{
    const Queue *queue = broker_queue(broker, queue_id);
    return queue != NULL && queue_find(queue, entry) != NULL;
}

void queues_prune_annotations(Broker *broker)
{
    annotations_prune(broker, entry_exists);
}

void queue_delete(Queue *queue, const char *reason)
{
    Broker *broker = queue->bus->broker;
    if (queue->overflow != NULL)
        queue_delete(queue->overflow, reason);
    if (queue->move != NULL && queue->move->held != NULL)
        queue_delete(g_steal_pointer(&queue->move->held), reason);
    queue_wake_room_waiters(queue);
    queue_evict_consumers(queue, BUS_ERROR_NOT_FOUND, reason);
    if (queue_depth(queue) > 0)
        BROKER_TRACE(broker, .history = HISTORY_REMOVED, .queue = queue, .detail = reason);
    outstanding_end(queue);
    poison_search_end(queue);
    bool annotated = broker->has_annotations && queue_depth(queue) > 0;
    discard_entries(queue);
    list_leave(&broker->untidy, &queue->untidy_node);
    list_leave(&broker->busy, &queue->busy_node);
    timers_forget(queue);
    waiter_cancel(&queue->commit);
    queue->bus->retired_enqueued += queue->enqueued;
    queue->bus->retired_dequeued += queue->dequeued;
    g_hash_table_remove(broker->queues, &queue->id);
    broker->budget->queues--;
    if (annotated)
        queues_prune_annotations(broker);
    if (queue->retrying > 0)
        queues_prune_retries(broker);
    g_clear_pointer(&queue->hidden, g_hash_table_unref);
    g_free(queue->tails);
    g_free(queue->label);
    g_free(queue);
}

void queue_set_policy(Queue *queue, Policy policy)
{
    policy_inherit(&policy, policy_defaults());
    queue->policy = policy;
    consumers_apply_policy(queue);
}

QueueTail *queue_tail(Queue *queue, int priority)
{
    if (queue->tails == NULL)
        queue->tails = g_new0(QueueTail, PRIORITY_LEVELS);
    return &queue->tails[priority];
}

int64_t queue_oldest_age(const Queue *queue)
{
    int64_t age = -1;
    for (int priority = 0; priority < PRIORITY_LEVELS; priority++) {
        const Entry *first = prioq_seek(&queue->entries, priority, 0, (PrioqFilter){0});
        while (first != NULL && queue_hides(queue, first))
            first = prioq_seek(&queue->entries, priority, first->id + 1, (PrioqFilter){0});
        if (first != NULL)
            age = MAX(age, MAX(queue->bus->broker->now / 1000 - first->arrived, 0));
    }
    return age;
}

Entry *queue_append(Queue *queue, Entry *entry, uint32_t expires, int64_t deliver_at)
{
    queue_tail(queue, entry->priority)->last_id = entry->id;
    queue->stored += entry->stored;
    if (expires != 0)
        timers_add_expiry(queue, expires);
    if (entry->state == ENTRY_DELAYED)
        timers_add_delay(queue, entry, deliver_at);
    return prioq_append(&queue->entries, entry, expires);
}

bool queue_check_room(const Queue *queue, const Policy *policy, size_t size, GError **error)
{
    uint64_t bytes = queue->entries.bytes + queue->reserved_bytes + size;
    if (policy->max_depth >= 0 &&
        queue_depth(queue) + queue->reserved >= (uint64_t)policy->max_depth)
        return bus_fail(error, BUS_ERROR_FULL, "%s is full: its max_depth is %" G_GINT64_FORMAT,
                        queue->label, policy->max_depth);
    if (policy->max_size >= 0 && size > (size_t)policy->max_size)
        return bus_fail(error, BUS_ERROR_LIMIT,
                        "the message has %zu bytes, and the max_size of %s is %" G_GINT64_FORMAT,
                        size, queue->label, policy->max_size);
    if (policy->max_size >= 0 && bytes > (uint64_t)policy->max_size)
        return bus_fail(error, BUS_ERROR_FULL,
                        "%s is full: its max_size is %" G_GINT64_FORMAT " bytes", queue->label,
                        policy->max_size);
    if (!queue->durable && queue->destination != NULL &&
        budget_is_hoarding(queue->bus->broker->budget, queue->entries.bytes, queue_depth(queue)))
        return bus_fail(error, BUS_ERROR_FULL,
                        "%s is full: it is temporary, and holds its share of disk or memory",
                        queue->label);
    return true;
}

static bool is_spared(const Queue *queue)
{
    return budget_spares(queue->bus->broker->budget,
                         queue->entries.bytes + queue_depth(queue) * sizeof(Message));
}

bool queue_may_cache(const Queue *queue)
{
    return budget_may_cache(queue->bus->broker->budget) || is_spared(queue);
}

/* What need not survive a restart is stored all the same once memory is short. */
static bool must_store(Queue *const *queues, size_t count, const Message *message)
{
    const Broker *broker = queues[0]->bus->broker;
    for (size_t i = 0; message->durable && i < count; i++)
        if (queues[i]->durable)
            return true;
    if (!budget_must_spill(broker->budget))
        return false;
    for (size_t i = 0; i < count; i++)
        if (!is_spared(queues[i]))
            return true;
    return false;
}

bool queue_add(Queue *const *queues, size_t count, Message *message, bool together)
{
    if (count == 0)
        return false;
    Broker *broker = queues[0]->bus->broker;
    Segment *segment =
        must_store(queues, count, message) ? segment_add_message(queues, count, message) : NULL;
    Entry entry = {
        .arrived = (uint32_t)(broker->now / 1000),
        .size = (uint32_t)message_size(message),
        .correlation = message->properties[PROPERTY_CORRELATION_ID]
                           ? selector_key_of(message, "JMSCorrelationID") & CORRELATION_MASK
                           : 0,
        .priority = message_level(message),
        .stored = segment != NULL,
        .awaits_commit = segment != NULL || together,
    };

    for (size_t i = 0; i < count; i++) {
        Queue *queue = queues[i];
        /* A delay runs at the foreign end, so that a transmission queue keeps its order. */
        entry.state =
            message->deliver_at > broker->now && !queue->leaves_bus ? ENTRY_DELAYED : ENTRY_READY;
        entry.id = segment ? segment_add_ref(queue, segment, &entry, message)
                           : segment_memory_id(queue, entry.priority);
        entry.message = message_ref(message);
        queue_append(queue, &entry, expiry_second(message), message->deliver_at);
        if (message->durable)
            BROKER_TRACE(broker, .history = HISTORY_ACCEPTED, .queue = queue, .message = message,
                         .entry = entry.id,
                         .detail = broker->additions ? "in a prepared transaction" : NULL);
        if (G_UNLIKELY(broker->additions != NULL))
            g_array_append_val(broker->additions,
                               ((EntryRef){queue->id, entry.id, entry.priority}));
        else
            queue->enqueued++;
        queue->fresh |= 1U << entry.priority;
        if (entry.awaits_commit)
            commit_after_each(broker->commits, &queue->commit);
        else
            dispatch_wake(queue);
    }
    return entry.awaits_commit;
}

static EntryChange change_of(const Queue *queue, const Entry *entry)
{
    return (EntryChange){entry->id, queue->id,
                         entry->failures | (entry->redelivered ? STORED_REDELIVERED : 0)};
}

void queue_put_deliveries(const Queue *queue, const Entry *entry)
{
    EntryChange change = change_of(queue, entry);
    if (entry->stored)
        g_array_append_val(broker_batch(queue->bus->broker)->failures, change);
}

void entry_restore_deliveries(Entry *entry, uint32_t stored)
{
    entry->failures = (uint16_t)stored;
    entry->redelivered = (stored & STORED_REDELIVERED) != 0;
}

void queue_mark_redelivered(const Queue *queue, Entry *entry)
{
    if (entry_delivery_count(entry) == 0) {
        entry->redelivered = true;
        queue_put_deliveries(queue, entry);
    }
}

void queue_remove(Queue *queue, Entry *entry)
{
    BROKER_TRACE(queue->bus->broker, .history = HISTORY_REMOVED, .queue = queue,
                 .message = entry->message, .entry = entry->id);
    if (entry->stored) {
        discard_stored(queue->bus->broker, change_of(queue, entry));
        queue->stored--;
        if (queue->outstanding != NULL)
            outstanding_removed(queue, entry);
    }
    if (queue->search != NULL)
        poison_forget(queue, entry);
    if (entry->retrying)
        dispatch_end_retry_delay(queue, entry);
    queue->taken -= entry->state == ENTRY_TAKEN;
    annotations_forget(queue->bus->broker, queue->id, entry->id);
    prioq_remove(&queue->entries, entry);
    if (queue->room_waiters.head != NULL)
        queue_wake_room_waiters(queue);
    if (prioq_is_sparse(&queue->entries))
        queue_tidy_soon(queue);
}

void queue_tidy_soon(Queue *queue)
{
    list_join(&queue->bus->broker->untidy, &queue->untidy_node, queue);
}

void queues_sweep(Broker *broker)
{
    for (GList *node = broker->untidy.head, *next; node != NULL; node = next) {
        Queue *queue = node->data;
        next = node->next;
        if (prioq_is_sparse(&queue->entries))
            prioq_compact(&queue->entries);
        if (queue->outstanding == NULL || outstanding_sweep(queue))
            list_leave(&broker->untidy, node);
    }
}

Entry *queue_next(const Queue *queue, QueueCursor *cursor)
{
    for (; cursor->levels_done < PRIORITY_LEVELS; cursor->levels_done++, cursor->id = 0) {
        int priority = PRIORITY_LEVELS - 1 - cursor->levels_done;
        for (Entry *entry; (entry = prioq_seek(&queue->entries, priority, cursor->id,
                                               (PrioqFilter){0})) != NULL;) {
            cursor->id = entry->id + 1;
            if (!queue_hides(queue, entry))
                return entry;
        }
    }
    return NULL;
}

Entry *queue_find_at(const Queue *queue, int priority, uint64_t id)
{
    Entry *entry = prioq_seek(&queue->entries, priority, id, (PrioqFilter){0});
    return entry != NULL && entry->id == id ? entry : NULL;
}

Entry *broker_entry(const Broker *broker, EntryRef ref, Queue **queue)
{
    *queue = broker_queue(broker, ref.queue);
    return *queue ? queue_find_at(*queue, ref.priority, ref.entry) : NULL;
}

Entry *queue_find(const Queue *queue, uint64_t id)
{
    Entry *entry = NULL;
    for (int priority = 0; entry == NULL && priority < PRIORITY_LEVELS; priority++)
        entry = queue_find_at(queue, priority, id);
    return entry;
}

void queue_put_record(const Queue *queue, const char *kind, json_t *value)
{
    char key[24];
    g_snprintf(key, sizeof key, "%" G_GUINT64_FORMAT, queue->id);
    batch_put_record(broker_batch(queue->bus->broker), kind, key, value);
    json_decref(value);
}
