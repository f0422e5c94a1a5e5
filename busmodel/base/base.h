/* busmodel/base/base.h: what every layer shares: errors, byte ranges, name tables and type names.
 */
#pragma once
#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct Batch Batch;
typedef struct Broker Broker;
typedef struct Bus Bus;
typedef struct CommitPipeline CommitPipeline;
typedef struct Consumer Consumer;
typedef struct Destination Destination;
typedef struct ForeignBus ForeignBus;
typedef struct TransmissionQueue TransmissionQueue;
typedef struct MemoryBudget MemoryBudget;
typedef struct Message Message;
typedef struct Queue Queue;
typedef struct Subscription Subscription;
typedef struct TopicTree TopicTree;

#define BUS_ERROR (bus_error_quark())
GQuark bus_error_quark(void);

typedef enum {
    BUS_ERROR_INVALID,      /* A bad address, selector, attribute or request. */
    BUS_ERROR_MALFORMED,    /* Bytes that are not valid AMQP. */
    BUS_ERROR_NOT_FOUND,    /* No such bus, destination or subscription. */
    BUS_ERROR_NOT_ALLOWED,  /* The topology forbids it. */
    BUS_ERROR_UNAUTHORIZED, /* The user lacks a role. */
    BUS_ERROR_IN_USE,       /* Somebody else holds it. */
    BUS_ERROR_FULL,         /* A queue is at max_depth. */
    BUS_ERROR_LIMIT,        /* Past a stated limit. */
    BUS_ERROR_SYSTEM,       /* A file, socket or database failed. */
    BUS_ERROR_PENDING,      /* Work on it has begun; ask again on a later pass of the event loop. */
} BusError;

/* Sets `error` and returns false, so that a refusal is one statement. */
bool bus_fail(GError **error, BusError code, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* For sorting: negative, 0 or positive. */
static inline int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

/* Borrowed bytes. */
typedef struct {
    const uint8_t *data;
    size_t size;
} Bytes;

static inline Bytes bytes_of(const char *text)
{
    return (Bytes){(const uint8_t *)text, text ? strlen(text) : 0};
}

static inline Bytes bytes_in(GBytes *owned)
{
    return (Bytes){g_bytes_get_data(owned, NULL), g_bytes_get_size(owned)};
}

static inline bool bytes_equal(Bytes a, Bytes b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline char *bytes_dup_text(Bytes bytes)
{
    return g_strndup(bytes.size ? (const char *)bytes.data : "", bytes.size);
}

/* Keyed at random for each process, so clients cannot choose names that collide. */
uint64_t bytes_hash(Bytes bytes);

/* A table with string keys, hashed by bytes_hash. Either destructor may be NULL. */
GHashTable *name_table_new(GDestroyNotify free_key, GDestroyNotify free_value);

/* Loops over a table's values, which must not be added or removed meanwhile. */
#define EACH_VALUE(Type, item, table)                                                              \
    for (GHashTableIter item##_at,                                                                 \
         *item##_once = (g_hash_table_iter_init(&item##_at, table), &item##_at);                   \
         item##_once; item##_once = NULL)                                                          \
        for (Type * item; g_hash_table_iter_next(&item##_at, NULL, (gpointer *)&item);)

/* The structure that embeds `pointer` as `member`. */
#define OWNER_OF(pointer, Type, member) ((Type *)((char *)(pointer)-offsetof(Type, member)))

/* The time, in milliseconds. Dates use `wall`; time-outs use `monotonic`, which never steps. */
typedef struct {
    int64_t wall, monotonic;
} Clock;

typedef enum { IDENTITY_LOCAL, IDENTITY_LDAP, IDENTITY_TOKEN } IdentitySource;

/* Who asks. A NULL Identity is the bridge itself, which holds every role. */
typedef struct {
    char *user; /* NULL for an anonymous client. */
    IdentitySource source;
    json_t
        *groups; /* As the source gave them at login. NULL for a local user, whose record counts. */
    int64_t expires; /* Epoch milliseconds; 0 for never. */
} Identity;

/* Puts an embedded node on a list, or takes it off; either is harmless when it is so already. */
static inline void list_join(GQueue *list, GList *node, void *owner)
{
    if (node->data == NULL) {
        node->data = owner;
        g_queue_push_tail_link(list, node);
    }
}

static inline void list_leave(GQueue *list, GList *node)
{
    if (node->data != NULL) {
        g_queue_unlink(list, node);
        node->data = NULL;
    }
}
