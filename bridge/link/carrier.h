/* bridge/link/carrier.h: the duty that sends one lane, and deletes it once it stays empty. */
#pragma once
#include "bridge/link/link.h"
#include "bridge/link/sender.h"

typedef struct {
    Duty duty; /* First: `lane->carrier` is read as either. */
    Lane *lane;
    Sender sender;
    uint64_t enqueued; /* The lane's count at the last sweep. */
    unsigned idle_sweeps;

    /* Once only. */
    Tally tally;
    Waiter closing;

    /* To a third-party broker: see push.c. */
    struct event *pause;
    uint32_t cautious; /* Deliveries still to send one at a time. */
    unsigned refusals; /* Of its attach, in a row. */
    uint64_t last_sent;
} Carrier;

void carrier_new(Link *link, Lane *lane);

/* Call once a second. */
void carriers_sweep(Link *link);

/* Binds the sender to a new AMQP link for `target`, which the caller opens. NULL if it cannot. */
pn_link_t *carrier_attach(Carrier *carrier, const OutletCalls *calls, const FarNode *target);

/* Call from the outlet's `ended`. */
void carrier_ended(Carrier *carrier, Ending ending, const pn_condition_t *why);

/* The `start` of a lane to a third-party broker. */
void push_start(Carrier *carrier);
