/* bridge/foreign/transmitter.h: the managed link that sends one transmission queue, and deletes it
 * once it stays empty. This is what once_only.c and push.c have in common. */
#pragma once
#include "bridge/foreign/managed_link.h"
#include "bridge/peer/sender.h"
#include "busmodel/routing/transmission_queue.h"
#include "busmodel/topology/remote_address.h"

/* Embedded in its owner. */
typedef struct {
    ManagedLink managed; /* First: `xmitq->transmitter` is read as either. */
    TransmissionQueue *xmitq;
    Sender sender;
    uint64_t enqueued; /* The queue's count at the last tick. */
    unsigned idle_ticks, attached_ticks;
    bool counted; /* In `xmitqs_attached`: it is attached, or has been called from the queue. */
    uint64_t dequeued; /* The queue's count when it last made way. */
    unsigned yields;   /* How often in a row it has made way with nothing sent. */
    GList queued_node;
} Transmitter;

void transmitter_init(Transmitter *transmitter, const ManagedLinkCalls *calls,
                      ForeignLink *foreign_link, TransmissionQueue *xmitq);
void transmitter_clear(Transmitter *transmitter);

/* Binds the sender to a new AMQP link for `target`, which the caller opens. False if it cannot, or
 * must wait because too many are attached; it is then started again later. */
bool transmitter_attach(Transmitter *transmitter, const OutgoingLinkCalls *calls,
                        const RemoteTerminus *target);
/* Call from the outgoing link's `ended`. */
void transmitter_ended(Transmitter *transmitter, DetachCause cause, const Condition *why);

/* Call from `tick`. Returns whether the queue has stayed empty, and should be retired. */
bool transmitter_tick(Transmitter *transmitter);
/* Closes the AMQP link, and frees the owner and the transmission queue. */
void transmitter_retire(Transmitter *transmitter);

const char *transmitter_obstacle(const ManagedLink *managed); /* For ManagedLinkCalls. */
