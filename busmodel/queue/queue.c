#include "busmodel/queue/queue.h"
#include "busmodel/bus/state.h"
#include "busmodel/queue/budget.h"
#include "busmodel/queue/consumer.h"
#include "busmodel/queue/dispatch.h"
#include "busmodel/queue/segment_builder.h"
#include "busmodel/queue/timers.h"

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

void queue_delete(Queue *queue, const char *reason)
{
    Broker *broker = queue->bus->broker;
    queue_evict_consumers(queue, BUS_ERROR_NOT_FOUND, reason);
    if (queue->stored > 0)
        g_array_append_val(broker_batch(broker)->dropped_queues, queue->id);
    prioq_clear(&queue->entries);
    list_leave(&broker->busy, &queue->busy_node);
    timers_forget(queue);
    waiter_cancel(&queue->commit);
    g_hash_table_remove(broker->queues, &queue->id);
    g_clear_pointer(&queue->hidden, g_hash_table_unref);
    g_free(queue->tails);
    g_free(queue->label);
    g_free(queue);
}

void queue_set_policy(Queue *queue, Policy policy)
{
    policy_inherit(&policy, policy_defaults());
    queue->policy = policy;
    for (GList *node = queue->consumers.head; node != NULL; node = node->next)
        consumer_refresh(node->data);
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
        if (first != NULL)
            age = MAX(age, MAX(queue->bus->broker->now / 1000 - first->arrived, 0));
    }
    return age;
}

Entry *queue_append(Queue *queue, Entry *entry, int64_t deliver_at)
{
    queue_tail(queue, entry->priority)->last_id = entry->id;
    queue->stored += entry->stored;
    if (entry->expires != 0)
        timers_add_expiry(queue, entry->expires);
    if (entry->state == ENTRY_DELAYED)
        timers_add_delay(queue, entry, deliver_at);
    return prioq_append(&queue->entries, entry);
}

/* What need not survive a restart is stored all the same once memory is short. */
static bool must_store(Queue *const *queues, size_t count, const Message *message)
{
    const Broker *broker = queues[0]->bus->broker;
    for (size_t i = 0; message->durable && i < count; i++)
        if (queues[i]->durable)
            return true;
    return budget_must_spill(broker->budget);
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
        .expires = message->expires
                       ? (uint32_t)MIN((message->expires - 1) / 1000 + 1, (int64_t)UINT32_MAX)
                       : 0,
        .correlation = message->properties[PROPERTY_CORRELATION_ID]
                           ? selector_key_of(message, "JMSCorrelationID")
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
        queue_append(queue, &entry, message->deliver_at);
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

void queue_remove(Queue *queue, Entry *entry)
{
    if (entry->stored) {
        EntryChange removal = {entry->id, queue->id, entry->failures};
        g_array_append_val(broker_batch(queue->bus->broker)->removals, removal);
        queue->stored--;
    }
    queue->taken -= entry->state == ENTRY_TAKEN;
    prioq_remove(&queue->entries, entry);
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
