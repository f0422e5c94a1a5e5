/* store/store.h: makes batches durable, loads the model, and pages bodies back in.
 * Called from the model's thread; commits run on a writer thread of its own. */
#pragma once
#include "busmodel/broker/broker.h"
#include "store/database/database.h"

typedef struct Store Store;

/* Opens or creates the store. A damaged one, one from a newer release, or an SQLite store that
 * another process has open, is an error and is left untouched. With `only_reads`, a missing store
 * reads as empty and is not created, and one of an earlier format is an error. */
Store *store_open(const StoreOptions *options, GError **error);
/* Waits for a commit that is running, but not for one that is being retried. Frees a batch that
 * was not collected. */
void store_close(Store *store);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Store, store_close)

typedef enum { STORE_OWNED, STORE_STANDBY, STORE_FAILED } StoreClaim;

/* Tries to become the owner. A standby calls it again every STORE_CLAIM_MS. */
enum { STORE_CLAIM_MS = 200 };
StoreClaim store_claim(Store *store, GError **error);

/* Restores a new broker, sets its paging hooks and calls broker_start. */
bool store_load(Store *store, Broker *broker, GError **error);

/* Starts committing a batch; one at a time. A small one may be done by the time this returns.
 * A full disk or a lost database connection is retried
 * until it succeeds. */
void store_submit(Store *store, Batch *batch);

/* Readable when store_collect or store_status has news. */
int store_event_fd(const Store *store);

typedef enum {
    STORE_WORKING,   /* Nothing to collect. */
    STORE_COMMITTED, /* `batch` is synced, and the caller's again. */
    STORE_BROKEN,    /* A write or sync failed: accept nothing more, and stop. */
    STORE_FENCED,    /* Another process owns the store now. */
} StoreResult;

/* Also gives the broker's pager what has been read. */
StoreResult store_collect(Store *store, Batch **batch, GError **error);

/* Commits all that `broker` has changed, after any batch that is out, and waits for it; for
 * start-up, shutdown and commands that run without a server. Gives up on a store that stalls. */
bool store_flush(Store *store, Broker *broker, GError **error);

/* Whether store_load or store_flush failed only because the database went away or another process
 * took it over, so that starting afresh as a standby makes sense. */
bool store_was_lost(const Store *store);

typedef struct {
    const char *kind;    /* "sqlite" or "postgresql". */
    bool short_of_space; /* Producers should wait. */
    bool stalled;        /* A commit is being retried, or the database cannot be reached. */
    bool damaged;        /* A page of the database is, and its space is not used again. */
    char problem[400];   /* Why, while stalled. */
    uint64_t commits;
    double commit_seconds; /* In all. */
    uint64_t size, free_disk;
    int64_t usable; /* Bytes that commits may take without touching the reserve. */
} StoreStatus;

StoreStatus store_status(Store *store);
/* Changes StoreOptions.free_disk, which shows in the status at once. */
void store_set_free_disk(Store *store, int64_t bytes);

/* History is indexed and trimmed only after this call. */
void store_set_history(Store *store, const HistorySettings *settings);

/* Call it in each iteration of the loop. Once the calls stop, a standby gets the store. */
void store_note_alive(Store *store);
