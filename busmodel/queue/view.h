/* busmodel/queue/view.h: a queue as the consumers with one selector see it. Internal to the model.
 *
 * A view that is caught up has seen every waiting message, and is offered each new one, through
 * an index where its selector allows. A view that is behind reads on from its own cursors. So
 * no consumer passes over a message twice, and idle selectors cost nothing. */
#pragma once
#include "busmodel/queue/consumer.h"
#include "busmodel/queue/dispatch.h"

#define CAUGHT_UP UINT64_MAX

struct View {
    Selector *selector; /* Or NULL. */
    bool browser;
    GHashTable *refused; /* Ids that its one consumer must not get again; or NULL. */
    uint64_t selector_hash;
    SelectorKey correlation; /* If not 0, only entries with this key can match. */
    unsigned consumers;

    uint64_t cursors[PRIORITY_LEVELS]; /* The id to go on from, or CAUGHT_UP. */
    uint16_t behind;                   /* A bit for each level that is not caught up. */
    bool stalled;                      /* Its next message cannot go out for now. */
    bool loading;                      /* That is because the message is being read. */
    DispatchReader reader;
    GQueue ready; /* Consumers, the longest unserved first. */

    GQueue *peers; /* The list of the index that it is on. */
    GList peer_node, active_node;
};

/* The views that need one value of one identifier. */
typedef struct {
    char *identifier;
    GHashTable *by_key; /* A GQueue of views for each SelectorKey. */
} ViewIndex;

typedef struct {
    uint64_t id;
    int priority;
} EntryPosition;

struct Dispatch {
    GHashTable *shared; /* Views by selector text. */
    GQueue unindexed;
    GPtrArray *indexes;
    GQueue active; /* Views that are behind and have a ready consumer. */
    GQueue owed;   /* Ready consumers with entries set aside. */
    GQueue draining;
    GArray *returned;      /* Places of entries that are ready again. */
    GPtrArray *wanted;     /* Scratch: the views that match one entry. */
    GHashTable *groups[2]; /* Consumers by group hash: the recent groups, and those before. */
    DispatchReader reader; /* For a prime suspect. */
    uint64_t deliveries;
    Consumer *in_order; /* The client under strict_order; or NULL. */
    bool needs_review;  /* By consumers_review. */
    bool awaits_sync;   /* A delivery waits for the store, so the queue must not seem empty. */
};

/* Gives the consumer a view: its own if it browses, else a shared one. */
void view_join(Consumer *consumer, Selector *selector);
/* Gives it one of its own, at the same position. No view is freed. */
void view_make_private(Consumer *consumer);
void view_leave(Consumer *consumer);

void view_set_cursor(Queue *queue, View *view, int priority, uint64_t id);
void view_update_activity(Queue *queue, View *view);

Dispatch *dispatch_new(Queue *queue);
void dispatch_free(Dispatch *dispatch);

static inline bool view_refuses(const View *view, const Entry *entry)
{
    return view->refused != NULL && g_hash_table_contains(view->refused, &entry->id);
}

/* groups.c: all messages with one group-id go to one consumer, in order. */

/* The consumer that must have this message: its group's owner, or else `next`. */
Consumer *group_owner(Consumer *next, const Entry *entry, const Message *message);
/* Whether an entry of its groups may be set aside for it. If not, it stays in the queue. */
bool group_may_set_aside(const Consumer *owner);
void group_set_aside(Consumer *owner, Entry *entry);
/* Leaves an entry in the queue, where its owner will come across it in a view of its own. */
void group_leave_behind(Consumer *owner, const Entry *entry);
/* Whether entries are left behind for it. Later ones must be too, to keep their order. */
bool group_is_overflowing(const Consumer *owner);
/* The first entry set aside for it, or NULL. */
Entry *group_take(Consumer *owner);
bool group_is_owed(const Consumer *owner);
/* Frees its groups for others. */
void group_leave(Consumer *consumer);
