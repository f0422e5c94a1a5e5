/* busmodel/prioq/prioq.h: the order of a queue's messages: ten levels, each sorted by id.
 * An entry keeps its place until it is removed, so a message that comes back needs no move. */
#pragma once
#include "busmodel/message/message.h"

typedef enum { ENTRY_GONE, ENTRY_READY, ENTRY_TAKEN, ENTRY_DELAYED } EntryState;

#define CORRELATION_MASK ((1U << 30) - 1)

/* All that a waiting message costs in memory: 32 bytes, and 4 more beside it if some expire. */
typedef struct {
    uint64_t id;               /* Segment and slot (batch.h). Never reused; rises within a level. */
    Message *message;          /* A reference, or NULL while the body is only in the store. */
    uint32_t arrived;          /* Epoch seconds. */
    uint32_t size;             /* Of its message. */
    uint32_t correlation : 30; /* The SelectorKey of JMSCorrelationID, masked. */
    uint32_t redelivered : 1;  /* It may have reached a consumer, apart from its failures. */
    uint32_t retrying : 1;     /* Delayed after a failure, not by its sender. */
    uint16_t failures;         /* Failed deliveries from this queue. */
    uint8_t place;             /* Its index in its chunk. */
    uint8_t priority : 4, state : 2, stored : 1;
    uint8_t awaits_commit : 1; /* Hidden from consumers until its batch is synced. */
} Entry;

typedef struct {
    GQueue chunks;
    GTree *by_id;      /* The chunks again; made when there are several. */
    Entry *last_found; /* Most searches go on from the one before. */
    uint64_t count;
} PrioqLevel;

typedef struct {
    PrioqLevel *levels[PRIORITY_LEVELS]; /* Each made on first use. */
    uint64_t count;
    uint64_t bytes;    /* The sizes of its messages. */
    uint64_t capacity; /* The entries that its chunks have room for. */
} Prioq;               /* Zeroed means empty. */

/* Appends a copy of `entry`, whose id must be the highest of its level. `expires` is in epoch
 * seconds, rounded up; 0 for never. */
Entry *prioq_append(Prioq *queue, const Entry *entry, uint32_t expires);
uint32_t prioq_expires(Entry *entry);

void prioq_set_size(Prioq *queue, Entry *entry, uint32_t size);

/* Moves between the states other than ENTRY_GONE. */
void prioq_set_state(Entry *entry, EntryState state);

/* Drops the entry and its reference to the message. */
void prioq_remove(Prioq *queue, Entry *entry);
void prioq_clear(Prioq *queue);

/* Whether most of its memory is gaps that removed entries left. */
static inline bool prioq_is_sparse(const Prioq *queue)
{
    return queue->capacity > 3 * queue->count + 32;
}

/* Frees such gaps. Entries that are not taken may move. */
void prioq_compact(Prioq *queue);

/* Counts the stored entries of its level that lie after `id` and before `entry`, up to `most`. */
uint64_t prioq_count_stored_between(uint64_t id, Entry *entry, uint64_t most);

typedef struct {
    bool ready;           /* Only entries that are ready. */
    uint32_t correlation; /* If not 0, only entries with this key. */
    uint32_t expired_by;  /* If not 0, only entries that expire by this second. */
} PrioqFilter;

/* The first entry of a level, at or after `id`, that passes the filter; or NULL. */
Entry *prioq_seek(const Prioq *queue, int priority, uint64_t id, PrioqFilter filter);

static inline uint64_t prioq_level_count(const Prioq *queue, int priority)
{
    return queue->levels[priority] ? queue->levels[priority]->count : 0;
}

/* Bytes held by the entries of all queues. */
size_t prioq_memory(void);

/* No entry expires before this second; 0 if none can. */
uint32_t prioq_next_expiry(const Prioq *queue);

/* The earlier of two deadlines, where 0 is never. */
static inline uint32_t earlier_second(uint32_t a, uint32_t b)
{
    return a == 0 || (b != 0 && b < a) ? b : a;
}
