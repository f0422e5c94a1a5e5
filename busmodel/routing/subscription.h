/* busmodel/routing/subscription.h: the queues behind a topic space, and how long each kind lives.
 */
#pragma once
#include "busmodel/queue/queue.h"
#include "busmodel/routing/route.h"
#include "busmodel/routing/topic_tree.h"
#include "busmodel/selector/selector.h"

typedef enum {
    SUBSCRIPTION_TEMPORARY,
    SUBSCRIPTION_DURABLE,
    SUBSCRIPTION_DSUB,
    SUBSCRIPTION_SHARED_DURABLE,
    SUBSCRIPTION_SHARED_VOLATILE,
    SUBSCRIPTION_MQLIGHT_PRIVATE,
    SUBSCRIPTION_MQLIGHT_SHARED,
    SUBSCRIPTION_PROXY, /* Another bus's subscribers. Its client is that "bus/topic space". */
} SubscriptionKind;

const char *subscription_kind_name(SubscriptionKind kind);

/* Zeroed means not known yet. */
typedef struct {
    bool known;
    uint64_t generation;
    bool granted; /* Its owner may receive from the topic space, through the alias that it used. */
} AccessCache;

struct Subscription {
    SubscriptionKind kind;
    Destination *space;
    char *key;
    char *client; /* Empty where the kind is not tied to one. */
    char *name;
    char *address;             /* The source as its subscriber wrote it. */
    char *pattern;             /* NULL for a proxy. */
    GHashTable *patterns;      /* A proxy's, or NULL: see mapping/interest.h. */
    uint64_t refused_patterns; /* Those that were past a limit. */
    Selector *selector;        /* Or NULL. */
    char *no_local;            /* The container id whose publications it skips; or NULL. */
    Identity owner;
    AccessCache access;
    bool trusted; /* Last opened by the bridge, or before any user existed: no role is checked. */
    uint32_t ttl; /* MQ Light: seconds that it outlives its last subscriber. */
    int64_t ends_at;  /* While that counts down: the date, which is stored; else 0. */
    int64_t deadline; /* The same on the monotonic clock. */
    bool overgrown;   /* It ends at the next sweep. */
    Queue *queue;

    TopicBinding *binding; /* Of `pattern`; or NULL. */
    uint64_t last_match;   /* So that overlapping patterns queue a publication once. */
    GList space_node, abandoned_node;
};

typedef struct {
    SubscriptionKind kind;
    const char *client, *name;
    const char *address;
    const char *selector, *no_local; /* Each may be NULL. */
    uint32_t ttl;
    bool joins; /* It leaves the earlier subscribers attached, whatever the kind. */
    const Identity *who;
} SubscriptionRequest;

/* Finds, makes or replaces the subscription for a receiver whose source resolved to `route`. For
 * the kinds with one subscriber, an earlier one is evicted. */
Subscription *subscription_open(const Route *route, const SubscriptionRequest *request,
                                GError **error);

/* After a subscriber has detached; `closed` is the flag of its detach. May delete it. */
void subscription_leave(Subscription *subscription, bool closed);

Subscription *subscription_find(const Bus *bus, SubscriptionKind kind, const char *client,
                                const char *name);

/* Whether `who` may resume or end it. */
bool subscription_check_owner(const Subscription *subscription, const Identity *who,
                              GError **error);

/* Whether a publication on `topic` may go to this subscription, as wildcards can span subtrees
 * with different roles. Asked for each match while roles are enforced. */
bool subscription_may_receive(Subscription *subscription, const char *topic);

/* With its messages. Its subscribers are evicted. */
void subscription_delete(Subscription *subscription, const char *reason);

TopicSyntax subscription_syntax(const Subscription *subscription);

#define RECORD_SUBSCRIPTION "subscription"
bool subscription_restore(Broker *broker, json_t *record);
/* Marks one that is not durable for ending, if its subscriber has fallen so far behind that other
 * producers would have to wait. */
void subscription_check_backlog(Subscription *subscription);
/* Deletes those, and those whose ttl has run out. */
void subscriptions_sweep(Broker *broker);
