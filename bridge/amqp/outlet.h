/* bridge/amqp/outlet.h: a link that a queue's messages leave on, to a client or a foreign bus.
 * It follows credit and the socket, sends large messages in slices, and tracks what is unsettled.
 */
#pragma once
#include "bridge/amqp/turn.h"
#include "busmodel/consumer.h"

typedef struct Outlet Outlet;

/* What is about to be sent. Its tag is the entry's id (8 bytes, big-endian) and priority (1). */
typedef struct {
    const Entry *entry;
    Message *message;    /* A reference, which may be swapped for an edited copy. */
    const char *refusal; /* If set, nothing is sent and the entry is rejected for this. */
    GByteArray *head;    /* Holds the header. Delivery annotations may be appended. */
} Departure;

/* What the peer said of a delivery. */
typedef struct {
    uint64_t state;  /* AMQP_ACCEPTED, _REJECTED, _RELEASED or _MODIFIED; 0 if settled with none. */
    Outcome outcome; /* What that means from a client. */
    const char *condition, *description; /* Of a rejection; or NULL. */
    uint64_t transaction;                /* 0 for none. */
} Verdict;

/* All but `ended` may be NULL. */
typedef struct {
    void (*prepare)(Outlet *outlet, Departure *departure);
    /* Must settle `entry`, and may then end the endpoint. NULL settles with `outcome`. */
    void (*verdict)(Outlet *outlet, Entry *entry, const Verdict *verdict);
    void (*opened)(Outlet *outlet); /* As in EndpointCalls. */
    /* As in EndpointCalls, after the unsettled entries went back and the consumer detached. An
     * eviction comes here too; `evicted` is then set, and the queue may be gone. */
    void (*ended)(Outlet *outlet, Ending ending, const pn_condition_t *why, GError **error);
} OutletCalls;

/* Embedded in its owner, zeroed. */
struct Outlet {
    Endpoint endpoint;
    Consumer consumer;
    const OutletCalls *calls;
    bool presettled;  /* Sends settled, so at most once. */
    bool counts_loss; /* A lost connection counts as a failed delivery of what was unsettled. */
    bool evicted;
    Outcome default_outcome; /* Of a delivery that is settled without one. */

    bool held;
    GQueue unsettled; /* Deliveries. */
    GByteArray *head;
    struct Sending *sending; /* A large message on its way out. */
    Turn turn;
    uint64_t postponed; /* The id of an entry that waits for that turn; or 0. */
    uint8_t postponed_level;
    GPtrArray *to_settle; /* Deliveries whose peer awaits our settlement, each with its batch. */
    Waiter commit;
};

void outlet_bind(Outlet *outlet, const OutletCalls *calls, Connection *connection, pn_link_t *link);

/* Starts consuming, once the owner has set `consumer.browser` and `consumer.overrides` if it needs
 * them. `selector` may be NULL, and is taken. The owner opens the link. */
bool outlet_start(Outlet *outlet, Queue *queue, Selector *selector, GError **error);

/* While held, it starts no delivery. */
void outlet_hold(Outlet *outlet, bool held);

/* What a delivery state means from a client. */
Outcome outcome_of(const WireValue *state, Outcome otherwise);
