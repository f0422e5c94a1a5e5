/* bridge/amqp/connection.h: one AMQP connection, whichever side made it.
 *
 * This folder is the AMQP engine, and the only user of Proton. Proton gets one validated frame at a
 * time, and its events are handled before the next, so handlers are given the fields that Proton
 * hides. Transfer payloads go around Proton, straight into and out of their message. Nothing is
 * written until network_flush. */
#pragma once
#include "bridge/amqp/performatives.h"
#include "bridge/net/stream.h"
#include "busmodel/broker/broker.h"
#include "busmodel/paging/budget.h"
#include <event2/event.h>

typedef struct Connection Connection;

/* What the connections of a process share. Fill the first group and zero the rest. */
typedef struct {
    struct event_base *base;
    const Limits *limits;
    Broker *broker; /* NULL in a client, which then cannot use incoming links and outgoing links. */

    GQueue connections, unflushed, paused;
    GQueue leaving; /* Closed, and saying goodbye. */
    GQueue starved; /* Incoming links that are owed credit. */

    GQueue paged_in; /* Outgoing links whose next chunk has been read. */

    GHashTable *named_links; /* See amqp_link_take_name. */
    uint64_t last_id;
    uint8_t *input; /* Shared read buffer. */
    size_t input_size;
    Delivery *accepted[32]; /* See delivery_accept_soon. */
    size_t accepted_count;
} Network;

typedef struct {
    void (*opened)(Connection *connection, const Open *open);
    /* The peer attached a new link. Bind a link and open it (now or later), or fail. May be NULL.
     */
    bool (*attached)(Connection *connection, const Attach *attach, GError **error);
    /* Called once, after every link has ended. The connection is then off limits. */
    void (*closed)(Connection *connection, const char *why);
} ConnectionCalls;

struct Connection {
    Network *network;
    const ConnectionCalls *calls; /* A handler may pass the connection on by replacing these. */
    void *owner;
    /* The peer acknowledged, in this transaction, a message that it no longer holds. May be NULL.
     */
    void (*acknowledged_late)(Connection *connection, uint64_t transaction);
    uint64_t id;
    Stream *stream;
    char *container,
        *remote_container; /* Ours, which the owner sets; and the peer's. Freed here. */
    WireMap properties;    /* For our open. */

    Bus *bus; /* Set by the owner; the connection is closed if the bus goes. */
    Identity identity;
    const char *refusal;   /* The one condition that the peer takes as final for a link; or NULL. */
    const char *role;      /* For lists: "client", "mqlight" or "link". */
    char *listener;        /* The URL that accepted it; NULL if we made it. Freed here. */
    bool may_be_anonymous; /* Its listener allows that even when users exist. */
    int64_t since;         /* Epoch milliseconds. */
    uint64_t received, sent; /* Messages. */
    GQueue links;

    struct ConnectionIo *io;
    GList network_node;
};

/* Takes `stream`. `unread` is handled from the event loop. */
Connection *connection_new(Network *network, Stream *stream, Bytes unread,
                           const ConnectionCalls *calls, void *owner);

/* Sends our open, with `container` and `properties`. Either argument may be NULL; `offered` is as
 * for wire_put_symbols. */
void connection_open(Connection *connection, const char *hostname, const char *offered);
/* Answers the peer's open with a close. `invalid_field` names the field at fault, or is NULL. */
void connection_refuse(Connection *connection, const char *condition, const char *description,
                       const char *invalid_field);
/* Sends our close. Links go on, and `closed` is called, when the peer's comes. */
void connection_request_close(Connection *connection);
/* Ends its links and calls `closed` now, then says goodbye. `condition` may be NULL. */
void connection_close(Connection *connection, const char *condition, const char *description);

/* Has the next network_flush look at it. */
void connection_touch(Connection *connection);

/* Whether we began sessions, and the peer has ended them all. */
bool connection_lost_its_sessions(const Connection *connection);

/* Stops reading, and goes on. */
void connection_pause(Connection *connection);
void connection_resume(Connection *connection);

/* Writes what is pending, and frees connections that are finished. Call once a loop iteration, and
 * do not wait for events while `unflushed` has more. */
void network_flush(Network *network);
/* Drops every connection at once. */
void network_clear(Network *network);

/* The AMQP condition for refusing a link on this connection. */
const char *connection_condition(const Connection *connection, const GError *error);
