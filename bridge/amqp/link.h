/* bridge/amqp/link.h: our end of an AMQP link, and its deliveries. Links that carry a queue's
 * messages are built on this: see incoming_link.h and outgoing_link.h. */
#pragma once
#include "bridge/amqp/connection.h"

typedef struct AmqpLink AmqpLink;

typedef enum {
    DETACH_SUSPENDED, /* By the peer, to come back. */
    DETACH_CLOSED,    /* By the peer, for good. */
    DETACH_ORDERLY,   /* With its session or connection, which the peer closed; or by us. */
    DETACH_LOST,      /* The connection broke. */
} DetachCause;

/* Any may be NULL. */
typedef struct {
    /* The peer answered our attach, and did not refuse. */
    void (*opened)(AmqpLink *link, const Attach *answer);
    void (*flow)(AmqpLink *link); /* Its credit changed, or the socket has room again. */
    void (*transfer)(AmqpLink *link, Delivery *delivery, const TransferFrame *frame);
    void (*disposition)(AmqpLink *link, Delivery *delivery, const Disposition *disposition);
    /* Called once, last; the owner frees the link here. `why` is the error, or NULL. For the
     * peer's detach, setting `error` answers with it. */
    void (*ended)(AmqpLink *link, DetachCause cause, const Condition *why, GError **error);
} AmqpLinkCalls;

/* Embedded in its owner. The texts last until `ended` returns. */
struct AmqpLink {
    const AmqpLinkCalls *calls;
    Connection *connection;
    char *name;
    char *address; /* Of the terminus at our end; or NULL. */
    bool sends;
    SettleMode settle_mode;
    uint64_t max_message_size; /* The peer's; 0 for none. */
    Outcome default_outcome;   /* Of a delivery that the peer settles without one. */
    WireMap properties;        /* For our attach. */

    bool open;     /* Our attach is sent. */
    bool draining; /* The peer awaits amqp_link_drained. */

    LinkHandle *proton;
    struct Session *session;
    uint32_t handle, remote_handle;
    uint32_t granted,
        delivery_limit; /* Of the peer's last flow: its credit, and where that ends. */
    bool drained, echoing;
    const Condition *failure;    /* Ends it at the next flush; or NULL. */
    GByteArray *source, *target; /* Encoded, until our attach is sent. */
    GList connection_node, session_node, unsent_node, blocked_node, owing_node, failed_node;
};

/* Overwrites `link`. Our attach will repeat the termini of `attach`. */
void amqp_link_bind(AmqpLink *link, const AmqpLinkCalls *calls, Connection *connection,
                    const Attach *attach);
/* Replaces the terminus at our end: a sender's source, or a receiver's target. */
void amqp_link_set_terminus(AmqpLink *link, const Terminus *terminus);
/* Sends our attach. If the peer's limits forbid it, the link or connection ends at the next flush.
 */
void amqp_link_open(AmqpLink *link);

/* Ends the peer's older link of this name with amqp:link:stolen, on whichever connection it is. */
void amqp_link_take_name(AmqpLink *link);
/* The link that has taken this one's name; or NULL. */
AmqpLink *amqp_link_namesake(const AmqpLink *link);

/* Calls `ended` now, then detaches: with `closed` for good. `condition` may be NULL. */
void amqp_link_end(AmqpLink *link, bool closed, const char *condition, const char *description);
/* Sends a closing detach. `ended` is called when the peer's comes. */
void amqp_link_request_close(AmqpLink *link);
/* Logs why at `level`, and ends it for good. */
void amqp_link_close(AmqpLink *link, GLogLevelFlags level, const char *condition,
                     const char *description);

/* The same at the next flush, for where a link must not end at once. `why` is kept. */
void amqp_link_close_soon(AmqpLink *link, const Condition *why);

uint32_t amqp_link_credit(const AmqpLink *link);
uint32_t amqp_link_unsettled(const AmqpLink *link);
void amqp_link_grant(AmqpLink *link, uint32_t credit);
/* Says that nothing is left to send, so that the rest of the credit goes. */
void amqp_link_drained(AmqpLink *link);

/* Whether the socket takes more. If not, `link` gets `flow` when that changes. */
bool amqp_link_has_room(AmqpLink *link);
/* Sends a whole message, settled if the link's mode says so. It needs credit. */
void amqp_link_send(AmqpLink *link, uint64_t tag, Bytes message);

Bytes delivery_tag(Delivery *delivery);
bool delivery_is_settled(Delivery *delivery); /* By the peer. */
/* Frees it. `state` is an outcome's descriptor or 0, and is left out if the peer has settled. */
void delivery_settle(Delivery *delivery, uint64_t state);
