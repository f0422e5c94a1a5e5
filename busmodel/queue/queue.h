/* busmodel/queue/queue.h: the one queue type, behind destinations, subscriptions and transmission
 * queues: what it holds, and how that reaches the store. Handing messages out is in consumer.h. */
#pragma once
#include "busmodel/bus/bus.h"
#include "busmodel/prioq/prioq.h"

typedef struct Dispatch Dispatch;

/* The newest end of one priority level. */
typedef struct {
    uint64_t last_id;
    uint64_t shown_below; /* Entries from this id on are yet to be offered to consumers. */
    uint32_t last_size;   /* In the summary of its last segment ref. */
    uint32_t segment_index, ref_index; /* Of the last entry, in its batch, plus one; or 0. */
} QueueTail;

/* How a queue that also exists on an old bus is used just now. migration/move.h owns it. */
typedef struct {
    char *old_bus;
    Queue *held;          /* While there is one, new messages wait there. */
    bool is_hosted_there; /* Consumers are refused. */
    bool sends_there;
    bool is_pulled; /* A subscription gets the old bus's publications by its own pull. */
} QueueMove;

struct Queue {
    uint64_t id;
    Bus *bus;
    char *label;              /* For people: "queue 'Orders'". */
    Destination *destination; /* Exactly one of these three owns the queue. */
    Subscription *subscription;
    TransmissionQueue *xmitq;
    bool leaves_bus; /* A link empties it: it is a transmission queue, or a proxy subscription's. */
    bool is_held;    /* It is the `held` of its owner's queue. */
    bool is_overflow; /* It only stands behind its owner's queue. */
    bool durable;     /* It outlives the process. */
    Policy policy;    /* With the defaults filled in. */

    Prioq entries;
    uint64_t taken;                    /* Entries that consumers hold. */
    uint64_t retrying;                 /* Entries that wait out a redelivery delay. */
    uint64_t reserved, reserved_bytes; /* Room promised while a transaction is checked. */
    uint64_t stored;                   /* Entries that the store holds. */
    uint64_t enqueued, dequeued, expired, dead_lettered; /* Since start. */
    GQueue consumers;
    GQueue room_waiters;
    QueueMove *move;    /* Or NULL. */
    Queue *overflow;    /* See routing/overflow.h; made on first use, and deleted with this. */
    GHashTable *hidden; /* Prepared sends, with the state that each will have; made on first use. */

    Dispatch *dispatch;              /* While it has consumers. */
    struct PoisonSearch *search;     /* While a message is suspected of crashing its consumers. */
    struct Outstanding *outstanding; /* While stored messages may be out with clients. */
    struct WaitingLetters *waiting_letters; /* While entries wait to become dead letters. */
    QueueTail *tails;                       /* One for each level; made on first use. */
    uint16_t fresh;       /* A bit for each level with entries that are yet to be offered. */
    uint8_t pages_read;   /* Segments read back for it; wraps. */
    uint32_t next_expiry; /* No entry expires before this second; 0 if none can. */
    GList busy_node, expiring_node, untidy_node;
    Waiter commit;
};

/* `id` is 0 for a new queue. */
Queue *queue_new(Bus *bus, uint64_t id, char *label, bool durable);
/* Evicts its consumers with `reason`, and drops its messages. */
void queue_delete(Queue *queue, const char *reason);

static inline uint64_t queue_depth(const Queue *queue)
{
    return queue->entries.count;
}

/* `queue`, or the one that its new messages wait on. */
static inline Queue *queue_for_new_messages(Queue *queue)
{
    return queue->move && queue->move->held ? queue->move->held : queue;
}

/* Sends of prepared transactions (prepared.h). They are part of the depth and of `taken`. */
static inline uint64_t queue_hidden_count(const Queue *queue)
{
    return queue->hidden ? g_hash_table_size(queue->hidden) : 0;
}

static inline bool queue_hides(const Queue *queue, const Entry *entry)
{
    return entry->state == ENTRY_TAKEN && queue->hidden != NULL &&
           g_hash_table_contains(queue->hidden, entry);
}

/* Names an entry by ids, since it or its queue may go meanwhile. */
typedef struct {
    uint64_t queue, entry;
    int priority;
} EntryRef;

/* NULL if it has gone. */
Entry *broker_entry(const Broker *broker, EntryRef ref, Queue **queue);

/* The earlier deliveries of an entry, as consumers are told. */
static inline uint32_t entry_delivery_count(const Entry *entry)
{
    return (uint32_t)entry->failures + entry->redelivered;
}

/* Seconds since the oldest message arrived; negative when empty. */
int64_t queue_oldest_age(const Queue *queue);

/* Adds one message to each of `queues`, whatever their depth. With `together`, consumers see it
 * only once the batch is synced, even if it is not stored. Returns whether its acceptance has to
 * wait for that. */
bool queue_add(Queue *const *queues, size_t count, Message *message, bool together);

/* Removes for good. Only its consumer may remove an entry that is taken. */
void queue_remove(Queue *queue, Entry *entry);

/* A place in delivery order that stays valid while the queue changes. Zeroed is the start. */
typedef struct {
    int levels_done;
    uint64_t id;
} QueueCursor;

/* The next entry that is not hidden, or NULL. It is valid until the queue next changes. */
Entry *queue_next(const Queue *queue, QueueCursor *cursor);
Entry *queue_find(const Queue *queue, uint64_t id);
Entry *queue_find_at(const Queue *queue, int priority, uint64_t id);

/* Whether `policy` lets it take one more message. BUS_ERROR_FULL if not now, and BUS_ERROR_LIMIT
 * if never. */
bool queue_check_room(const Queue *queue, const Policy *policy, size_t size, GError **error);

/* Wakes `waiter` once, when a message next leaves or a limit may have changed. It must only note
 * that: the queue is in the middle of a change. */
void queue_await_room(Queue *queue, Waiter *waiter);

/* The rest is for the model alone. */

void queue_wake_room_waiters(Queue *queue);

/* Whether its stored messages may stay in memory too. */
bool queue_may_cache(const Queue *queue);
/* As entries know it: in epoch seconds, rounded up; 0 for never. */
static inline uint32_t expiry_second(const Message *message)
{
    return message->expires ? (uint32_t)MIN((message->expires - 1) / 1000 + 1, (int64_t)UINT32_MAX)
                            : 0;
}

QueueTail *queue_tail(Queue *queue, int priority);
/* Appends, and starts its timers. */
Entry *queue_append(Queue *queue, Entry *entry, uint32_t expires, int64_t deliver_at);
/* Stores the entry's `failures` and `redelivered`. */
void queue_put_deliveries(const Queue *queue, const Entry *entry);
void entry_restore_deliveries(Entry *entry, uint32_t stored);
void queue_mark_redelivered(const Queue *queue, Entry *entry);
/* Has the queue looked at in the next queues_sweep, which frees what it no longer needs. */
void queue_tidy_soon(Queue *queue);
void queues_sweep(Broker *broker);
void queues_prune_annotations(Broker *broker);
void queue_evict_consumers(Queue *queue, BusError code, const char *reason);
void queue_set_policy(Queue *queue, Policy policy);
/* Writes or deletes the record of what owns `queue`, under the queue's id. Takes `value`. */
void queue_put_record(const Queue *queue, const char *kind, json_t *value);
