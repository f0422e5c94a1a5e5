/* busmodel/routing/overflow.h: where messages from a link wait for a full queue, when they can be
 * neither refused nor left on the link without holding up others.
 *
 * An overflow is a second queue with the same owner. It empties into the first as that has room. */
#pragma once
#include "busmodel/queue/queue.h"

/* Where a message for `queue` must go to keep its order: the overflow, if `queue` is `full` or
 * others wait there already; else `queue` itself. */
Queue *overflow_choose(Queue *queue, bool full);

/* Gives the overflow of `target`, if it has one, the same exception and expiry destinations. */
void overflow_follow_policy(const Queue *target);

/* Whether the overflow of `queue` holds its share of disk or memory, so that links must wait. That
 * of a subscription that is not durable never does: subscription_check_backlog ends it first. */
bool overflow_is_full(const Queue *queue);

static inline uint64_t overflow_depth(const Queue *queue)
{
    return queue->overflow ? queue_depth(queue->overflow) : 0;
}

#define RECORD_OVERFLOW "overflow"
bool overflow_restore(Broker *broker, json_t *record);
void overflows_start(Broker *broker); /* Once the messages are restored. */
