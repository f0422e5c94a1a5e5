/* busmodel/paging/budget.h: every decision about memory and disk, from the limits and what is in
 * use. It does no I/O, and changes nothing: callers ask, and wait or go ahead. */
#pragma once
#include "busmodel/base/base.h"
#include "busmodel/base/configured_limits.h"

/* Past this size, a message keeps its body in chunks of this size. */
enum { LARGE_MESSAGE = 256 << 10 };

struct MemoryBudget {
    const Limits *limits;
    const CommitPipeline *commits;
    size_t arriving;    /* Bytes of unfinished messages, not yet spooled. */
    size_t open_chunks; /* Of those, the bytes that no message or chunk holds yet. */
    size_t connections; /* Bytes of connections, with their links and deliveries; kept by them. */
    size_t queues;      /* How many there are, of every kind. */
    size_t delays;      /* How many entries wait for a time. */
    size_t in_transactions;     /* Bytes sent in open transactions. */
    bool store_is_full;         /* Short of space, or stalled; set by the server. */
    const int64_t *usable_disk; /* Free bytes outside the store's reserve; NULL with no store. */
    size_t promised;            /* Bytes of the transaction that is being checked. */
};

/* Bytes of messages, queues and connections in the process. */
size_t budget_used(const MemoryBudget *budget);

/* Whether to read more from sockets: the open batch has room. */
bool budget_may_read(const MemoryBudget *budget);
/* Whether to move another message between queues. Transfers leave half the batch to producers. */
bool budget_may_transfer(const MemoryBudget *budget);

/* Whether a new connection, session or link may come; BUS_ERROR_LIMIT if not. Connections get half
 * of the memory, so that they never stop the producers. */
bool budget_may_admit(const MemoryBudget *budget, GError **error);
/* Whether a connection that takes `bytes` may take more for deliveries. Large ones stop first, and
 * leave room for newcomers. */
bool budget_may_grow(const MemoryBudget *budget, size_t bytes);

/* Whether producers may have more credit. */
bool budget_may_grant(const MemoryBudget *budget);

/* A link that messages arrive on. */
typedef struct {
    int64_t window;      /* The most credit and unanswered messages that it wants. */
    size_t typical_size; /* Of its messages. */
    int64_t credit, unanswered;
    bool frugal; /* Its connection may not grow. */
} CreditState;

/* The credit that it is owed, whether or not it may have it now. Credit goes out in steps of a
 * quarter of the window, and the window's messages fit in half the buffer. */
int64_t budget_credit_owed(const MemoryBudget *budget, const CreditState *link);
/* Whether to refuse a message that has credit. Credit cannot be taken back, and its messages may
 * be far larger than was estimated. */
bool budget_is_overrun(const MemoryBudget *budget);

/* Whether the disk can take `bytes` more of new messages; BUS_ERROR_FULL if not. Credit stops at
 * limits.free_disk, and this stops those who still have some at half of that. */
bool budget_may_store(const MemoryBudget *budget, size_t bytes, GError **error);
/* The same for a copy that replaces a stored message, which may use all but the reserve. */
bool budget_may_move(const MemoryBudget *budget, size_t bytes, GError **error);
/* The most disk space that committing a batch's messages takes. */
int64_t budget_disk_cost(const Batch *batch);

/* Whether more of a large message may be read: the open batch has room for chunks. */
bool budget_may_spool(const MemoryBudget *budget);
/* Whether unfinished messages fill the buffer, so that they are spooled in smaller chunks. */
bool budget_arrivals_compete(const MemoryBudget *budget);
/* Whether unfinished messages take so much that another must be refused. */
bool budget_arrivals_overrun(const MemoryBudget *budget);

/* Whether a stored message may stay in memory too. Part of the cache is left to the unstored. */
bool budget_may_cache(const MemoryBudget *budget);
/* Whether a message that need not be stored must be, as the cache is full. */
bool budget_must_spill(const MemoryBudget *budget);
/* Whether a queue with a backlog of this many bytes keeps its messages in memory though the two
 * above say no. Short ones share half as much again, so that a forgotten queue slows no other. */
bool budget_spares(const MemoryBudget *budget, uint64_t backlog);
/* Whether a queue that ends with its client has more waiting than it may: more than the disk has
 * left before producers wait, or entries for a quarter of the memory. */
bool budget_is_hoarding(const MemoryBudget *budget, uint64_t bytes, uint64_t messages);
/* Whether an open transaction must give up its sends. They use memory that only more credit frees.
 */
bool budget_transactions_overrun(const MemoryBudget *budget);
/* Whether a stored message may stay in memory while a consumer has it, in case it comes back. */
bool budget_may_keep_delivered(const MemoryBudget *budget);

/* The bytes of pages that may be read ahead, that readers may be at, and that they have left. */
size_t budget_pages_ahead(const MemoryBudget *budget);
size_t budget_current_pages(const MemoryBudget *budget);
size_t budget_spent_pages(const MemoryBudget *budget);
