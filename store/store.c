/* store/store.c: the model's side of the store: loading, paging, and the calls to the writer. */
#include "store/store.h"
#include "busmodel/broker/restore.h"
#include "store/open.h"

#include "store/read_ahead.h"
#include "store/rows.h"
#include "store/segments.h"
#include "store/writer.h"

struct Store {
    char *data_dir, *url;
    Writer *writer;
    bool lost;

    Database *pager;           /* Opened by loading. */
    uint64_t pager_recoveries; /* The writer's count when it was opened. */
    int64_t pager_rests_until; /* Monotonic. */
    ReadAhead *ahead;
};

Store *store_open(const StoreOptions *options, GError **error)
{
    Database *database = database_open(options, DATABASE_WRITER, error);
    Writer *writer = database ? writer_new(database, options->wait_for_database, error) : NULL;
    if (writer == NULL)
        return NULL;
    Store *store = g_new(Store, 1);
    *store = (Store){
        .data_dir = g_strdup(options->data_dir), .url = g_strdup(options->url), .writer = writer};
    store->ahead = read_ahead_new(store->data_dir);
    return store;
}

void store_close(Store *store)
{
    if (store == NULL)
        return;
    /* SQLite checkpoints its log only when the writer is the last to close. */
    read_ahead_free(store->ahead);
    database_close(store->pager);
    writer_free(store->writer);
    g_free(store->data_dir);
    g_free(store->url);
    g_free(store);
}

StoreClaim store_claim(Store *store, GError **error)
{
    return writer_claim(store->writer, error);
}

static Database *open_reader(const Store *store, DatabaseRole role, GError **error)
{
    return database_open(&(StoreOptions){.data_dir = store->data_dir, .url = store->url}, role,
                         error);
}

static bool open_pager(Store *store, GError **error)
{
    database_close(store->pager);
    store->pager_recoveries = writer_recoveries(store->writer);
    store->pager = open_reader(store, DATABASE_PAGER, error);
    return store->pager != NULL;
}

/* A database server that is away must not hold up the model's thread again and again. */
static bool may_ask_server(Store *store, GError **error)
{
    StoreStatus status = writer_status(store->writer);
    if (status.stalled && !status.short_of_space)
        return bus_fail(error, BUS_ERROR_SYSTEM, "%s", status.problem);
    if (g_get_monotonic_time() < store->pager_rests_until)
        return bus_fail(error, BUS_ERROR_SYSTEM, "the database did not answer a moment ago");
    return store->pager_recoveries == writer_recoveries(store->writer) || open_pager(store, error);
}

static bool page(void *context, uint64_t segment, Message *messages[SEGMENT_SLOTS], GError **error)
{
    Store *store = context;
    if (store->url && !may_ask_server(store, error))
        return false;
    int64_t start = g_get_monotonic_time();
    if (segments_get(store->pager, segment, messages, NULL, error))
        return true;
    int64_t end = g_get_monotonic_time();
    if (store->pager->fault == FAULT_PASSING)
        store->pager_rests_until = end + (end - start);
    return false;
}

static void read_ahead(void *context, const uint64_t *segments, size_t count)
{
    read_ahead_request(((Store *)context)->ahead, segments, count);
}

static bool restore_record(void *broker, const char *kind, const char *key, Bytes json,
                           GError **error)
{
    return broker_restore_record(broker, kind, key, json, error);
}

static bool restore_ref(void *broker, const SegmentRef *ref, GError **error)
{
    return broker_restore_ref(broker, ref, error);
}

static void restore_failures(void *broker, const EntryChange *change)
{
    broker_restore_failures(broker, change);
}

bool store_load(Store *store, Broker *broker, GError **error)
{
    broker_set_store(broker, (StoreHooks){page, store->url ? NULL : read_ahead, store});
    g_autoptr(Database) reader = open_reader(store, DATABASE_READER, error);
    if (reader == NULL || !open_pager(store, error))
        return false;
    bool ok = reader->driver->begin(reader, error) &&
              rows_each_record(reader, restore_record, broker, error) &&
              broker_restore_objects(broker, error) &&
              rows_each_ref(reader, restore_ref, broker, error) &&
              rows_each_failures(reader, restore_failures, broker, error);
    if (!database_finish(reader, ok, error)) {
        store->lost = store->url && reader->fault == FAULT_PASSING;
        return false;
    }
    broker_start(broker);
    return true;
}

void store_submit(Store *store, Batch *batch)
{
    writer_submit(store->writer, batch);
}

int store_event_fd(const Store *store)
{
    return writer_event_fd(store->writer);
}

StoreResult store_collect(Store *store, Batch **batch, GError **error)
{
    return writer_collect(store->writer, batch, error);
}

bool store_flush(Store *store, Broker *broker, GError **error)
{
    for (;;) {
        Batch *batch;
        StoreResult result = writer_wait(store->writer, &batch, error);
        if (result != STORE_COMMITTED) {
            store->lost = store->url && result != STORE_BROKEN;
            return false;
        }
        if (batch)
            commit_complete(broker_commits(broker), batch);
        if (!commit_is_needed(broker_commits(broker)))
            return true;
        store_submit(store, commit_seal(broker_commits(broker)));
    }
}

bool store_was_lost(const Store *store)
{
    return store->lost;
}

StoreStatus store_status(Store *store)
{
    return writer_status(store->writer);
}

void store_set_free_disk(Store *store, int64_t bytes)
{
    writer_set_free_disk(store->writer, bytes);
}

void store_note_alive(Store *store)
{
    writer_note_alive(store->writer);
}

void store_set_history(Store *store, const HistorySettings *settings)
{
    writer_set_history(store->writer, settings);
}
