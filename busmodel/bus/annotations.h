/* busmodel/bus/annotations.h: the message-annotations that consumers have added to waiting messages
 * with the outcome `modified`. A queued message never changes, so they are records beside it. */
#pragma once
#include "busmodel/message/message.h"

enum { ANNOTATIONS_BYTES = 4096 }; /* For one entry. */

/* Merges a map into what the entry has. Fails past ANNOTATIONS_BYTES, or when limits.unsettled
 * entries have some. */
bool annotations_add(Broker *broker, uint64_t queue, uint64_t entry, const WireValue *map,
                     GError **error);

/* Takes `message`, which may be NULL, and returns it with the entry's annotations. */
Message *annotations_apply(const Broker *broker, uint64_t queue, uint64_t entry, Message *message);

void annotations_forget(Broker *broker, uint64_t queue, uint64_t entry);
/* Forgets those of entries that have gone, after a start or the deletion of a queue. */
void annotations_prune(Broker *broker,
                       bool (*exists)(const Broker *, uint64_t queue, uint64_t entry));
