/* bridge/peer/receiver.h: the receiving end of a once-only link: a peer's transmission queue, or
 * our mapping. */
#pragma once
#include "bridge/amqp/incoming_link.h"
#include "bridge/peer/peer.h"
#include "busmodel/foreign/forward.h"
#include "busmodel/foreign/high_water_marks.h"

typedef struct Receiver Receiver;

typedef struct {
    void (*opened)(Receiver *receiver); /* For a link that we attached. */
    /* As in AmqpLinkCalls, but `why` is also set when this end refused something. */
    void (*ended)(Receiver *receiver, DetachCause cause, const Condition *why);
} ReceiverCalls;

/* Embedded in its owner. */
struct Receiver {
    IncomingLink incoming;
    const ReceiverCalls *calls;
    InboundRoute route;
    HighWaterMarks marks;
    LinkCounters counters; /* Of a transmission queue. */
    bool took_any;
    Condition refusal;
    Waiter barrier;
};

/* Answers a peer's attach of a transmission queue. */
bool receiver_serve_xmitq(Peer *peer, const Attach *attach, GError **error);

/* Overwrites `receiver`, completes `attach` for a mapping, and sends it after the next commit. */
void receiver_attach_mapping(Receiver *receiver, const ReceiverCalls *calls, Peer *peer,
                             Attach *attach, const char *remote, const char *local);
