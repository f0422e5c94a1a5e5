/* busmodel/foreign/forward.h: messages between buses. A transmission queue is the transmission
 * queue for one far destination, so that a destination which is full or missing holds up no other.
 */
#pragma once
#include "busmodel/routing/publish.h"

struct TransmissionQueue {
    ForeignBus *first_hop;
    char *target_bus;
    char *target_name; /* A queue, or a topic space. */
    bool is_topic;
    char *topic; /* Set where the first hop needs a link for each topic; else see ENVELOPE_TOPIC. */
    char *address; /* All of the above as an address. */
    Queue *queue;
    void *transmitter; /* For the layer that sends it, which is evicted when the transmission queue
                          goes. */
    struct LocalForwarder *forwarder; /* Instead, when it is emptied inside the process. */
};

/* Finds or makes the route's transmission queue. */
TransmissionQueue *xmitq_for(Route *route, GError **error);
/* With any messages on it. The transmitter deletes transmission queues that stay empty. */
void xmitq_delete(TransmissionQueue *xmitq);

/* Takes a message that came over a link from bus `from`, for the link's `address`. It is queued,
 * passed on, or dead-lettered with its reason, always in the batch being filled. False, with
 * nothing done, if its queue is full: then it must be offered again, before any later one.
 * ENVELOPE_TOPIC, where set, is the topic. `cache` belongs to the link. */
bool forward_arrive(Bus *bus, const Identity *who, const char *from, const char *address,
                    RouteCache *cache, Message *message);

/* How many messages for `address` would be taken now; UINT32_MAX for no known limit. */
uint32_t forward_room(Bus *bus, const Identity *who, const char *address, RouteCache *cache);

/* Stops or resumes a link, also across restarts. Its transmission queues go on filling. */
void forward_set_stopped(ForeignBus *foreign, bool stopped);
