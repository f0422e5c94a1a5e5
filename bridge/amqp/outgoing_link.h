/* bridge/amqp/outgoing_link.h: a link that a queue's messages leave on, to a client or a foreign
 * bus. It follows credit and the socket, sends large messages in slices, and tracks what is
 * unsettled.
 */
#pragma once
#include "bridge/amqp/link.h"
#include "busmodel/paging/pager.h"

typedef struct OutgoingLink OutgoingLink;

/* What is about to be sent. Its tag is the entry's id (8 bytes, big-endian) and priority (1). */
typedef struct {
    const Entry *entry;
    Message *message;    /* A reference, which may be swapped for an edited copy. */
    const char *refusal; /* If set, nothing is sent and the entry is rejected for this. */
    bool deferred;    /* If set, nothing is sent and the entry goes back. Suspend the link too. */
    GByteArray *head; /* Holds the header. Delivery annotations may be appended. */
} OutgoingMessage;

/* All but `ended` may be NULL. */
typedef struct {
    void (*prepare)(OutgoingLink *outgoing, OutgoingMessage *prepared);
    /* Must settle `entry`, and may then end the link. NULL settles with `outcome`. */
    void (*disposition)(OutgoingLink *outgoing, Entry *entry, const Disposition *disposition);
    void (*opened)(OutgoingLink *outgoing, const Attach *answer); /* As in AmqpLinkCalls. */
    /* As in AmqpLinkCalls, after the unsettled entries went back and the consumer detached. An
     * eviction comes here too. If `evicted` is set, the queue is gone or is another's. */
    void (*ended)(OutgoingLink *outgoing, DetachCause cause, const Condition *why, GError **error);
} OutgoingLinkCalls;

/* Embedded in its owner, zeroed. */
struct OutgoingLink {
    AmqpLink link;
    Consumer consumer;
    const OutgoingLinkCalls *calls;
    bool presettled;  /* Sends settled, so at most once. */
    bool needs_value; /* A spooled body is made one amqp-value before `prepare`. */
    bool evicted;
    bool timed_out;        /* Past acknowledge_timeout_seconds. */
    Outcome final_outcome; /* Of what is unsettled when the peer ends the link in order. */

    bool suspended;
    GQueue unsettled; /* Deliveries. */
    GByteArray *head;
    struct Sending *sending; /* A large message on its way out. */
    PageReader reader;
    GList paged_in_node;
    Message *converting; /* Waits for its body; or NULL. */
    EntryRef converting_entry;
    Waiter converted;
    CommitFifo to_settle; /* Deliveries whose peer awaits our settlement. */
};

void outgoing_link_bind(OutgoingLink *outgoing, const OutgoingLinkCalls *calls,
                        Connection *connection, const Attach *attach);

/* Starts consuming, once the owner has set `consumer.browser` and `consumer.overrides` if it needs
 * them. `selector` may be NULL, and is taken. The owner opens the link. */
bool outgoing_link_start(OutgoingLink *outgoing, Queue *queue, Selector *selector, GError **error);

/* While suspended, it starts no delivery. */
void outgoing_link_suspend(OutgoingLink *outgoing, bool suspended);

/* NULL for a consumer within the process. */
const OutgoingLink *outgoing_link_of(const Consumer *consumer);

/* Goes on with the links whose chunks have been read. Call once a loop iteration. */
void outgoing_links_resume(Network *network);
