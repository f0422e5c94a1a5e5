/* bridge/foreign/foreign_link.h: gets and keeps the connection to one foreign bus, by connecting or
 * by waiting for the foreign side. The AMQP links on it are in managed_link.h. */
#pragma once
#include "bridge/net/sasl_client.h"
#include "bridge/peer/peer.h"

typedef struct ForeignLink ForeignLink;

typedef struct {
    void (*connected)(ForeignLink *link);
    void (*disconnecting)(ForeignLink *link); /* We are about to close the connection. */
} ForeignLinkCalls;

struct ForeignLink {
    const ForeignLinkCalls *calls;
    Peers *peers;
    ForeignBus *foreign;
    /* As they were when it was made. A change replaces the link. */
    Definition *definition;
    const BrokerProfile *profile;
    ForeignMode mode;
    bool stopped;

    SaslClient *attempt;
    Peer *peer;
    struct event *timer; /* For the next attempt to connect. */
    size_t url_index;
    unsigned failures;
    int64_t connected_at, error_at; /* Monotonic. */
    char *error;                    /* The last one, kept after recovery. */
    char *warning;                  /* Stays until the link is replaced. */

    /* Kept by its managed links. */
    GQueue managed_links;
    GHashTable *named; /* The same, by label. */
    unsigned changes;  /* Of the topology, since it was made. */
    int64_t xmitqs_attached;
    GQueue xmitqs_queued;        /* Transmitters that wait for one of those to detach. */
    uint64_t xmitqs_closed;      /* Never ahead of the committed count. */
    bool counts_compared;        /* With those of this connection's peer. */
    struct SendPolicy *isolated; /* See send_policy.h. */
    GList node;
};

/* `foreign` is outbound or inbound. */
ForeignLink *foreign_link_new(Peers *peers, ForeignBus *foreign, const ForeignLinkCalls *calls);
void foreign_link_disconnect(ForeignLink *link, const char *condition, const char *why);
void foreign_link_free(ForeignLink *link); /* Once it is disconnected and has no managed links. */

/* Whether it still matches its foreign bus. */
bool foreign_link_is_current(const ForeignLink *link);
const char *foreign_link_url(const ForeignLink *link); /* In use or next to try; or NULL. */

static inline bool foreign_link_is_up(const ForeignLink *link)
{
    return link->peer != NULL && link->peer->open;
}

static inline Network *foreign_link_network(const ForeignLink *link)
{
    return link->peers->network;
}

/* Makes `peer`, which has opened, the link's connection. */
void foreign_link_use(ForeignLink *link, Peer *peer);

/* These log what differs from the text before, and keep it for `link show`. */
void foreign_link_fail(ForeignLink *link, const char *format, ...) G_GNUC_PRINTF(2, 3);
void foreign_link_warn(ForeignLink *link, const char *text);

void timer_start(struct event *timer, int64_t milliseconds);
