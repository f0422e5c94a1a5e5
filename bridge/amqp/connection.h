/* bridge/amqp/connection.h: one AMQP connection, accepted or dialled, on Proton's driver.
 *
 * Proton gets one validated frame at a time, and its events are handled before the next, so the
 * handlers can read what Proton hides from `frame`. Transfer payloads go around Proton, straight
 * into their message. Nothing is written until network_flush. */
#pragma once
#include "bridge/amqp/frame_validator.h"
#include "bridge/net/stream.h"
#include "busmodel/broker/broker.h"
#include "busmodel/queue/budget.h"
#include <event2/event.h>
#include <proton/connection_driver.h>
#include <proton/engine.h>

typedef struct Connection Connection;
typedef struct AmqpLink AmqpLink;

/* What the connections of a process share. Fill the first group and zero the rest. */
typedef struct {
    struct event_base *base;
    const Limits *limits;
    Broker *broker; /* NULL in a client, which then cannot use incoming links and outgoing links. */

    GQueue connections, unflushed, paused;
    GQueue leaving; /* Closed, and saying goodbye. */
    GQueue starved; /* Incoming links that are owed credit. */
    GQueue large;   /* Incoming links in the middle of a message, oldest first. */

    GQueue permit_holders, permit_waiters; /* See large_message_permit.h. */

    uint64_t last_id;
    uint8_t *input; /* Shared read buffer. */
    size_t input_size;
    pn_delivery_t *accepted[32]; /* See amqp_link_accept_soon. */
    size_t accepted_count;
} Network;

typedef enum {
    DETACH_SUSPENDED, /* By the peer, to come back. */
    DETACH_CLOSED,    /* By the peer, for good. */
    DETACH_ORDERLY,   /* With its session or connection, which the peer closed; or by us. */
    DETACH_LOST,      /* The connection broke. */
} DetachCause;

/* All but `ended` may be NULL. */
typedef struct {
    void (*opened)(AmqpLink *link); /* The peer answered our attach, and did not refuse. */
    void (*flow)(AmqpLink *link);   /* Its credit changed, or the socket has room again. */
    void (*delivery)(AmqpLink *link, pn_delivery_t *delivery); /* Transfer or disposition. */
    /* Called once, last; the owner frees the link here. `why` is the error, or NULL. For the
     * peer's detach, setting `error` answers with it. */
    void (*ended)(AmqpLink *link, DetachCause cause, const pn_condition_t *why, GError **error);
} AmqpLinkCalls;

/* Our side of a link. Embedded in its owner. */
struct AmqpLink {
    const AmqpLinkCalls *calls;
    Connection *connection;
    pn_link_t *proton;
    GList connection_node, blocked_node;
};

typedef struct {
    void (*opened)(Connection *connection); /* The peer's open is in `frame`. */
    /* The peer attached a new link. Bind a link and open it (now or later), or fail. */
    bool (*attached)(Connection *connection, pn_link_t *proton, GError **error);
    /* Called once, after every link has ended. The connection is then off limits. */
    void (*closed)(Connection *connection, const char *why);
} ConnectionCalls;

struct Connection {
    Network *network;
    const ConnectionCalls *calls; /* A handler may pass the connection on by replacing these. */
    void *owner;
    uint64_t id;
    Stream *stream;
    pn_connection_driver_t driver;
    const Frame *frame; /* The one being handled. */

    Bus *bus; /* Set by the owner; the connection is closed if the bus goes. */
    Identity identity;
    const char *refusal;   /* The one condition that the peer takes as final for a link; or NULL. */
    const char *role;      /* For lists: "client", "mqlight" or "link". */
    bool may_be_anonymous; /* Its listener allows that even when users exist. */
    int64_t since;         /* Epoch milliseconds. */
    uint64_t received, sent; /* Messages. */
    GQueue links;

    struct ConnectionIo *io;
    GList network_node;
};

/* Takes `stream`. `unread` is handled from the event loop. To speak first, set the container on
 * `driver.connection` and open it. */
Connection *connection_new(Network *network, Stream *stream, Bytes unread,
                           const ConnectionCalls *calls, void *owner);

/* Ends its links and calls `closed` now, then says goodbye. `condition` may be NULL. */
void connection_close(Connection *connection, const char *condition, const char *description);

/* Call after changing anything in Proton from outside this connection's own handlers. */
void connection_touch(Connection *connection);

/* Whether more may be sent. If not, `link` gets `flow` when that changes. */
bool connection_has_room(Connection *connection, AmqpLink *link);
/* Counts bytes given to pn_link_send against that room. With `now`, has Proton frame them. */
void connection_wrote(Connection *connection, size_t size, bool now);

/* Stops reading, and goes on. */
void connection_pause(Connection *connection);
void connection_resume(Connection *connection);

/* Writes what is pending, and frees connections that are finished. Call once a loop iteration, and
 * do not wait for events while `unflushed` has more. */
void network_flush(Network *network);
/* Drops every connection at once. */
void network_clear(Network *network);

void amqp_link_bind(AmqpLink *link, const AmqpLinkCalls *calls, Connection *connection,
                    pn_link_t *proton);
/* Calls `ended` now, then detaches: with `closed` for good. `condition` may be NULL. */
void amqp_link_end(AmqpLink *link, bool closed, const char *condition, const char *description);
/* Logs why at `level`, and ends it for good. */
void amqp_link_close(AmqpLink *link, GLogLevelFlags level, const char *condition,
                     const char *description);

/* Accepts a delivery together with those that follow it in the input: each settlement between two
 * frames would cost Proton an event. */
void amqp_link_accept_soon(AmqpLink *link, pn_delivery_t *delivery);
/* From `ended`: accepts a delivery after the next commit, though its link has gone by then. */
void amqp_link_accept_later(AmqpLink *link, pn_delivery_t *delivery);

/* The transaction that a delivery state names, with `outcome` set to what it wraps; else 0, with
 * `outcome` set to the state. */
uint64_t transaction_of_state(const WireValue *state, WireValue *outcome);
/* Our transaction ids are eight bytes; any other id reads as one that does not exist. */
uint64_t transaction_of_id(const WireValue *id);

/* The AMQP condition for a model error. */
const char *condition_of(const GError *error);
/* The same for refusing a link on this connection. */
const char *connection_condition(const Connection *connection, const GError *error);
