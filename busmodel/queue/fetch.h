/* busmodel/queue/fetch.h: the message of an entry, which may have to come from the store. */
#pragma once
#include "busmodel/paging/pager.h"
#include "busmodel/queue/queue.h"

/* A new reference; or NULL, and then `reader` is woken when it is worth asking again. It reads
 * ahead along the queue. The message may be `damaged`. */
Message *queue_fetch(Queue *queue, const Entry *entry, PageReader *reader);

/* The same if it is in memory, as it is after queue_fetch and during `deliver`; else NULL. */
Message *queue_cached_message(Queue *queue, const Entry *entry);

/* Whether it stands for a damaged message, and is not yet the dead letter that says so. */
static inline bool message_hides_damage(const Message *message)
{
    return message->damaged && message->envelope[ENVELOPE_FAILED_QUEUE] == NULL;
}
