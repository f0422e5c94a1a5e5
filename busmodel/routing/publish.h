/* busmodel/routing/publish.h: puts a routed message on the queues that it is for. */
#pragma once
#include "busmodel/queue/queue.h"
#include "busmodel/routing/route.h"

typedef struct {
    const char *client; /* The sender's container id, for no-local; may be NULL. */
    bool together;      /* As in queue_add. The caller has asked the budget for disk space. */
    bool overflows;     /* It waits behind a queue that is full (overflow.h), and is not refused. */
    bool refusable;     /* With that: it is refused after all if the overflow is full too. */
    bool rerouted;      /* It was routed before, and keeps what that gave it. */

    bool unmediated; /* It skips the route's mediations. */

    /* Results. */
    bool awaits_commit;  /* Accept only after the next commit. */
    uint64_t overflowed; /* The id of a queue that it waits behind; or 0. */
} Publication;

/* Fills the envelope from the route, so nothing else may have queued `message`, and runs its
 * mediations. Fails, with nothing queued, if a queue or the disk is full; and with
 * BUS_ERROR_PENDING while a rule converts its spooled body. */
bool publish(Route *route, Message *message, Publication *publication, GError **error);

/* For a caller that cannot meet BUS_ERROR_PENDING later: meets it now. The converted bodies last
 * while it has `message`. */
bool publish_prepare(Route *route, Message *message, GError **error);

/* Promises room for `message` on each of its queues, and adds them to `reserved`. */
bool publish_reserve(Route *route, Message *message, const char *client, GPtrArray *reserved,
                     GError **error);

/* Takes those promises back. */
void publish_release(const GPtrArray *reserved);

/* About how many more messages the route's queue takes; UINT32_MAX for no limit, for topics
 * and where mediations decide. */
uint32_t publish_room(Route *route);

/* The same for any queue. */
uint32_t publish_queue_room(const Queue *queue, const Policy *policy);

/* Calls queue_await_room for the route's queue. False if it has none. */
bool publish_await_room(const Route *route, Waiter *waiter);

/* A publication that has left its first bus has an id: the first line of ENVELOPE_SEEN. */
bool publication_id(const Message *message, Bytes *source, uint64_t *number);

/* The line in ENVELOPE_SEEN for a topic space or, if it is given, for one subscription of it. */
char *publish_seen_name(const Destination *space, const Subscription *subscription);
