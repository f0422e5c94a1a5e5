/* bridge/amqp/incoming_link.h: a link that messages arrive on, from a client or a foreign bus. It
 * joins their frames, grants credit against the byte budget, and settles once they are safe. */
#pragma once
#include "bridge/amqp/link.h"
#include "busmodel/paging/assembly.h"

typedef struct IncomingLink IncomingLink;

typedef struct {
    /* A whole message, scanned, and borrowed. Answer with incoming_link_accept or
     * incoming_link_reject, or end the link. */
    void (*message)(IncomingLink *incoming, Message *message, Delivery *delivery);
    /* Bytes that are no valid message, as the body of `wrapped`. NULL rejects them. */
    void (*malformed)(IncomingLink *incoming, Message *wrapped, Delivery *delivery,
                      const GError *error);
    /* Caps the outstanding credit. It is asked again on each pass of the event loop, unless it has
     * the link's `room` wait for a queue. May be NULL. */
    uint32_t (*room)(IncomingLink *incoming);
    /* After incoming_link_set_drain: the sender had nothing more. May be NULL. */
    void (*drained)(IncomingLink *incoming);
    void (*opened)(IncomingLink *incoming,
                   const Attach *answer); /* As in AmqpLinkCalls; may be NULL. */
    /* As in AmqpLinkCalls. Acceptances that wait for their commit still follow it. */
    void (*ended)(IncomingLink *incoming, DetachCause cause, const Condition *why);
} IncomingLinkCalls;

/* Embedded in its owner, zeroed. */
struct IncomingLink {
    AmqpLink link;
    const IncomingLinkCalls *calls;
    uint32_t window; /* The most credit it grants; may be changed after incoming_link_bind. */
    bool control;    /* Its messages queue nothing, so it has credit even when producers wait. */
    uint64_t transaction; /* The one that the current message names; 0 for none. */

    int64_t credit; /* Our own count: a flow that moves delivery-count back raises Proton's. */
    Assembly assembly;
    bool foreign_format;
    Message *undecided; /* See incoming_link_offer_again. */
    Delivery *undecided_delivery;
    bool may_reject; /* Its source allows that outcome. */

    size_t typical_size;
    Waiter room;
    CommitFifo unanswered; /* Deliveries to accept. */
    GList starved_node;
};

void incoming_link_bind(IncomingLink *incoming, const IncomingLinkCalls *calls,
                        Connection *connection, const Attach *attach);
/* Opens the link, and grants credit. */
void incoming_link_open(IncomingLink *incoming);

/* Asks the sender to give its credit back when it has nothing to send. */
void incoming_link_set_drain(IncomingLink *incoming, bool drain);

/* With `after_commit`, only once everything changed so far is synced. */
void incoming_link_accept(IncomingLink *incoming, Delivery *delivery, bool after_commit);
/* Ends the link with that error instead, where the sender would not hear of a rejection. */
void incoming_link_reject(IncomingLink *incoming, Delivery *delivery, const char *condition,
                          const char *description);

/* The third answer, if `error` is BUS_ERROR_PENDING: `message` is called again with the same, until
 * it answers otherwise. The connection reads nothing meanwhile. Returns whether it was that error.
 */
bool incoming_link_offer_again(IncomingLink *incoming, Message *message, Delivery *delivery,
                               const GError *error);

/* Answers a coordinator's `declare`. */
void incoming_link_declared(Delivery *delivery, uint64_t transaction);

/* Grants withheld credit and resumes reading where there is room again. Call once a loop iteration.
 */
void incoming_links_replenish(Network *network);
