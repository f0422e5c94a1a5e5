/* busmodel/routing/transmission_queue.h: where messages wait for a link. Each foreign destination
 * has its own, so that one which is full or missing holds up no other. IBM writes it "xmitq". */
#pragma once
#include "busmodel/queue/queue.h"
#include "busmodel/routing/route.h"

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

#define RECORD_XMITQ "lane" /* The stored name. */
bool xmitq_restore(Broker *broker, json_t *record);
