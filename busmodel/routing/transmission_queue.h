/* busmodel/routing/transmission_queue.h: where messages wait for a link. Each foreign destination
 * has its own, so that one which is full or missing holds up no other. IBM writes it "xmitq". */
#pragma once
#include "busmodel/queue/queue.h"
#include "busmodel/routing/route.h"

/* Whether the first hop may have some of the waiting messages already, and what would tell. The
 * values are stored. */
typedef enum {
    DOUBT_NONE,
    DOUBT_STAMPS, /* It drops them if they come again by another route. */
    DOUBT_LINK,   /* Only the same link. */
} XmitqDoubt;

struct TransmissionQueue {
    ForeignBus *first_hop;
    char *target_bus;
    char *target_name; /* A queue, or a topic space. */
    bool is_topic;
    char *topic; /* Set where the first hop needs a link for each topic; else see ENVELOPE_TOPIC. */
    char *options; /* As in Route. */
    char *address; /* All of the above as an address. */
    /* It only keeps delayed messages until they are due, for a broker that would not. They then
     * join the address's other transmission queue, with new ids, so that no mark passes them. */
    bool holds_delayed;
    bool strict_order; /* Some sender's route asked for it. */
    XmitqDoubt doubt;
    char *key; /* In its first hop's table. */
    Queue *queue;
    int64_t progress_at; /* When a message last got through; monotonic. */
    void *transmitter;   /* For the layer that sends it, which is evicted when this is deleted. */
    struct LocalForwarder *forwarder; /* Instead, when it is emptied inside the process. */
};

/* Finds or makes the route's transmission queue. While that of an earlier first hop still holds
 * messages for the address, it is that one, so that new messages stay behind them. */
TransmissionQueue *xmitq_for(Route *route, GError **error);
/* The same, or the one that holds delayed messages. */
TransmissionQueue *xmitq_for_message(Route *route, const Message *message, GError **error);

/* The engine's own counterpart of a cluster's transmission queue; found or made. */
TransmissionQueue *xmitq_on_engine(const TransmissionQueue *shared, ForeignBus *engine);
/* Makes one that has no transmitter an engine's own. */
void xmitq_hand_over(TransmissionQueue *xmitq, ForeignBus *engine);

/* In the batch being filled. A doubt must be committed before the first message is sent. */
void xmitq_set_doubt(TransmissionQueue *xmitq, XmitqDoubt doubt);

void xmitq_note_progress(TransmissionQueue *xmitq);
/* Whether messages have waited for some seconds, and none has got through. */
bool xmitq_is_stalled(const TransmissionQueue *xmitq);
/* Of all that a first hop has had. */
XmitqCounts xmitqs_count(const ForeignBus *first_hop);

/* With any messages on it. The transmitter deletes transmission queues that stay empty. */
void xmitq_delete(TransmissionQueue *xmitq);

#define RECORD_XMITQ "lane" /* The stored name. */
bool xmitq_restore(Broker *broker, json_t *record);
