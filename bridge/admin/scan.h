/* bridge/admin/scan.h: walks the messages that a call selects, in delivery order, in slices short
 * enough for traffic to flow between them. Messages that arrive meanwhile are left out. */
#pragma once
#include "bridge/admin/lookup.h"
#include "busmodel/queue/fetch.h"

typedef struct Scan Scan;

typedef struct {
    bool needs_message; /* Otherwise `visit` may get NULL for it. */
    /* How much of a spooled body it needs in memory, if any. */
    uint64_t (*body_bytes)(const Scan *scan);
    bool skips_taken; /* Entries that consumers hold are counted in `in_flight` and passed. */
    /* At the start of each slice, to find again what the last one held. May be NULL. */
    bool (*prepare)(Scan *scan, GError **error);
    /* May remove `entry`. NULL only counts. */
    bool (*visit)(Scan *scan, Queue *queue, Entry *entry, Message *message, GError **error);
    /* After the visit of a message with a spooled body, gets that body's chunks. May be NULL. */
    void (*visit_chunk)(Scan *scan, Bytes chunk, bool last);
    CallStep *finish;
} ScanCalls;

struct Scan {
    AdminCall *call;
    const ScanCalls *calls;
    char *label;     /* What is walked, for people. */
    GArray *queues;  /* Their ids, as uint64_t. */
    uint64_t limit;  /* The most entries to visit. */
    uint64_t before; /* Only entries with a lower id. */
    uint64_t visited, in_flight;
    void *data; /* The operation's own. */
    GDestroyNotify free_data;

    Selector *selector;
    const char *match;
    GHashTable *ids; /* NULL for any. */
    guint queue_index;
    QueueCursor cursor;
    uint64_t examined, total;
    PageReader reader, body_reader;
    bool waiting;        /* For one of them. */
    uint64_t body_entry; /* The entry whose body is being read. */
    Body *body;          /* A reference, while `visit_chunk` has chunks to come. */
    uint32_t next_chunk;
};

/* A scan of no queue yet, with the call's "selector", "match", "id", "limit" and "before". It
 * becomes the call's state. */
Scan *scan_new(AdminCall *call, const char *label, GError **error);
void scan_add_queue(Scan *scan, const Queue *queue);
void scan_add_queues(Scan *scan, GPtrArray *queues); /* Takes the array. */
void scan_add_destination(Scan *scan, const Destination *destination);
/* Fails if a prepared transaction has work on one of its queues. */
bool scan_check_deletable(const Scan *scan, GError **error);

/* A scan of what the call's "queue", "subscription" or "link" names, if its caller holds `role`.
 * With none of them, of the queue `fallback`, unless that is NULL. */
Scan *scan_of_target(AdminCall *call, Role role, const char *fallback, GError **error);

/* A scan of every queue that the caller may browse, on the call's "bus" or on all. */
Scan *scan_of_everything(AdminCall *call, GError **error);

/* The place after the entry being visited, and how to go on from there in a later call. */
char *scan_cursor(const Scan *scan);
bool scan_seek(Scan *scan, const char *cursor, GError **error);

/* Ends the call's step. */
bool scan_start(Scan *scan, const ScanCalls *calls);

/* A `visit` that deletes. */
bool scan_remove(Scan *scan, Queue *queue, Entry *entry, Message *message, GError **error);

#define PARAMETERS_TARGET                                                                          \
    {.name = "queue",                                                                              \
     .placeholder = "QUEUE",                                                                       \
     .positional = true,                                                                           \
     .help = "A queue's name or address, or @ and the id of any queue"},                           \
        {.name = "subscription",                                                                   \
         .placeholder = "NAME",                                                                    \
         .help = "A subscription, by id or name, in place of QUEUE"},                              \
        {.name = "link",                                                                           \
         .placeholder = "BUS",                                                                     \
         .help = "The transmission queues to a foreign bus, in place of QUEUE"},                   \
        PARAMETER_BUS

#define PARAMETERS_FILTER                                                                          \
    PARAMETER_SELECTOR,                                                                            \
        {.name = "match",                                                                          \
         .placeholder = "TEXT",                                                                    \
         .help = "Only messages with this word in an id, a property or the start of the body"},    \
    {                                                                                              \
        .name = "id", .type = PARAMETER_LIST, .placeholder = "ID",                                 \
        .help = "Only the message with this id from 'message list'; may be repeated"               \
    }

#define PARAMETER_LIMIT                                                                            \
    {                                                                                              \
        .name = "limit", .type = PARAMETER_NUMBER, .placeholder = "N",                             \
        .help = "Only the first N messages"                                                        \
    }

/* Set from the answer that asked for confirmation, so that what came since is spared. */
#define PARAMETER_BEFORE                                                                           \
    {                                                                                              \
        .name = "before", .type = PARAMETER_NUMBER                                                 \
    }
