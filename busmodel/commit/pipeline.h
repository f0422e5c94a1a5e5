/* busmodel/commit/pipeline.h: runs work once the changes before it are synced.
 *
 * Changes collect in the open batch. The caller seals it, has the store commit it, and completes
 * it; meanwhile the next batch fills. So there are never more than two. Model's thread only. */
#pragma once
#include "busmodel/commit/batch.h"

CommitPipeline *commit_pipeline_new(void);
void commit_pipeline_free(CommitPipeline *commits); /* The open batch is dropped. */

Batch *commit_open_batch(const CommitPipeline *commits);

/* Whether anything is unwritten, or anybody waits. */
bool commit_is_needed(const CommitPipeline *commits);
/* Whether anybody waits for the open batch. */
bool commit_is_awaited(const CommitPipeline *commits);
/* Hands over the open batch. Only one is out at a time. */
Batch *commit_seal(CommitPipeline *commits);
/* Takes it back, synced, and wakes those who waited for it. */
void commit_complete(CommitPipeline *commits, Batch *batch);
/* Whether the batch with this number is. Unlike a Waiter, asking does not hasten its commit. */
bool commit_batch_is_synced(const CommitPipeline *commits, uint64_t number);
/* The message bytes of the batch that is out. */
size_t commit_sealed_bytes(const CommitPipeline *commits);

/* Segment and queue ids rise with time, so an id tells which batch its segment is in. */
void commit_start_ids(CommitPipeline *commits, uint64_t first);
uint64_t commit_next_id(const CommitPipeline *commits);
uint64_t commit_take_id(CommitPipeline *commits);
bool commit_id_is_open(const CommitPipeline *commits, uint64_t id);
bool commit_id_is_synced(const CommitPipeline *commits, uint64_t id);

/* Embedded in whatever waits. Zeroed but for `wake` means not waiting. */
typedef struct Waiter {
    void (*wake)(struct Waiter *waiter);
    GQueue *list;
    GList node;
    bool again; /* It waits for the open batch too. */
} Waiter;

/* Wakes `waiter` once everything changed so far is synced; never from within this call. A
 * waiter that waits for the sealed batch moves on to the open one. */
void commit_after(CommitPipeline *commits, Waiter *waiter);
/* The same, but a waiter that waits for the sealed batch is woken for both. */
void commit_after_each(CommitPipeline *commits, Waiter *waiter);
/* Wakes `waiter` just before the batch is sealed, to add a record once for many messages. */
void commit_before(CommitPipeline *commits, Waiter *waiter);
void waiter_cancel(Waiter *waiter);
/* For those who keep waiters for something other than a commit. Each is woken once. */
void waiter_join(Waiter *waiter, GQueue *list);
void waiters_wake(GQueue *list);

static inline bool waiter_is_waiting(const Waiter *waiter)
{
    return waiter->list != NULL;
}

/* Items that each wait for the batch that was open when they were added. Embedded in its owner,
 * and zeroed but for `synced`, which gets them oldest first and must not add or clear. */
typedef struct CommitFifo {
    void (*synced)(struct CommitFifo *fifo, void **items, size_t count);
    GPtrArray *items; /* NULL before the first. */
    guint waiting;    /* How many of them are not synced yet. */
    guint sealed;     /* How many of them belong to a batch before `batch`. */
    uint64_t batch;   /* That of the newest. */
    Waiter waiter;
} CommitFifo;

void commit_fifo_add(CommitPipeline *commits, CommitFifo *fifo, void *item);
void commit_fifo_clear(CommitFifo *fifo);
