/* busmodel/queue/outcome.h: what becomes of a message after a delivery: it is gone, it is retried
 * at once or later, or it is a dead letter. */
#pragma once
#include "busmodel/queue/queue.h"

typedef enum {
    OUTCOME_ACCEPTED,
    OUTCOME_RELEASED,    /* Back to its place, uncounted. */
    OUTCOME_FAILED,      /* Back, and counted; dead-lettered at max_failed_deliveries. */
    OUTCOME_NOT_HERE,    /* Back, uncounted, and never to this consumer again. */
    OUTCOME_FAILED_HERE, /* Both. */
    OUTCOME_REJECTED,    /* Dead-lettered. */
    OUTCOME_INTERRUPTED, /* The bridge took it back: uncounted, and marked as redelivered. */
    OUTCOME_LOST,        /* Its consumer crashed or hung. poison.h makes that one of the above. */
} Outcome;

/* For an entry that is taken. `detail` explains a rejection; it may be NULL. A dead letter may wait
 * for the transfer budget, or for the store, but from `deliver` on a queue that leaves the bus it
 * moves in the open batch. */
void queue_settle(Queue *queue, const Policy *overrides, Entry *entry, Outcome outcome,
                  const char *detail);

/* Holds an entry back for the redelivery delay that its failures have earned. False if none. */
bool queue_delay_retry(Queue *queue, const Policy *policy, Entry *entry);
/* Delete what the store keeps about such waits: of one entry, and of queues that are gone. */
void queue_forget_retry(const Queue *queue, const Entry *entry);
void queues_prune_retries(Broker *broker);

/* Moves waiting dead letters, as far as the budget allows. */
void dead_letters_resume(Broker *broker);

/* The bus's own codes, as JMS_IBM_ExceptionReason carries them. */
typedef enum {
    REASON_GENERAL = 1,
    REASON_NOT_FOUND = 15,
    REASON_SEND_DISALLOWED = 17,
    REASON_NOT_AUTHORIZED = 18,
    REASON_ATTEMPTS_EXHAUSTED = 35,
    REASON_FOREIGN_BUS_NOT_FOUND = 38,
    REASON_ROUTE_TOO_LONG = 43,
} Reason;

/* Whether queue_cached_message has it. */
bool queue_has_in_memory(Queue *queue, const Entry *entry);
/* These take an entry that is not in memory, and move it once it has been read. The second is for
 * its expiry destination, and fails while too many wait. */
void queue_dead_letter_later(Queue *queue, Entry *entry, const char *exception, Reason reason,
                             const char *text);
bool queue_expire_later(Queue *queue, Entry *entry);

/* Makes a dead letter of what stands for a damaged message. False if it is to be delivered. */
bool queue_set_aside_damaged(Queue *queue, Entry *entry, const Message *message);

/* Finding another destination takes routing, so routing/dead_letter.h supplies these. */
typedef struct ExceptionHandler {
    bool (*dead_letter)(Queue *queue, Entry *entry, const char *exception, Reason reason,
                        const char *text);
    bool (*copy_expired)(Queue *queue, const Entry *entry);
} ExceptionHandler;
