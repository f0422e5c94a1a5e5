#include "busmodel/paging/budget.h"
#include "busmodel/commit/pipeline.h"
#include "busmodel/prioq/prioq.h"

enum {
    WINDOW_MIN = 4,
    CHUNK_BYTES_PER_BATCH = 2 << 20, /* Small sends wait for the same sync. */
    QUEUE_BYTES = 2048,              /* With the subscription or destination that owns it. */
    DELAY_BYTES = 96,                /* With its node in a tree. */
    SMALL_CONNECTION = 256 << 10,
    DISK_COPIES = 2, /* What is committed goes to a log first. */
    REF_DISK_BYTES = 64,
    REMOVALS_ON_FULL_DISK = 256, /* Each may write a page to the log before any space is free. */
};

#define HOARD_BYTES_MAX (INT64_C(8) << 30) /* A database server's disk cannot be watched. */

static size_t buffer_limit(const MemoryBudget *budget)
{
    return (size_t)budget->limits->buffer_memory;
}

static size_t cache_limit(const MemoryBudget *budget)
{
    return (size_t)budget->limits->cache_memory;
}

static size_t total_limit(const MemoryBudget *budget)
{
    return (size_t)budget->limits->total_memory;
}

static size_t open_bytes(const MemoryBudget *budget)
{
    return commit_open_batch(budget->commits)->bytes;
}

/* Bytes of messages in memory, less those in transactions or on their way to the store. */
static size_t cached_bytes(const MemoryBudget *budget)
{
    size_t held = message_memory();
    return held - MIN(held, open_bytes(budget) + commit_sealed_bytes(budget->commits) +
                                budget->in_transactions);
}

size_t budget_used(const MemoryBudget *budget)
{
    return message_memory() + budget->open_chunks + prioq_memory() + budget->queues * QUEUE_BYTES +
           budget->delays * DELAY_BYTES + budget->connections;
}

bool budget_may_read(const MemoryBudget *budget)
{
    return open_bytes(budget) <= buffer_limit(budget) / 2;
}

bool budget_may_transfer(const MemoryBudget *budget)
{
    return open_bytes(budget) <= buffer_limit(budget) / 4 &&
           (!budget->store_is_full ||
            commit_open_batch(budget->commits)->removals->len < REMOVALS_ON_FULL_DISK);
}

bool budget_may_grant(const MemoryBudget *budget)
{
    return !budget->store_is_full && budget_used(budget) <= total_limit(budget);
}

int64_t budget_credit_owed(const MemoryBudget *budget, const CreditState *link)
{
    int64_t affordable =
        link->frugal ? 0 : (int64_t)(buffer_limit(budget) / 2 / (link->typical_size + 1));
    int64_t window = MIN(MAX(affordable, WINDOW_MIN), link->window);
    int64_t owed = window - link->credit - link->unanswered;
    return owed < (window + 3) / 4 ? 0 : owed;
}

bool budget_may_admit(const MemoryBudget *budget, GError **error)
{
    return budget->connections < total_limit(budget) / 2 ||
           bus_fail(error, BUS_ERROR_LIMIT,
                    "connections and their links take half of the memory (limits.total_memory)");
}

bool budget_may_grow(const MemoryBudget *budget, size_t bytes)
{
    return budget->connections < total_limit(budget) / 8 * (bytes < SMALL_CONNECTION ? 4 : 3);
}

bool budget_is_overrun(const MemoryBudget *budget)
{
    return budget_used(budget) > budget->arriving + total_limit(budget) + total_limit(budget) / 4 +
                                     2 * buffer_limit(budget);
}

int64_t budget_disk_cost(const Batch *batch)
{
    return DISK_COPIES * (int64_t)(batch->bytes + (size_t)batch->refs->len * REF_DISK_BYTES);
}

static bool leaves_free(const MemoryBudget *budget, size_t bytes, int64_t least, GError **error)
{
    int64_t needed = budget_disk_cost(commit_open_batch(budget->commits)) +
                     DISK_COPIES * (int64_t)(commit_sealed_bytes(budget->commits) + bytes);
    return budget->usable_disk == NULL || *budget->usable_disk - needed >= least ||
           bus_fail(error, BUS_ERROR_FULL, "the store's disk is too full (limits.free_disk)");
}

bool budget_may_store(const MemoryBudget *budget, size_t bytes, GError **error)
{
    return leaves_free(budget, bytes, budget->limits->free_disk / 2, error);
}

bool budget_may_move(const MemoryBudget *budget, size_t bytes, GError **error)
{
    return leaves_free(budget, bytes, 0, error);
}

bool budget_arrivals_compete(const MemoryBudget *budget)
{
    return budget->arriving > buffer_limit(budget);
}

bool budget_may_spool(const MemoryBudget *budget)
{
    return commit_open_batch(budget->commits)->chunk_bytes < CHUNK_BYTES_PER_BATCH;
}

bool budget_arrivals_overrun(const MemoryBudget *budget)
{
    return budget->arriving > MAX(total_limit(budget) / 2, 4 * buffer_limit(budget));
}

bool budget_may_cache(const MemoryBudget *budget)
{
    return cached_bytes(budget) <= cache_limit(budget) / 4 * 3;
}

bool budget_must_spill(const MemoryBudget *budget)
{
    return cached_bytes(budget) > cache_limit(budget);
}

bool budget_spares(const MemoryBudget *budget, uint64_t backlog)
{
    return cached_bytes(budget) + 2 * backlog <= cache_limit(budget) / 2 * 3 &&
           backlog <= cache_limit(budget) / 8;
}

bool budget_is_hoarding(const MemoryBudget *budget, uint64_t bytes, uint64_t messages)
{
    int64_t disk =
        budget->usable_disk ? *budget->usable_disk - budget->limits->free_disk : INT64_MAX;
    return bytes > (uint64_t)MAX(MIN(disk, HOARD_BYTES_MAX), budget->limits->cache_memory) ||
           messages * sizeof(Entry) > total_limit(budget) / 4;
}

bool budget_transactions_overrun(const MemoryBudget *budget)
{
    size_t eighth = total_limit(budget) / 8;
    return budget->in_transactions > eighth && budget_used(budget) > 7 * eighth;
}

bool budget_may_keep_delivered(const MemoryBudget *budget)
{
    return cached_bytes(budget) <= cache_limit(budget) / 4;
}

size_t budget_pages_ahead(const MemoryBudget *budget)
{
    return cache_limit(budget) / 4;
}

size_t budget_current_pages(const MemoryBudget *budget)
{
    return total_limit(budget) / 8;
}

size_t budget_spent_pages(const MemoryBudget *budget)
{
    return cache_limit(budget) / 8;
}
