/* bridge/peer/peer.h: a connection with another bus or broker, whichever side made it.
 *
 * This folder speaks the link protocol, and serves what a peer attaches: a bus needs no foreign bus
 * entry to receive. The links that this side wants are in bridge/foreign/. */
#pragma once
#include "bridge/amqp/link.h"

typedef struct Peer Peer;

/* The peers of a process. Fill the first group and zero the rest. */
typedef struct {
    Network *network;
    bool (*serve)(Peer *peer, const Attach *attach, GError **error); /* See serve.h. */

    GQueue all;
} Peers;

typedef struct {
    void (*opened)(void *owner, Peer *peer); /* Only on a connection that we made. */
    void (*lost)(void *owner, const Peer *peer, const char *why);
} PeerCalls;

struct Peer {
    Peers *peers;
    Connection *connection;
    char *name; /* Of the bus at the other end. */
    /* A connector's; empty if it only reports a failure, and NULL from an older one. */
    char *engine;
    const PeerCalls *calls;
    void *owner; /* Whoever sends over it; NULL if it only serves the other end. */
    bool outbound, link_protocol;
    bool open;
    GList node;
};

/* Takes `stream`, which leads to `url`, and sends our open. */
Peer *peer_connected(Peers *peers, const ForeignBus *foreign, const char *url, Stream *stream,
                     const PeerCalls *calls, void *owner);

/* Whether an accepted connection's open comes from another bus, and not from a client. */
bool peer_recognise(const Open *open);
/* Takes over such a connection, whose bus and identity are set, and answers. NULL if it was
 * refused. */
Peer *peer_accept(Peers *peers, Connection *connection, const Open *open);
/* Closes an accepted connection that may no longer act as that bus. */
void peer_check_again(Peer *peer);

/* Frees it, and tells its owner why. `condition` may be NULL. */
void peer_close(Peer *peer, const char *condition, const char *why);
