/* busmodel/queue/poison.h: finds the message that crashes its consumers, and blames no other.
 *
 * A lost connection counts as a failure only of a message that was out alone; the others are just
 * marked as redelivered. A marked message that is out at another loss is a suspect. Suspects go out
 * in steps, and after each the connection gets nothing until it has settled all that it holds, or
 * has outlived a pause. Each pause that runs out doubles the step, so a client that acknowledges in
 * batches is not held up for long. A loss during a step leaves only that step under suspicion. When
 * it is one message, that is the prime suspect: it goes out first next time, and so alone.
 *
 * Connections that are lost together may be one process. They count as one loss, and while the
 * search lasts the queue then serves one connection at a time. */
#pragma once
#include "busmodel/queue/consumer.h"

/* The consumers of one client connection, which crash together. Embedded in its owner. */
struct Application {
    Broker *broker;
    uint64_t id;
    GQueue consumers;
    uint64_t out;      /* Entries that are unsettled, or in its transactions. */
    int64_t active_at; /* Monotonic: its last delivery or settlement. */
    bool paused;
    int64_t pause; /* Milliseconds after `active_at` at which the step or pause ends; or 0. */
    uint32_t step_size;
    GArray *step;    /* An EntryRef for each suspect of the current step. */
    GArray *sole_at; /* The ids of queues that serve no other for now. */
    GArray *lost;    /* Entries that wait until the whole loss is known. */
    GList waiting_node;
};

void application_init(Application *application, Broker *broker);
/* After its consumers and transactions have ended. */
void application_clear(Application *application);
Application *application_find(const Broker *broker, uint64_t id); /* Or NULL. */

/* queue_settle, for an entry that went to `application`, which may be NULL. */
void application_settle(Application *application, Queue *queue, const Policy *overrides,
                        Entry *entry, Outcome outcome, const char *detail);

/* Assigns blame for losses, and ends pauses. Returns the milliseconds until the next ends. */
int64_t applications_work(Broker *broker);

/* The rest is for the queue's own files. */

bool poison_admit_suspect(Consumer *consumer, const Entry *entry);

/* Whether `consumer` may have the entry now. If not, it is refreshed when that may have changed. */
static inline bool poison_admit(Consumer *consumer, const Entry *entry)
{
    const Application *application = consumer->application;
    return application == NULL || (consumer->queue->search == NULL && application->pause == 0) ||
           poison_admit_suspect(consumer, entry);
}

/* Whether the consumer gets nothing for now. */
bool poison_holds_back(const Consumer *consumer);
/* Whether the queue waits a moment to see which other connections are lost too. */
bool poison_gathers_loss(const Queue *queue);
void poison_note_delivery(Consumer *consumer, const Entry *entry);
/* A ready entry that should go out ahead of the others; or NULL. */
Entry *poison_first_to_send(const Queue *queue);
/* Whether it is paused so briefly that a drain should wait rather than find nothing. */
bool poison_pause_is_brief(const Consumer *consumer);
void poison_forget(Queue *queue, const Entry *entry);
void poison_note_dead_letter(Queue *queue, const Entry *entry);
void poison_search_end(Queue *queue);
char *poison_describe(const Queue *queue); /* NULL while nothing is suspected. */
