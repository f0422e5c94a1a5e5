/* bridge/link/transmitter.h: the managed link that sends one transmission queue, and deletes it
 * once it stays empty. */
#pragma once
#include "bridge/foreign/foreign_link.h"
#include "bridge/foreign/sender.h"

typedef struct {
    ManagedLink managed; /* First: `transmission queue->transmitter` is read as either. */
    TransmissionQueue *xmitq;
    Sender sender;
    uint64_t enqueued; /* The transmission queue's count at the last sweep. */
    unsigned idle_sweeps;

    /* Once only. */
    LinkCounters counters;
    Waiter closing;

    /* To a third-party broker: see push.c. */
    struct event *pause;
    uint32_t one_at_a_time; /* Deliveries still to send one at a time. */
    unsigned refusals;      /* Of its attach, in a row. */
    uint64_t last_sent;
} Transmitter;

void transmitter_new(ForeignLink *foreign_link, TransmissionQueue *xmitq);

/* Call once a second. */
void transmitters_sweep(ForeignLink *foreign_link);

/* Binds the sender to a new AMQP link for `target`, which the caller opens. False if it cannot. */
bool transmitter_attach(Transmitter *transmitter, const OutgoingLinkCalls *calls,
                        const RemoteTerminus *target);

/* Call from the outgoing link's `ended`. */
void transmitter_ended(Transmitter *transmitter, DetachCause cause, const Condition *why);

/* The `start` of a transmission queue to a third-party broker. */
void push_start(Transmitter *transmitter);
