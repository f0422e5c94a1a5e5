/* bridge/foreign/foreign_link.h: the link to one foreign bus, and the managed links that it keeps
 * up.
 *
 * A ForeignLink gets a connection, by dialling or by waiting for the foreign side. A ManagedLink is
 * one AMQP link that it wants on that connection: a transmission queue, a pull or a mapping. Each
 * heals by itself. */
#pragma once
#include "bridge/foreign/peer.h"
#include "bridge/foreign/profiles.h"
#include "bridge/net/dial.h"

typedef struct ManagedLink ManagedLink;
typedef struct InterestSender InterestSender;

struct ForeignLinks {
    Network *network;
    GQueue foreign_links, peers;
    GHashTable *receivers; /* Receiver, by the key of its marks. */
    struct event *sweep;
};

typedef enum { LINK_OUTBOUND, LINK_INBOUND, LINK_IN_PROCESS, LINK_INDIRECT } ForeignLinkMode;

struct ForeignLink {
    ForeignLinks *foreign_links;
    ForeignBus *foreign;
    Definition *definition; /* What it was made from. */
    const BrokerProfile *profile;
    ForeignLinkMode mode;
    bool stopped;

    Dial *dial;
    Peer *peer;
    struct event *timer; /* For the next attempt to connect. */
    size_t url_index;
    unsigned failures;
    char *error;   /* The last one, kept after recovery. */
    char *warning; /* About a store that went back in time. */
    int64_t error_at;

    GQueue managed_links;
    GHashTable *pulls, *mappings;    /* ManagedLink, by the name of its definition. */
    InterestSender *interest_sender; /* Tells the foreign bus our interest. */
    uint64_t xmitqs_closed;          /* Never ahead of the committed count. */
    int64_t xmitqs_attached;
    GList node;
};

ForeignLink *foreign_link_new(ForeignLinks *foreign_links, ForeignBus *foreign);
void foreign_link_free(ForeignLink *foreign_link);
/* Whether it still matches its foreign bus; if not, it is replaced. */
bool foreign_link_is_current(const ForeignLink *foreign_link);
/* Brings its managed links in line with the topology. */
void foreign_link_refresh(ForeignLink *foreign_link);
bool foreign_link_is_up(const ForeignLink *foreign_link);
const char *
foreign_link_url(const ForeignLink *foreign_link); /* The one in use or next to try; or NULL. */

/* Makes `peer`, which has opened, the link's connection. */
void foreign_link_connected(ForeignLink *foreign_link, Peer *peer);
void foreign_link_lost(ForeignLink *foreign_link, const char *why);

/* These log what differs from the text before, and keep it for `link show`. */
void foreign_link_fail(ForeignLink *foreign_link, const char *format, ...) G_GNUC_PRINTF(2, 3);
void foreign_link_warn(ForeignLink *foreign_link, const char *text);

typedef struct {
    const char *group;                   /* Where `link show` lists it; NULL for nowhere. */
    void (*start)(ManagedLink *managed); /* The link is up and the managed link has no link. */
    void (*free)(ManagedLink *managed);  /* Must call managed_link_clear. */
    void (*describe)(const ManagedLink *managed, json_t *row); /* May be NULL. */
} ManagedLinkCalls;

/* Embedded in its owner. */
struct ManagedLink {
    const ManagedLinkCalls *calls;
    ForeignLink *foreign_link;
    char *label;            /* For people: "pull from 'replies'". */
    Definition *definition; /* Of a pull or mapping. */
    AmqpLink *link;         /* From managed_link_attach's caller until managed_link_ended. */
    bool working;
    char *error;       /* Why it is not working, or what it waits for. */
    unsigned failures; /* In a row. Its owner zeroes this when a message gets through. */
    struct event *timer;
    GList node;
};

/* Takes `label`. It starts from the event loop. `definition` may be NULL. */
void managed_link_init(ManagedLink *managed, const ManagedLinkCalls *calls,
                       ForeignLink *foreign_link, char *label, Definition *definition);
void managed_link_clear(ManagedLink *managed); /* Detaches first. */
void managed_link_start_soon(ManagedLink *managed);

/* The attach of a new AMQP link, for the caller to complete, bind to `link` and open. `name` may
 * be NULL. */
Attach managed_link_attach(ManagedLink *managed, AmqpLink *link, bool sends, const char *name);
void managed_link_opened(ManagedLink *managed);
/* Notes the reason, and starts again after a back-off. */
void managed_link_ended(ManagedLink *managed, DetachCause cause, const Condition *why);
void managed_link_retry(ManagedLink *managed);
void managed_link_fail(ManagedLink *managed, const char *text);
void managed_link_recovered(ManagedLink *managed);

/* A delay with jitter that doubles with each failure, up to a few seconds. */
int64_t backoff_milliseconds(unsigned failures);
void timer_start(struct event *timer, int64_t milliseconds);
