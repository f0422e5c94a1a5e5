/* bridge/foreign/peer.h: a connection with another bus or broker, whichever side dialled. */
#pragma once
#include "bridge/amqp/link.h"
#include "bridge/foreign/foreign_links.h"

typedef struct ForeignLink ForeignLink;

typedef struct {
    ForeignLinks *foreign_links;
    Connection *connection;
    char *name;                /* Of the bus at the other end. */
    ForeignLink *foreign_link; /* The one whose managed links it carries; NULL if we only serve the
                                  other end. */
    bool dialled, link_protocol;
    bool open;

    bool compared; /* Its counts of deliveries with ours. */
    int64_t opened_at;
    GList node;
} Peer;

/* Takes `stream`, and speaks first. The link hears of it through foreign_link_connected or
 * foreign_link_lost. */
Peer *peer_dialled(ForeignLink *foreign_link, Stream *stream);

/* As foreign_links_adopt. */
bool peer_adopt(ForeignLinks *foreign_links, Connection *connection, const Open *open);
/* Closes an adopted connection whose user may no longer act as that bus. */
void peer_check_again(Peer *peer);

/* Frees it, and tells its link why. `condition` may be NULL. */
void peer_close(Peer *peer, const char *condition, const char *why);
