/* store/database/database.h: one connection to SQLite or PostgreSQL, used by one thread at a time.
 *
 * SQL is written once, in PostgreSQL's spelling. Statements are prepared on first use and found
 * again by the address of their text, which must therefore be static. */
#pragma once
#include "store/database/files.h"

#include <stdatomic.h>

typedef struct {
    const char *data_dir;
    const char *url;        /* postgresql://…, or NULL for SQLite in `data_dir`. */
    int64_t free_disk;      /* Below this many bytes, `short_of_space` is set. */
    bool wait_for_database; /* A database that cannot be reached makes a standby, not a failure. */
    bool only_reads;        /* It will commit nothing, so its claim fences no former owner. */
} StoreOptions;

typedef struct BodyFile BodyFile;
typedef struct Database Database;

/* An argument or a column: bytes if `bytes.data` is set, else a number. */
typedef struct {
    int64_t number;
    Bytes bytes;
} Value;

enum { VALUES_MAX = 32 };

typedef struct {
    const Value *at;
    int count;
} Values;

#define VALUES(...)                                                                                \
    ((Values){(const Value[]){__VA_ARGS__}, sizeof((const Value[]){__VA_ARGS__}) / sizeof(Value)})
#define NO_VALUES ((Values){0})

static inline Value number_value(uint64_t number)
{
    return (Value){.number = (int64_t)number};
}

static inline Value bytes_value(const void *data, size_t size)
{
    return (Value){.bytes = {size ? data : "", size}};
}

/* `row` is borrowed for the call, which must not use the same connection. */
typedef bool RowVisitor(void *context, Values row, GError **error);

/* What the last failure means for the owner. */
typedef enum {
    FAULT_FATAL,
    FAULT_PASSING, /* A full disk or a lost connection: `recover`, then try again. */
    FAULT_FENCED,
} Fault;

typedef enum {
    DATABASE_WRITER,
    DATABASE_READER, /* A transaction sees one moment's state. */
    DATABASE_PAGER,  /* A reader that would rather fail than wait. */
} DatabaseRole;

typedef struct {
    const char *kind;
    bool local; /* No call waits for a network. */

    /* After any failure in a transaction, call `rollback`. */
    bool (*begin)(Database *database, GError **error);
    /* May only queue the statement, whose failure then shows in a later call. */
    bool (*run)(Database *database, const char *sql, Values arguments, GError **error);
    bool (*query)(Database *database, const char *sql, Values arguments, RowVisitor *visit,
                  void *context, GError **error);
    bool (*commit)(Database *database, GError **error);
    void (*rollback)(Database *database);

    /* 0 where there is no store yet. */
    bool (*get_format)(Database *database, int64_t *format, GError **error);
    bool (*set_format)(Database *database, int64_t format, GError **error);

    /* The rest is for writers. Sets `owned` unless another process is the owner. */
    bool (*claim)(Database *database, bool *owned, GError **error);
    /* Lets a standby have the store at once. Needed only where `has_standby` can be set. */
    void (*release)(Database *database);
    /* `committed` says whether the transaction that failed took effect after all. */
    bool (*recover)(Database *database, bool *committed, GError **error);
    /* Runs after each commit and, with `quiet`, whenever `maintain_after` passes without one. */
    bool (*maintain)(Database *database, bool quiet, GError **error);

    void (*close)(Database *database);
} Driver;

struct Database {
    const Driver *driver;
    char *name; /* For messages. */
    Fault fault;
    BodyFile *bodies;      /* Only an SQLite store has one, and a backup does not. */
    atomic_bool abandoned; /* Set by another thread to end a long wait. */

    /* The rest is for writers. */
    bool only_reads;             /* As in StoreOptions. */
    bool has_no_garbage;         /* Known to have none; see garbage.h. */
    bool damaged;                /* It has met a damaged page, and works round it. */
    bool found_full;             /* The last failure was for want of space. */
    FileWatch files;             /* Each commit fails unless all of these are still in place. */
    _Atomic int64_t wanted_free; /* Bytes; another thread may change it. */

    /* Kept up to date by `maintain`. */
    int64_t maintain_after; /* Microseconds. */
    uint64_t size, free_disk;
    int64_t usable;      /* Free bytes less what commits still need; negative without a reserve. */
    int64_t reclaimable; /* Unused bytes in the store's files, on their way back to the disk. */
    bool has_standby;    /* Another process is waiting for the store now. */
};

/* `usable` where the disk is not ours to watch. */
#define USABLE_UNKNOWN INT64_MAX

static inline bool database_is_short_of_space(const Database *database)
{
    return database->usable < database->wanted_free;
}

/* Space is won back from a little above the limit, so that producers need not wait for it. */
static inline int64_t database_space_lacking(const Database *database)
{
    int64_t wanted = database->wanted_free, margin = MAX(wanted / 4, 4 << 20);
    return MIN(wanted, USABLE_UNKNOWN - margin) + margin - MAX(database->usable, 0);
}

/* The bytes that history should give up; not positive if none. */
static inline int64_t database_space_wanted(const Database *database)
{
    return MAX(database_space_lacking(database), 0) - database->reclaimable;
}

void database_close(Database *database);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Database, database_close)

static inline bool database_run(Database *database, const char *sql, Values arguments,
                                GError **error)
{
    return database->driver->run(database, sql, arguments, error);
}

static inline bool database_query(Database *database, const char *sql, Values arguments,
                                  RowVisitor *visit, void *context, GError **error)
{
    return database->driver->query(database, sql, arguments, visit, context, error);
}

/* Fills `numbers` from the columns of the last row; leaves them alone if there is none. */
bool database_numbers(Database *database, const char *sql, Values arguments, int64_t *numbers,
                      GError **error);

/* Ends a statement that database_query_among gives its numbers to. */
#define AMONG                                                                                      \
    " IN ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, "  \
    "$20, $21, $22, $23, $24, $25, $26, $27, $28, $29, $30, $31, $32)"
/* `count` is from 1 to VALUES_MAX. */
bool database_query_among(Database *database, const char *sql, const uint64_t *numbers,
                          size_t count, RowVisitor *visit, void *context, GError **error);

/* Commits if `ok`; rolls back otherwise, or if that fails. Returns whether it committed. */
bool database_finish(Database *database, bool ok, GError **error);

/* Both set `fault` and `error`, naming the store, and return false. */
bool database_fail(Database *database, Fault fault, GError **error, const char *format, ...)
    G_GNUC_PRINTF(4, 5);
bool database_damaged(Database *database, GError **error, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
