/* busmodel/queue/consumer.h: hands a queue's messages to whoever wants them, and takes their
 * outcomes. */
#pragma once
#include "busmodel/paging/pager.h"
#include "busmodel/queue/outcome.h"
#include "busmodel/selector/selector.h"

typedef struct Application Application;
typedef struct View View;

typedef struct {
    /* Called from broker_work, only while the consumer is ready. `entry` is the consumer's until
     * consumer_settle, which may be called from here; a browser's is only borrowed, as is
     * `message`. It must not detach a consumer or delete a queue. */
    void (*deliver)(Consumer *consumer, Entry *entry, Message *message);
    /* After consumer_drain: nothing more is there for it. May be NULL. */
    void (*drained)(Consumer *consumer);
    /* The queue is going, another takes over, or it broke a rule. It must settle its entries and
     * detach. BUS_ERROR_LIMIT means that it hung, so their outcome is OUTCOME_LOST. */
    void (*evict)(Consumer *consumer, const GError *reason);
} ConsumerCalls;

/* Embedded in its owner, who fills the first group before attaching and keeps the rest zeroed. */
struct Consumer {
    const ConsumerCalls *calls;
    const char *label; /* For traces; borrowed. */
    bool browser;
    Policy overrides;         /* From aliases; POLICY_UNSET otherwise. */
    Application *application; /* Of a client; NULL for the bridge's own consumers. */

    Queue *queue;
    View *view;
    bool ready;
    uint32_t credit; /* About how many more it will take; its owner may keep this up to date. */
    uint32_t unsettled;
    int64_t oldest_since; /* Monotonic: when its oldest unsettled entry became that. */
    bool
        awaits_others; /* Under strict_order: for what an earlier consumer left in a transaction. */
    bool overtook; /* Under strict_order: what it holds went out before an earlier entry came back.
                    */
    uint64_t last_served; /* When it was last served, for fair shares. */
    bool rereads; /* More of its groups waited than can be set aside, so it finds them itself. */
    uint64_t oversized;   /* Messages that it passed over as too large; its owner counts them. */
    PageReader reader;    /* For those that are set aside. */
    GSequence *set_aside; /* Entries of its message groups that wait for its credit. */
    GList queue_node, ready_node, owed_node, drain_node, timed_node, application_node;
};

/* `selector` may be NULL, and is taken. It starts not ready. */
bool consumer_attach(Consumer *consumer, Queue *queue, Selector *selector, GError **error);
/* Entries that it has not settled stay taken, for a transaction to finish. */
void consumer_detach(Consumer *consumer);

/* Whether it can take a message now. */
void consumer_set_ready(Consumer *consumer, bool ready);
void consumer_drain(Consumer *consumer);
/* After a change to the aliases that it came through. */
void consumer_set_overrides(Consumer *consumer, const Policy *overrides);

/* Its owner calls this when the oldest of its deliveries is settled. */
void consumer_note_progress(Consumer *consumer);
/* `detail` explains a rejection; it may be NULL. */
void consumer_settle(Consumer *consumer, Entry *entry, Outcome outcome, const char *detail);
/* Lets go of one entry, for a transaction to settle. Fails if committing it would break
 * strict_order; the consumer is then evicted shortly. */
bool consumer_hand_over(Consumer *consumer, GError **error);

/* Why the queue's messages wait though it has consumers, for an operator; or NULL. */
char *consumers_describe_wait(const Queue *queue);

/* The rest is for the model alone. */

/* Works out again whether it may be given a message. */
void consumer_refresh(Consumer *consumer);
void consumers_refresh(Queue *queue);
void consumers_apply_policy(Queue *queue);
/* Evicts those that receive_exclusive or strict_order does not allow any more. */
void consumers_review(Queue *queue);
void consumers_note_return(Queue *queue);
void consumers_note_settlement(Queue *queue);
/* Evicts those that are past acknowledge_timeout_seconds. */
void consumers_sweep(Broker *broker);
