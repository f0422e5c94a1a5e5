/* A fresh store for each test, and batches made by hand.
 *
 * The store is SQLite, or the PostgreSQL database that $BUSBRIDGE_TEST_DATABASE names; then the
 * tests must run one at a time. tests/system/store/test_postgres.py runs them that way. */
#pragma once
#include "store/database/database.h"
#include "store/maintenance/maintenance.h"

#include <criterion/criterion.h>

extern StoreOptions options;

void fixture_start(void);
void fixture_start_sqlite(void);
void fixture_end(void);

/* A name in the test's own folder. */
const char *scratch_path(const char *name);

/* The call's last argument must be `&error`. */
#define MUST(call)                                                                                 \
    do {                                                                                           \
        GError *error = NULL;                                                                      \
        bool done = (call);                                                                        \
        cr_assert(done, "%s: %s", #call, error ? error->message : "no error is set");              \
    } while (0)

#define MUST_FAIL(call, words)                                                                     \
    do {                                                                                           \
        g_autoptr(GError) error = NULL;                                                            \
        bool done = (call);                                                                        \
        cr_assert(!done && error != NULL, "%s did not fail", #call);                               \
        cr_assert(strstr(error->message, words) != NULL, "%s", error->message);                    \
    } while (0)

Store *try_own(const StoreOptions *which, GError **error);
Store *own(const StoreOptions *which);
/* A writing connection, for doing to a store what the product would not. */
Database *own_database(void);
void tamper(const char *sql);

/* Commits and frees the batch. */
void commit(Store *store, Batch *batch);

/* A body of `size` bytes that depend on `entry`. */
Message *sample_message(uint64_t entry, size_t size);
bool is_sample(const Message *message, uint64_t entry, size_t size);

/* Adds sample messages in `slots`, held by `queue`. */
void add_segment(Batch *batch, uint64_t id, uint64_t slots, size_t size, uint64_t queue);
void add_ref(Batch *batch, uint64_t segment, uint64_t slots, uint64_t queue);
void add_change(GArray *changes, uint64_t entry, uint64_t queue, uint32_t failures);
void add_record(Batch *batch, const char *kind, const char *key, const char *text);

/* Leaves a closed store with one record and `segments` of four messages each, from id 1. */
void fill_store(const StoreOptions *which, uint64_t segments, size_t size);
StoreContents checked(const StoreOptions *which);
