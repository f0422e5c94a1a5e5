/* bridge/amqp/inlet.h: a link that messages arrive on, from a client or a foreign bus. It joins
 * their frames, grants credit against the byte budget, and settles once they are safe. */
#pragma once
#include "bridge/amqp/connection.h"

typedef struct Inlet Inlet;

typedef struct {
    /* A whole message, scanned, and borrowed. Answer with inlet_accept or inlet_reject, or end
     * the endpoint. */
    void (*message)(Inlet *inlet, Message *message, pn_delivery_t *delivery);
    /* Bytes that are no valid message. NULL rejects them. */
    void (*malformed)(Inlet *inlet, Bytes bytes, pn_delivery_t *delivery, const GError *error);
    /* Caps the outstanding credit; asked again as queues drain. May be NULL. */
    uint32_t (*room)(Inlet *inlet);
    void (*opened)(Inlet *inlet); /* As in EndpointCalls; may be NULL. */
    /* As in EndpointCalls. Acceptances that wait for their commit still follow it. */
    void (*ended)(Inlet *inlet, Ending ending, const pn_condition_t *why);
} InletCalls;

/* Embedded in its owner, zeroed. */
struct Inlet {
    Endpoint endpoint;
    const InletCalls *calls;
    uint32_t window; /* The most credit it grants; may be changed after inlet_bind. */
    bool control;    /* Its messages queue nothing, so it has credit even when producers wait. */
    uint64_t transaction; /* The one that the current message names; 0 for none. */

    int64_t credit; /* Our own count: a flow that moves delivery-count back raises Proton's. */
    Message *partial;
    bool foreign_format;
    int64_t progressed_at;
    size_t typical_size;
    GArray *unanswered; /* Deliveries to accept, each with its batch. */
    Waiter commit;
    GList starved_link, large_link;
};

void inlet_bind(Inlet *inlet, const InletCalls *calls, Connection *connection, pn_link_t *link);
/* Opens the link, whose termini the owner has set, and grants credit. */
void inlet_open(Inlet *inlet);

/* With `after_commit`, only once everything changed so far is synced. */
void inlet_accept(Inlet *inlet, pn_delivery_t *delivery, bool after_commit);
void inlet_reject(Inlet *inlet, pn_delivery_t *delivery, const char *condition,
                  const char *description);

/* Grants withheld credit and resumes reading where there is room again. Call once a loop turn. */
void inlets_replenish(Network *network);
