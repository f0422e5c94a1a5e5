/* bridge/link/link.h: the link to one foreign bus, and the duties that it keeps up.
 *
 * A Link gets a connection, by dialling or by waiting for the far side. A Duty is one AMQP link
 * that it wants on that connection: a lane, a pull or a mapping. Each heals by itself. */
#pragma once
#include "bridge/link/kinds.h"
#include "bridge/link/peer.h"
#include "bridge/net/dial.h"

typedef struct Duty Duty;
typedef struct Herald Herald;

struct Links {
    Server *server;
    GQueue links, peers;
    GHashTable *receivers; /* Receiver, by the key of its marks. */
    struct event *sweep;
};

typedef enum { LINK_DIALS, LINK_INBOUND, LINK_IN_PROCESS, LINK_INDIRECT } LinkMode;

struct Link {
    Links *links;
    ForeignBus *foreign;
    Definition *definition; /* What it was made from. */
    const Kind *kind;
    LinkMode mode;
    bool stopped;

    Dial *dial;
    Peer *peer;
    struct event *timer; /* For the next attempt to dial, or to reroute. */
    size_t url_index;
    unsigned failures;
    char *error;   /* The last one, kept after recovery. */
    char *warning; /* About a store that went back in time. */
    int64_t error_at;

    GQueue duties;
    GHashTable *pulls, *mappings; /* Duty, by the name of its definition. */
    Herald *herald;               /* Tells the far bus our interest. */
    uint64_t lanes_closed;        /* Never ahead of the committed count. */
    int64_t lanes_attached;
    GList links_link;
};

Link *link_new(Links *links, ForeignBus *foreign);
void link_free(Link *link);
/* Whether it still matches its foreign bus; if not, it is replaced. */
bool link_is_current(const Link *link);
/* Brings its duties in line with the topology. */
void link_refresh(Link *link);
bool link_is_up(const Link *link);
const char *link_url(const Link *link); /* The one in use or next to try; or NULL. */

/* Makes `peer`, which has opened, the link's connection. */
void link_connected(Link *link, Peer *peer);
void link_lost(Link *link, const char *why);

/* These log what differs from the text before, and keep it for `link show`. */
void link_fail(Link *link, const char *format, ...) G_GNUC_PRINTF(2, 3);
void link_warn(Link *link, const char *text);

typedef struct {
    const char *group;         /* Where `link show` lists it; NULL for nowhere. */
    void (*start)(Duty *duty); /* The link is up and the duty has no endpoint. */
    void (*free)(Duty *duty);  /* Must call duty_clear. */
    void (*describe)(const Duty *duty, json_t *row); /* May be NULL. */
} DutyCalls;

/* Embedded in its owner. */
struct Duty {
    const DutyCalls *calls;
    Link *link;
    char *label;            /* For people: "pull from 'replies'". */
    Definition *definition; /* Of a pull or mapping. */
    Endpoint *endpoint;     /* From duty_attach's caller until duty_ended. */
    bool working;
    char *error;       /* Why it is not working, or what it waits for. */
    unsigned failures; /* In a row. Its owner zeroes this when a message gets through. */
    struct event *timer;
    GList link_link;
};

/* Takes `label`. It starts from the event loop. `definition` may be NULL. */
void duty_init(Duty *duty, const DutyCalls *calls, Link *link, char *label, Definition *definition);
void duty_clear(Duty *duty); /* Detaches first. */
void duty_start_soon(Duty *duty);

/* A new AMQP link, for the caller to bind to `endpoint` and open. `name` may be NULL. */
pn_link_t *duty_attach(Duty *duty, Endpoint *endpoint, bool sends, const char *name);
void duty_opened(Duty *duty);
/* Notes the reason, and starts again after a back-off. */
void duty_ended(Duty *duty, Ending ending, const pn_condition_t *why);
void duty_retry(Duty *duty);
void duty_fail(Duty *duty, const char *text);
void duty_recovered(Duty *duty);

/* A delay with jitter that doubles with each failure, up to a few seconds. */
int64_t backoff_milliseconds(unsigned failures);
void timer_start(struct event *timer, int64_t milliseconds);

/* "DESCRIPTION (CONDITION)", from whichever of them is not NULL. */
char *refusal_text(const char *condition, const char *description);
