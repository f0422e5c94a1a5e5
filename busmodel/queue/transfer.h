/* busmodel/queue/transfer.h: moves messages from one queue to others, within the memory budget.
 *
 * A message leaves and arrives in one batch, so it moves once. There is one rule for failure: a
 * full target makes the transfer wait, and anything else makes that message a dead letter. */
#pragma once
#include "busmodel/queue/consumer.h"

/* Queues `copy`, which is the step's to change, and is borrowed. */
typedef bool TransferStep(void *context, Message *copy, GError **error);

/* Moves one entry, whose body is `message`. On failure it stays as it is. A caller that moves many
 * stops when budget_may_transfer says so. */
bool transfer_entry(Queue *source, Entry *entry, const Message *message, TransferStep *step,
                    void *context, GError **error);

/* Empties a queue for as long as it runs. Embedded in its owner, who fills the first group. */
typedef struct Transfer {
    const char *label; /* For traces; borrowed. */
    TransferStep *step;
    /* The target was full: has `waiter` woken when that may have changed. If this is NULL or
     * returns false, the target is tried once a second. */
    bool (*await_room)(void *context, Waiter *waiter);
    /* Its source went, or has another consumer now. It has stopped. May be NULL. */
    void (*evicted)(void *context);
    void *context;

    char *blocked; /* Why it waits for its target; or NULL. */
    bool polls;
    uint64_t entry; /* The id of the one that `step` is given. */
    Waiter room;
    Consumer consumer;
    GList waiting_node;
} Transfer;

bool transfer_start(Transfer *transfer, Queue *source, GError **error);
void transfer_stop(Transfer *transfer); /* Harmless when it is not running. */

static inline bool transfer_is_running(const Transfer *transfer)
{
    return transfer->consumer.queue != NULL;
}

/* Resumes those that can go on. With `poll`, also those that can only find out by trying. */
void transfers_resume(Broker *broker, bool poll);
