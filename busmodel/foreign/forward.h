/* busmodel/foreign/forward.h: messages that arrive from another bus, and stopping a link. */
#pragma once
#include "busmodel/routing/publish.h"
#include "busmodel/routing/transmission_queue.h"

/* Takes a message that came over a link from bus `from`, for the link's `address`. It is queued,
 * passed on, or dead-lettered with its reason, always in the batch being filled. False, with
 * nothing done, if its queue is full: then it must be offered again, before any later one.
 * ENVELOPE_TOPIC, where set, is the topic. `cache` belongs to the link. */
bool forward_arrive(Bus *bus, const Identity *who, const char *from, const char *address,
                    RouteCache *cache, Message *message, GError **error);

/* How many messages for `address` would be taken now; UINT32_MAX for no known limit. */
uint32_t forward_room(Bus *bus, const Identity *who, const char *address, RouteCache *cache);

#define RECORD_STOPPED_LINK "stopped-link"
/* Stops or resumes a link, also across restarts. Its transmission queues go on filling. */
void forward_set_stopped(ForeignBus *foreign, bool stopped);
