/* busmodel/foreign/forward.h: messages that arrive from another bus, and stopping a link. */
#pragma once
#include "busmodel/routing/publish.h"
#include "busmodel/routing/transmission_queue.h"

#define ANNOTATION_TOPIC "x-opt-busbridge-topic" /* A delivery annotation. */

/* Where the messages of one link from another bus go. Embedded in its owner. */
typedef struct {
    Bus *bus;
    const Identity *who;  /* Borrowed; or NULL. */
    char *from, *address; /* The other bus, and the link's target. */
    bool overflows;       /* Messages wait behind a full queue, as publications always do. */
    uint64_t overflowed;  /* With that: the id of a queue that some wait behind; or 0. */
    bool reroutes;        /* As in Route. */
    RouteCache cache;
} InboundRoute;

void inbound_route_init(InboundRoute *route, Bus *bus, const Identity *who, const char *from,
                        const char *address);
void inbound_route_set_address(InboundRoute *route, const char *address);
void inbound_route_clear(InboundRoute *route);
/* Borrowed until the next call. `topic` may be NULL. */
Route *inbound_route_resolve(InboundRoute *inbound, const char *topic, GError **error);
bool inbound_route_exists(InboundRoute *route);

/* Takes a message that came over the link. It is queued, passed on, dropped as a repeat, or
 * dead-lettered with its reason, always in the batch being filled. False if its queue or the disk
 * is full, or with BUS_ERROR_PENDING: then it must be offered again, before any later one.
 * ENVELOPE_TOPIC, where set, is the topic. */
bool forward_arrive(InboundRoute *inbound, Message *message, GError **error);

/* Tells history of a message that the link has dropped as a repeat by itself. */
void forward_note_repeat(InboundRoute *inbound, const Message *message);

/* Queues bytes that are no valid message on the exception destination, as `wrapped` has them. */
void forward_malformed(InboundRoute *route, const Message *wrapped, const GError *error);

/* How many messages would be taken now; UINT32_MAX for no known limit. Where it can, it has
 * `waiter` woken when that may have risen. */
uint32_t forward_room(InboundRoute *inbound, Waiter *waiter);

/* The same for a link with many destinations, where one that is full must not stop the others until
 * its overflow is full too. */
uint32_t forward_overflow_room(InboundRoute *inbound, Waiter *waiter);

#define RECORD_STOPPED_LINK "stopped-link"
/* Stops or resumes a link, also across restarts. Its transmission queues go on filling. */
void forward_set_stopped(ForeignBus *foreign, bool stopped);
