/* busmodel/queue/consumer.h: hands a queue's messages to whoever wants them, and takes their
 * outcomes. */
#pragma once
#include "busmodel/queue/queue.h"
#include "busmodel/selector/selector.h"

typedef struct View View;

typedef struct {
    /* Called from broker_work, only while the consumer is ready. `entry` is the consumer's until
     * consumer_settle, which may be called from here; a browser's is only borrowed, as is
     * `message`. It must not detach a consumer or delete a queue. */
    void (*deliver)(Consumer *consumer, Entry *entry, Message *message);
    /* After consumer_drain: nothing more is there for it. May be NULL. */
    void (*drained)(Consumer *consumer);
    /* The queue is going, or another takes over. It must settle its entries and detach. */
    void (*evict)(Consumer *consumer, const GError *reason);
} ConsumerCalls;

/* Embedded in its owner, who fills the first group before attaching and keeps the rest zeroed. */
struct Consumer {
    const ConsumerCalls *calls;
    const char *label; /* For traces; borrowed. */
    bool browser;
    Policy overrides; /* From aliases; POLICY_UNSET otherwise. */

    Queue *queue;
    View *view;
    bool ready;
    uint64_t last_served; /* When it was last served, for fair shares. */
    GSequence *set_aside; /* Entries of its message groups that wait for its credit. */
    GList queue_node, ready_node, owed_node, drain_node;
};

/* `selector` may be NULL, and is taken. It starts not ready. */
bool consumer_attach(Consumer *consumer, Queue *queue, Selector *selector, GError **error);
/* Entries that it has not settled stay taken, for a transaction to finish. */
void consumer_detach(Consumer *consumer);

/* Whether it can take a message now. */
void consumer_set_ready(Consumer *consumer, bool ready);
void consumer_drain(Consumer *consumer);
/* After a change to the policy in force. */
void consumer_refresh(Consumer *consumer);

typedef enum {
    OUTCOME_ACCEPTED,
    OUTCOME_RELEASED,    /* Back to its place, uncounted. */
    OUTCOME_FAILED,      /* Back, and counted; dead-lettered at max_failed_deliveries. */
    OUTCOME_NOT_HERE,    /* Back, uncounted, and never to this consumer again. */
    OUTCOME_FAILED_HERE, /* Both. */
    OUTCOME_REJECTED,    /* Dead-lettered. */
} Outcome;

/* `detail` explains a rejection; it may be NULL. */
void consumer_settle(Consumer *consumer, Entry *entry, Outcome outcome, const char *detail);
/* The same for an entry whose consumer may have gone. */
void queue_settle(Queue *queue, const Policy *overrides, Entry *entry, Outcome outcome,
                  const char *detail);
