#include "busmodel/commit/pipeline.h"

struct CommitPipeline {
    Batch *open;
    uint64_t synced_number;
    size_t sealed_bytes;
    uint64_t next_id;
    uint64_t first_open_id, first_unsynced_id;
    GQueue before_seal, after_open, after_sealed; /* Waiters. */
};

CommitPipeline *commit_pipeline_new(void)
{
    CommitPipeline *commits = g_new0(CommitPipeline, 1);
    commits->open = batch_new(1);
    return commits;
}

void commit_pipeline_free(CommitPipeline *commits)
{
    GQueue *lists[] = {&commits->before_seal, &commits->after_open, &commits->after_sealed};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        while (lists[i]->head != NULL)
            waiter_cancel(lists[i]->head->data);
    batch_free(commits->open);
    g_free(commits);
}

Batch *commit_open_batch(const CommitPipeline *commits)
{
    return commits->open;
}

size_t commit_sealed_bytes(const CommitPipeline *commits)
{
    return commits->sealed_bytes;
}

bool commit_batch_is_synced(const CommitPipeline *commits, uint64_t number)
{
    return number <= commits->synced_number;
}

void commit_start_ids(CommitPipeline *commits, uint64_t first)
{
    commits->next_id = commits->first_open_id = commits->first_unsynced_id = first;
}

uint64_t commit_next_id(const CommitPipeline *commits)
{
    return commits->next_id;
}

uint64_t commit_take_id(CommitPipeline *commits)
{
    return commits->next_id++;
}

bool commit_id_is_open(const CommitPipeline *commits, uint64_t id)
{
    return id >= commits->first_open_id;
}

bool commit_id_is_synced(const CommitPipeline *commits, uint64_t id)
{
    return id < commits->first_unsynced_id;
}

void waiter_cancel(Waiter *waiter)
{
    if (waiter->list != NULL)
        list_leave(waiter->list, &waiter->node);
    waiter->list = NULL;
    waiter->again = false;
}

void waiter_join(Waiter *waiter, GQueue *list)
{
    if (waiter->list == list)
        return;
    waiter_cancel(waiter);
    waiter->list = list;
    list_join(list, &waiter->node, waiter);
}

void waiters_wake(GQueue *list)
{
    for (Waiter *waiter; (waiter = g_queue_peek_head(list)) != NULL;) {
        waiter_cancel(waiter);
        waiter->wake(waiter);
    }
}

void commit_after(CommitPipeline *commits, Waiter *waiter)
{
    waiter_join(waiter, &commits->after_open);
}

void commit_after_each(CommitPipeline *commits, Waiter *waiter)
{
    if (waiter->list == &commits->after_sealed)
        waiter->again = true;
    else
        commit_after(commits, waiter);
}

void commit_before(CommitPipeline *commits, Waiter *waiter)
{
    waiter_join(waiter, &commits->before_seal);
}

bool commit_is_awaited(const CommitPipeline *commits)
{
    return commits->after_open.length > 0;
}

bool commit_is_needed(const CommitPipeline *commits)
{
    return commit_is_awaited(commits) || commits->before_seal.length > 0 ||
           !batch_is_empty(commits->open);
}

static void wake_all(CommitPipeline *commits, GQueue *list)
{
    while (list->head != NULL) {
        Waiter *waiter = list->head->data;
        if (waiter->again)
            commit_after(commits, waiter);
        else
            waiter_cancel(waiter);
        waiter->wake(waiter);
    }
}

Batch *commit_seal(CommitPipeline *commits)
{
    wake_all(commits, &commits->before_seal);
    while (commits->after_open.head != NULL)
        waiter_join(commits->after_open.head->data, &commits->after_sealed);
    Batch *batch = commits->open;
    commits->open = batch_new(batch->number + 1);
    commits->first_open_id = commits->next_id;
    commits->sealed_bytes = batch->bytes;
    return batch;
}

void commit_complete(CommitPipeline *commits, Batch *batch)
{
    commits->first_unsynced_id = commits->first_open_id;
    commits->synced_number = batch->number;
    commits->sealed_bytes = 0;
    batch_free(batch);
    wake_all(commits, &commits->after_sealed);
}

static void fifo_synced(Waiter *waiter)
{
    CommitFifo *fifo = OWNER_OF(waiter, CommitFifo, waiter);
    guint count = waiter_is_waiting(waiter) ? fifo->sealed : fifo->items->len;
    fifo->sealed = 0;
    fifo->waiting -= count;
    fifo->synced(fifo, fifo->items->pdata, count);
    g_ptr_array_remove_range(fifo->items, 0, count);
}

void commit_fifo_add(CommitPipeline *commits, CommitFifo *fifo, void *item)
{
    if (fifo->items == NULL) {
        fifo->items = g_ptr_array_new();
        fifo->waiter.wake = fifo_synced;
    }
    if (fifo->batch != commits->open->number) {
        fifo->batch = commits->open->number;
        fifo->sealed = fifo->items->len;
        commit_after_each(commits, &fifo->waiter);
    }
    g_ptr_array_add(fifo->items, item);
    fifo->waiting++;
}

void commit_fifo_clear(CommitFifo *fifo)
{
    waiter_cancel(&fifo->waiter);
    g_clear_pointer(&fifo->items, g_ptr_array_unref);
    *fifo = (CommitFifo){.synced = fifo->synced};
}
