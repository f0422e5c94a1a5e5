/* busmodel/bus/hooks.h: how the model reaches the layers above it. */
#pragma once
#include "busmodel/base/configured_limits.h"
#include "busmodel/commit/batch.h"

/* Where stored bodies come from. Needed once messages are stored. */
typedef struct {
    /* Starts reading a committed segment or chunk. The answer goes to paging/pager.h, later. */
    void (*read)(void *context, uint64_t id);
    void *context;
} StoreHooks;

/* Each may be NULL. */
typedef struct {
    void (*xmitq_added)(void *context, TransmissionQueue *xmitq);
    void (*foreign_bus_removed)(void *context, ForeignBus *foreign); /* Before it is freed. */
    void (*bus_removed)(void *context, Bus *bus);                    /* Likewise. */
    void (*topology_changed)(void *context);                         /* Users included. */
    void (*interest_changed)(void *context, ForeignBus *foreign);    /* A mapping has changes. */
    void *context;
} BrokerHooks;

/* What history makes of an event. Stores hold these numbers.
 *
 * With no entry, the event is of a message that is on no queue. With one, all but ACCEPTED and
 * FAILED only name why the entry is about to go, and are recorded once it is REMOVED; what is
 * queued in between counts as its copy. A removal with no cause is DELETED. */
typedef enum {
    HISTORY_NONE,
    HISTORY_ACCEPTED,
    HISTORY_FORWARDED, /* Its detail is the id that the next bus gave it, if that is new. */
    HISTORY_DUPLICATE,
    HISTORY_ACKNOWLEDGED,
    HISTORY_FAILED,
    HISTORY_DEAD_LETTERED,
    HISTORY_EXPIRED,
    HISTORY_MOVED,
    HISTORY_DELETED,
    HISTORY_MEDIATED,
    HISTORY_REQUEUED, /* Under a new id on the same queue, which users are not shown. */
    HISTORY_STORED_KINDS,

    HISTORY_REMOVED, /* With no entry, the whole queue. */
    HISTORY_STAYED,  /* It is not going after all. */
} HistoryKind;

/* Something that happened to a message, for traces, for history, or for both. */
typedef struct {
    const char *event; /* arrival, hop, delivery, outcome, expiry, dead-letter…; NULL: no trace. */
    HistoryKind history;
    const Bus *bus;
    const Destination *destination; /* Each of these three may be NULL. */
    const Queue *queue;
    const Message *message;
    uint64_t entry;      /* 0 where there is none. */
    const char *address; /* Where it was going, if it has no destination. */
    const char *detail;  /* The rule and route, the consumer, or the reason. */
} TraceEvent;

typedef void TraceHook(void *context, const TraceEvent *event);

/* Who is acting, for history. The texts are borrowed, and each may be NULL. */
typedef struct {
    const char *name; /* A container id, or where a command came from. */
    const char *user;
} Actor;

/* Returns the one before, which the caller puts back when it is done. */
Actor broker_set_actor(Broker *broker, Actor actor);

void broker_set_store(Broker *broker, StoreHooks store);
void broker_set_hooks(Broker *broker, BrokerHooks hooks);
void broker_set_trace(Broker *broker, TraceHook *trace, void *context); /* NULL turns it off. */
