/* busmodel/routing/route.h: the one resolver, from what a client says to a bus and a destination.
 */
#pragma once
#include "busmodel/bus/bus.h"
#include "busmodel/security/access.h"
#include "busmodel/topology/address.h"
#include "busmodel/topology/dialect.h"

/* After TYPE_OPEN, in the order of x-opt-jms-dest. */
typedef enum {
    TYPE_OPEN,
    TYPE_QUEUE,
    TYPE_TOPIC,
    TYPE_TEMPORARY_QUEUE,
    TYPE_TEMPORARY_TOPIC,
} DestinationType;

/* As the capability is spelled; "" for TYPE_OPEN. */
const char *destination_type_name(DestinationType type);

/* All that can say where a message goes or comes from. Zeroed members say nothing. */
typedef struct {
    Role role; /* ROLE_SEND, ROLE_RECEIVE or ROLE_BROWSE. */
    DestinationType capability;
    const char *address; /* The link's target or source. */
    DestinationType annotation;
    const char *to;
    const char *topic; /* Replaces the address's own, for a transmission queue that carries many. */
    const ListenerDialect *dialect; /* The sender's. */
    bool explain;                   /* Fill the route's `steps`. */
} RouteRequest;

typedef struct {
    uint64_t generation, deletions; /* The broker's, which tell how long the pointers below hold. */
    DestinationType type;
    const char *rule; /* Which row of the rules chose the type. */
    char *warning;    /* A prefix lost to a capability; or NULL. */
    Address address;  /* As the client wrote it, parsed. */
    char *topic;      /* The topic or pattern; NULL for a queue. */

    Bus *bus; /* The bus of this process where the route ends or leaves. */
    bool ends_at_temporary;
    Destination *destination; /* A queue or topic space; or NULL, and then: */
    ForeignBus *first_hop;
    char *target_bus, *target_name; /* The name is a queue's or a topic space's. */
    char *options;                  /* Of the address, for a JMS connector; or NULL. */
    TransmissionQueue *xmitq;       /* Found on the first send. */
    bool reroutes;                  /* It empties the transmission queue of an earlier first hop. */

    Policy overrides;     /* What aliases set. */
    Policy policy;        /* In force. Towards a foreign bus, what nobody set stays unset. */
    GPtrArray *path;      /* The definitions passed, borrowed. */
    GPtrArray *mediators; /* Those with `mediations`, routing path included; or NULL. */
    GArray *rules;        /* Theirs, compiled on the first send. */
    bool sent_to_topic;   /* Whatever a routing path made of it. */
    GPtrArray *steps;     /* Sentences, when asked for. */
} Route;

/* Whether the link alone settles the type and name, so that each message need not. */
bool route_request_is_fixed(const RouteRequest *route_request);

/* Checks `who`'s role, send_allowed and the topic too. */
Route *route_resolve(Bus *bus, const Identity *who, const RouteRequest *route_request,
                     GError **error);
void route_free(Route *route);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Route, route_free)

/* Keeps a link's last route for as long as request and topology stay the same. Zeroed is empty. */
typedef struct {
    Route *route;
    bool settled;
    DestinationType annotation;
    char *to, *topic;
} RouteCache;

/* The route for one message on a link that makes this request; borrowed until the next call. */
Route *route_cached(RouteCache *cache, Bus *bus, const Identity *who, const RouteRequest *link,
                    const Message *message, GError **error);
void route_cache_clear(RouteCache *cache);
