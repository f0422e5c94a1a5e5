/* store/writer.h: the thread that owns the writing connection. It claims the store, commits
 * batches, retries through passing faults, and does maintenance. Called from the model's thread. */
#pragma once
#include "store/database/database.h"
#include "store/store.h"

typedef struct Writer Writer;

/* Takes `database`. `wait_for_database` is as in StoreOptions. */
Writer *writer_new(Database *database, bool wait_for_database, GError **error);
void writer_free(Writer *writer);

/* As the calls of the same names in store.h. */
StoreClaim writer_claim(Writer *writer, GError **error);
void writer_submit(Writer *writer, Batch *batch);
int writer_event_fd(const Writer *writer);
StoreResult writer_collect(Writer *writer, Batch **batch, GError **error);
StoreStatus writer_status(Writer *writer);
void writer_set_history(Writer *writer, const HistorySettings *settings);
void writer_note_alive(Writer *writer);
void writer_set_free_disk(Writer *writer, int64_t bytes);

/* Waits for the batch that is out; with none, it is STORE_COMMITTED and `batch` is NULL. A long
 * stall is STORE_WORKING, with an error. */
StoreResult writer_wait(Writer *writer, Batch **batch, GError **error);

/* Rises with each recovery, after which other connections may lead to the wrong server. */
uint64_t writer_recoveries(Writer *writer);
