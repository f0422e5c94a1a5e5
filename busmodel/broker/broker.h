/* busmodel/broker/broker.h: the running buses of one process, and the root of the model.
 *
 * One thread owns all of it. It does no I/O: changes collect in a batch that the caller commits,
 * and the caller sets `now`. The model runs ahead of the store and never undoes a change, so a
 * batch is either committed in the end or the process stops. */
#pragma once
#include "busmodel/base/configured_limits.h"
#include "busmodel/commit/batch.h"
#include "busmodel/routing/topic_tree.h"
#include "busmodel/topology/policy.h"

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
    uint64_t published;
};

struct ForeignBus {
    Bus *bus; /* The local bus that defines it. */
    char *name;
    Definition *definition;
    Policy policy;
    bool link_protocol; /* Its kind speaks the link protocol: busbridge or jms. */
    Bus *in_process;    /* The bus that it names, when linked in memory. */
    bool stopped;       /* By an operator; see forward_set_stopped. */
    GHashTable *xmitqs; /* By address. Only a first hop has any. */
    void *foreign_link; /* For the layer that carries its messages. */
};

struct Bus {
    Broker *broker;
    char *name;
    Definition *definition;
    GHashTable *destinations, *foreign_buses; /* By name. */
    GHashTable *subscriptions;                /* By key. */
};

/* Embedded in whatever waits for a commit. Zeroed means not waiting. */
typedef struct Waiter {
    GList node;
    GQueue *list;
    void (*wake)(struct Waiter *waiter);
} Waiter;

typedef struct {
    const char *event; /* arrival, hop, delivery, outcome, expiry or dead-letter. */
    const Bus *bus;
    const Destination *destination; /* Each of these three may be NULL. */
    const Queue *queue;
    const Message *message;
    uint64_t entry;     /* 0 where there is none. */
    const char *detail; /* The rule and route, the consumer, or the reason. */
} TraceEvent;

/* Names its entry by id, since the entry or its queue may go first. */
typedef struct {
    int64_t at;
    uint64_t queue, entry;
    int priority;
} Delay;

/* How the model reaches the layers above. Each may be NULL, but `page` once messages are stored. */
typedef struct {
    /* Fills `messages` with references to a committed segment's bodies. */
    bool (*page)(void *context, uint64_t segment, Message *messages[SEGMENT_SLOTS], GError **error);
    /* These segments will probably be asked for soon. May be NULL. */
    void (*read_ahead)(void *context, const uint64_t *segments, size_t count);
    void *page_context;

    void (*xmitq_added)(void *context, TransmissionQueue *xmitq);
    void (*foreign_bus_removed)(void *context, ForeignBus *foreign); /* Before it is freed. */
    void (*bus_removed)(void *context, Bus *bus);                    /* Likewise. */
    void (*topology_changed)(void *context);                         /* Users included. */
    void (*interest_changed)(void *context, Destination *space); /* Subscriptions came or went. */
    void *context;

    void (*trace)(void *context, const TraceEvent *event);
    void *trace_context;
} BrokerHooks;

typedef struct Pager Pager;

struct Broker {
    Limits limits;
    BrokerHooks hooks;
    int64_t now; /* Epoch milliseconds. */

    Topology *topology;
    uint64_t generation;     /* Rises whenever a resolved route may have gone stale. */
    GHashTable *buses;       /* By name. */
    GHashTable *temporaries; /* Destination by name, across all buses. */
    GHashTable *queues;      /* Every Queue, by a pointer to its id. */
    GHashTable *records;     /* Tables of JSON by key, by kind. */
    size_t subscription_count, xmitq_count;

    char *identity;    /* Random; fixed for the life of the store. */
    char *incarnation; /* Random; new at each start. */
    uint64_t next_id;  /* The next segment or queue id. */
    uint64_t reserved_ids;

    Batch *batch;                        /* Being filled. */
    uint64_t synced_batch;               /* The number of the last batch committed. */
    uint64_t synced_segment;             /* Segments below this one are committed. */
    uint64_t sealed_segment;             /* Segments below this one are in earlier batches. */
    size_t sealed_bytes;                 /* Of the batch that the store has now. */
    GQueue sealing, waiting, committing; /* Waiters. */

    GQueue busy;         /* Queues with dispatching to do. */
    GQueue expiring;     /* Queues that may hold messages with a lifetime. */
    GQueue abandoned;    /* Subscriptions counting down their ttl. */
    GTree *delayed;      /* Of Delay, by delivery time. */
    Delay checked_delay; /* Where the search for those of removed entries has got to. */
    GQueue forwarders, blocked_forwarders;
    GQueue transactions; /* Those with work, oldest first. */
    int64_t next_sweep;
    bool has_orphans;
    bool paging_failed; /* Dispatch is tried again at the next sweep. */
    uint64_t publications;
    Pager *pager;
    GPtrArray *matches; /* Scratch for publishing. */
};

Broker *broker_new(const Limits *limits, int64_t now);
void broker_free(Broker *broker);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Broker, broker_free)

/* Loading, in this order: every record, broker_restore_objects, every hold by rising segment,
 * every failure count, broker_start. With an empty store, only the last is needed. The batch that
 * broker_start leaves must be committed before the first client is served. */
bool broker_restore_record(Broker *broker, const char *kind, const char *key, Bytes json,
                           GError **error);
bool broker_restore_objects(Broker *broker, GError **error);
/* `slots` is what still waits. The summary is the one first written, and is borrowed. */
bool broker_restore_ref(Broker *broker, const SegmentRef *ref, GError **error);
void broker_restore_failures(Broker *broker, const EntryChange *change);
void broker_start(Broker *broker);

/* Makes the running objects match `topology`, which is valid and is taken. What it leaves out is
 * deleted with its messages, and its consumers are evicted. */
void broker_apply(Broker *broker, Topology *topology);
/* topology_merge_file against what is running. */
Topology *broker_merge_file(Broker *broker, const Topology *file, GError **error);
/* The messages that would go if this definition were deleted. */
uint64_t broker_depth(const Broker *broker, const Definition *definition);

Bus *broker_bus(const Broker *broker, const char *name);
Destination *bus_destination(const Bus *bus, const char *name);
ForeignBus *bus_foreign(const Bus *bus, const char *name);
Queue *broker_queue(const Broker *broker, uint64_t id);

/* A queue or topic space with a generated name, until temporary_delete. */
Destination *temporary_create(Bus *bus, DefinitionKind kind, const void *creator, GError **error);
void temporary_delete(Destination *temporary);

/* Records that other modules keep with the messages. A put takes the reference; NULL deletes.
 * Changing a record of RECORD_USER counts as a change of topology. */
#define RECORD_USER "user"
json_t *broker_record(const Broker *broker, const char *kind, const char *key);
GHashTable *broker_records(const Broker *broker, const char *kind); /* NULL if none. */
void broker_put_record(Broker *broker, const char *kind, const char *key, json_t *value);

/* Whether the run with this token belongs to this store's history and could have given out this
 * entry id. False shows that the store was replaced or restored since. */
bool broker_issued(const Broker *broker, const char *incarnation, uint64_t entry);

/* Wakes `waiter` once everything changed so far is synced; never from within this call. A
 * waiter that waits for an earlier batch moves on to this one. */
void broker_after_commit(Broker *broker, Waiter *waiter);
/* Wakes `waiter` just before the batch is handed over, to add a record once for many messages. */
void broker_before_commit(Broker *broker, Waiter *waiter);
void waiter_cancel(Waiter *waiter);

/* Whether anything is unwritten or anybody waits, and whether it is urgent. */
bool broker_has_batch(const Broker *broker);
/* Hands over the batch. Only one is out at a time. */
Batch *broker_seal(Broker *broker);
/* Takes it back, synced: wakes waiters and shows its messages to consumers. */
void broker_committed(Broker *broker, Batch *batch);

/* Does a bounded amount of due work: dispatch, delays, expiry, countdowns. Returns when to call
 * it again at the latest, in epoch milliseconds; `now` if work is left. */
int64_t broker_work(Broker *broker);

#define BROKER_TRACE(broker, ...)                                                                  \
    do {                                                                                           \
        if (G_UNLIKELY((broker)->hooks.trace != NULL))                                             \
            (broker)->hooks.trace((broker)->hooks.trace_context, &(TraceEvent){__VA_ARGS__});      \
    } while (0)
