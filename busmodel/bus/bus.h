/* busmodel/bus/bus.h: the running buses with their destinations and foreign buses, and what
 * anybody may read of the broker that owns them. */
#pragma once
#include "busmodel/base/configured_limits.h"
#include "busmodel/commit/pipeline.h"
#include "busmodel/topology/policy.h"
#include "busmodel/topology/profile.h"

/* A queue, topic space or alias. */
struct Destination {
    Bus *bus;
    char *name;
    DefinitionKind kind;
    Definition *definition; /* NULL for a temporary destination. */
    Policy policy;          /* Only what it sets itself. */
    const void *creator;    /* Of a temporary destination: the only one who may consume. */
    Queue *queue;           /* Of a queue. */
    TopicTree *topics;      /* Of a topic space, with Subscription values. */
    GQueue subscriptions;
    const char *shared_with; /* Of a topic space: the old bus that shares it; or NULL. */
    uint64_t published;
    unsigned mappings;         /* Of a topic space: those that bring it publications. */
    struct Interest *interest; /* While there are any; see mapping/interest.h. */
};

/* What a pull takes from a foreign bus, and where that goes. */
typedef struct {
    char *from, *to;
    /* The rest may be absent. */
    char *selector;
    char *source;  /* What to take from, where `from` is only a name for people. */
    char *seen_as; /* A publication that has this line in ENVELOPE_SEEN is here already. */
    uint64_t move; /* The id of the queue whose move takes the messages, in place of `to`. */
} PullRule;

/* What became of messages that waited for a link. */
typedef struct {
    uint64_t expired, dead_lettered;
} XmitqCounts;

struct ForeignBus {
    Bus *bus; /* The local bus that defines it. */
    char *name;
    Definition *definition;
    Policy policy;
    const BrokerProfile *profile;
    ForeignMode mode;
    ForeignBus *next_hop; /* NULL unless messages for it take another's link. */
    /* Its last definition without a next hop, while that link has work left. `profile` and `mode`
     * are then that link's. See foreign/reroute.h. */
    Definition *former;
    Bus *in_process;      /* The bus that it names, in FOREIGN_IN_PROCESS; NULL otherwise. */
    bool stopped;         /* By an operator; see forward_set_stopped. */
    GHashTable *xmitqs;   /* By address. Only a first hop has any. */
    XmitqCounts retired;  /* Of its transmission queues that have been deleted, since start. */
    GHashTable *pulls;    /* PullRule, by `from`. */
    GHashTable *mappings; /* Mapping, by the foreign topic space. */
    char *key; /* In the keys of its link's records. It is the name, except in a cluster. */

    /* Of kind jms: see foreign/engines.h. */
    GPtrArray *engines; /* Empty unless it is a cluster. */
    unsigned rotation;
    ForeignBus *cluster; /* Of an engine, which borrows that one's name, definition and pulls. */
    char *engine_id;     /* NULL for a cluster, and until a connector has given one. */
    bool connected, forgotten;

    void *foreign_link; /* For the layer that carries its messages. */
};

/* The definition that says how its link connects. */
static inline Definition *foreign_link_definition(const ForeignBus *foreign)
{
    return foreign->former ? foreign->former : foreign->definition;
}

struct Bus {
    Broker *broker;
    char *name;
    Definition *definition;
    GHashTable *destinations, *foreign_buses;    /* By name. */
    GHashTable *subscriptions;                   /* By key. */
    uint64_t retired_enqueued, retired_dequeued; /* The counts of queues that were deleted. */
};

Bus *broker_bus(const Broker *broker, const char *name);
Destination *bus_destination(const Bus *bus, const char *name);
ForeignBus *bus_foreign(const Bus *bus, const char *name);
/* Replaces any rule with the same `from`. The caller may fill the rest. */
PullRule *foreign_add_pull(ForeignBus *foreign, const char *from, const char *to);
Queue *broker_queue(const Broker *broker, uint64_t id);

/* To read only: buses by name, temporary destinations by name, and every queue. */
GHashTable *broker_buses(const Broker *broker);
GHashTable *broker_temporaries(const Broker *broker);
GHashTable *broker_queues(const Broker *broker);

const Topology *broker_topology(const Broker *broker);
const Limits *broker_limits(const Broker *broker); /* Stays in place when they change. */
int64_t broker_now(const Broker *broker);          /* Epoch milliseconds. */
int64_t broker_monotonic(const Broker *broker);    /* Milliseconds, for time-outs. */
CommitPipeline *broker_commits(const Broker *broker);
MemoryBudget *broker_budget(const Broker *broker);
struct Pager *broker_pager(const Broker *broker);
/* Messages that were found damaged since the start, and so became dead letters. */
uint64_t broker_damaged_count(const Broker *broker);

const char *broker_identity(const Broker *broker); /* Random; fixed for the life of the store. */
/* Random, and new at each start. It is for foreign buses: asking makes the store remember it. */
const char *broker_incarnation(Broker *broker);
