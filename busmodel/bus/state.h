/* busmodel/bus/state.h: the inside of a broker. Private to the model; others use bus.h. */
#pragma once
#include "busmodel/bus/bus.h"
#include "busmodel/bus/hooks.h"
#include "busmodel/bus/records.h"

struct Broker {
    Limits limits;
    int64_t now, monotonic;
    CommitPipeline *commits;
    MemoryBudget *budget;

    StoreHooks store;
    BrokerHooks hooks;
    TraceHook *trace;
    void *trace_context;
    struct Recorder *recorder; /* NULL while history is off. */
    void (*record)(struct Recorder *recorder, const TraceEvent *event);
    Actor actor;

    /* The calls from a lower folder of the model to a higher one; broker_new sets them. */
    const struct ExceptionHandler *exceptions;
    void (*xmitq_added)(TransmissionQueue *xmitq);
    void (*subscription_changed)(Subscription *subscription, bool added);

    Topology *topology;
    GPtrArray *orphans;       /* Definitions, borrowed. */
    GArray *orphan_was_empty; /* A bool for each, as last seen. */
    uint64_t generation;      /* Rises whenever any resolved route may have gone stale. */
    uint64_t
        deletions; /* Of temporary destinations and transmission queues: only their routes do. */
    GHashTable *buses;       /* By name. */
    GHashTable *temporaries; /* Destination by name, across all buses. */
    GHashTable *queues;      /* Every Queue, by a pointer to its id. */
    size_t subscription_count, xmitq_count;

    /* bus/records.c */
    GHashTable *records;  /* Tables of JSON by key, by kind. */
    bool has_annotations; /* See annotations.h. */
    bool login_is_on;     /* A user or a source of users exists. */
    char *identity, *incarnation;
    uint64_t reserved_ids;

    /* queue/ */
    GQueue busy; /* Queues with dispatching to do. */
    GQueue waiting_transfers;
    GQueue dead_letters;      /* outcome.c: those that wait to move, by queue. */
    GQueue untidy;            /* queue.c: queues to look at in the next sweep. */
    GQueue timed_consumers;   /* consumer.c: those with an acknowledge_timeout_seconds. */
    GHashTable *applications; /* poison.c: by a pointer to their id. */
    GQueue waiting_applications, losses;
    uint64_t last_application;
    GArray *additions; /* While a transaction is prepared: an EntryRef for each entry added. */
    struct Timers *timers;
    struct Pager *pager;
    struct Spool *spool;
    struct Conversions *conversions;
    GQueue discarded; /* What deleted queues still have in the store. */
    uint64_t damaged; /* Messages found so since the start. */
    struct {
        const Queue *queue;
        uint64_t entry;
        Message *message;
    } delivering; /* During a consumer's `deliver`. */

    /* routing/ */
    GQueue abandoned; /* Subscriptions counting down their ttl. */
    uint64_t publications;
    GPtrArray *matches; /* Scratch for publishing. */

    /* foreign/ and mapping/ */
    GQueue forwarders, changed_mappings;
    GHashTable *marks_in_use; /* HighWaterMarks, by key. */
    struct PublicationFilter *publication_filter;
    GQueue moves, changing_moves; /* migration/move.c */
    unsigned reroutings;          /* How often a link has become indirect. */

    GQueue transactions;       /* transaction/: those with work, oldest first. */
    struct Branches *branches; /* transaction/branch.c */
    int logged_shortage;       /* broker/back_pressure.c */
    int64_t next_sweep;        /* broker/broker.c; monotonic. */
};

/* Calls the hook of that name. */
void broker_topology_changed(Broker *broker);

static inline Batch *broker_batch(const Broker *broker)
{
    return commit_open_batch(broker->commits);
}

/* Takes the members of a TraceEvent. */
#define BROKER_TRACE(broker, ...)                                                                  \
    do {                                                                                           \
        const TraceEvent reported = {__VA_ARGS__};                                                 \
        if (reported.history != HISTORY_NONE && (broker)->recorder != NULL)                        \
            (broker)->record((broker)->recorder, &(TraceEvent){__VA_ARGS__});                      \
        if (reported.event != NULL && G_UNLIKELY((broker)->trace != NULL))                         \
            (broker)->trace((broker)->trace_context, &(TraceEvent){__VA_ARGS__});                  \
    } while (0)
