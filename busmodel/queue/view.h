/* busmodel/queue/view.h: a queue as the consumers with one selector see it. Internal to the model.
 *
 * A view that is caught up has seen every waiting message, and is offered each new one, through
 * an index where its selector allows. A view that is behind reads on from its own cursors. So
 * no consumer passes over a message twice, and idle selectors cost nothing. */
#pragma once
#include "busmodel/queue/consumer.h"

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
    GQueue ready;                      /* Consumers, the longest unserved first. */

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
    uint64_t deliveries;
};

/* Gives the consumer a view: its own if it browses or is `exclusive`, else a shared one. */
void view_join(Consumer *consumer, Selector *selector, bool exclusive);
void view_leave(Consumer *consumer);

void view_set_cursor(Queue *queue, View *view, int priority, uint64_t id);
void view_update_activity(Queue *queue, View *view);

Dispatch *dispatch_new(void);
void dispatch_free(Dispatch *dispatch);

static inline bool view_refuses(const View *view, const Entry *entry)
{
    return view->refused != NULL && g_hash_table_contains(view->refused, &entry->id);
}
