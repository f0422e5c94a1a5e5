/* bridge/foreign/managed_link.h: one AMQP link that a foreign link wants on its connection, such as
 * a transmission queue's or a pull's. It is attached again after each detach, with back-off. */
#pragma once
#include "bridge/foreign/foreign_link.h"

typedef struct ManagedLink ManagedLink;

typedef struct {
    void (*free)(ManagedLink *managed); /* Must call managed_link_clear. */

    /* The rest may be NULL. */
    void (*start)(ManagedLink *managed); /* The connection is up, and it has no AMQP link. */
    void (*tick)(ManagedLink *managed);  /* Once a second. It may free itself. */
    /* After a change of topology, and before each tick: false if it has to go. */
    bool (*is_wanted)(const ManagedLink *managed);
    /* Why it makes no progress, although it has no error; or NULL. */
    const char *(*obstacle)(const ManagedLink *managed);
    const char *group; /* The list in `link show` that gets its row. */
    void (*describe)(const ManagedLink *managed, json_t *row);
} ManagedLinkCalls;

/* Embedded in its owner. */
struct ManagedLink {
    const ManagedLinkCalls *calls;
    ForeignLink *foreign_link;
    char *label;         /* For people: "pull from 'replies'". Unique on its foreign link. */
    const char *subject; /* What `status` calls it, if not its label; borrowed. */
    AmqpLink *link;      /* From managed_link_attach until managed_link_ended. */
    bool working;
    char *error;       /* Why it is not working, or what it waits for. */
    unsigned failures; /* In a row. Its owner zeroes this when a message gets through. */
    struct event *timer;
    GList node;
};

/* Copies `label`. It starts from the event loop. */
void managed_link_init(ManagedLink *managed, const ManagedLinkCalls *calls,
                       ForeignLink *foreign_link, const char *label);
void managed_link_clear(ManagedLink *managed); /* Detaches first. */
ManagedLink *managed_link_find(const ForeignLink *foreign_link, const char *label);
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

/* Its error or obstacle; or NULL. */
const char *managed_link_problem(const ManagedLink *managed);

static inline Connection *managed_link_connection(const ManagedLink *managed)
{
    return managed->foreign_link->peer->connection;
}

/* What a foreign link does to all of its managed links. */
extern const ForeignLinkCalls MANAGED_LINKS_CALLS;
void managed_links_tick(ForeignLink *foreign_link);
void managed_links_drop_unwanted(ForeignLink *foreign_link);
void managed_links_free(ForeignLink *foreign_link);
