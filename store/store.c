/* store/store.c: the model's side of the store: loading, paging, and the calls to the writer. */
#include "store/store.h"
#include "busmodel/paging/pager.h"
#include "store/database/schema.h"
#include "store/load.h"
#include "store/open.h"
#include "store/readers.h"
#include "store/segments.h"
#include "store/writer.h"

#include <glib/gstdio.h>

struct Store {
    char *data_dir, *url;
    Writer *writer;
    bool lost;
    bool temporary; /* `data_dir` is removed at the close. */

    Readers *readers;
    Pager *pager;        /* Of the broker that was loaded. */
    uint64_t recoveries; /* The writer's count, as the readers last heard it. */
};

static Store *open_or_create(const StoreOptions *options, GError **error)
{
    Database *database = database_open(options, DATABASE_WRITER, error);
    Writer *writer = database ? writer_new(database, options->wait_for_database, error) : NULL;
    if (writer == NULL)
        return NULL;
    Store *store = g_new(Store, 1);
    *store = (Store){
        .data_dir = g_strdup(options->data_dir), .url = g_strdup(options->url), .writer = writer};
    store->readers = readers_new(options, writer_event_fd(writer));
    return store;
}

static void remove_folder(const char *folder)
{
    g_autoptr(GDir) files = g_dir_open(folder, 0, NULL);
    for (const char *name; files != NULL && (name = g_dir_read_name(files)) != NULL;) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        g_remove(path);
    }
    g_rmdir(folder);
}

/* An empty store, which answers reads in place of one that does not exist yet. */
static Store *open_temporary(GError **error)
{
    g_autofree char *folder = g_dir_make_tmp("busbridge-XXXXXX", error);
    if (folder == NULL)
        return NULL;
    Store *store = open_or_create(&(StoreOptions){.data_dir = folder, .only_reads = true}, error);
    if (store == NULL)
        remove_folder(folder);
    else
        store->temporary = true;
    return store;
}

Store *store_open(const StoreOptions *options, GError **error)
{
    bool exists = true;
    if (options->only_reads && !database_probe(options, &exists, error))
        return NULL;
    return exists ? open_or_create(options, error) : open_temporary(error);
}

void store_close(Store *store)
{
    if (store == NULL)
        return;
    /* SQLite checkpoints its log only when the writer is the last to close. */
    readers_free(store->readers);
    writer_free(store->writer);
    if (store->temporary)
        remove_folder(store->data_dir);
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

static void request_read(void *context, uint64_t id)
{
    readers_request(((Store *)context)->readers, IS_CHUNK_ID(id) ? id : segment_part(id).id);
}

static void hand_over_read(Pager *pager, const Part *part, const char *failure)
{
    uint64_t id = IS_CHUNK_ID(part->id) ? part->id : part->id / SEGMENT_PARTS;
    Message *messages[SEGMENT_SLOTS];
    if (failure != NULL) {
        pager_read_failed(pager, id, failure);
    } else if (IS_CHUNK_ID(id)) {
        pager_chunk_read(pager, id, part->sound ? part->bytes : NULL);
    } else {
        segments_parse(part, messages);
        pager_segment_read(pager, id, messages, part->sound ? NULL : part->bytes);
    }
}

static void hand_over_reads(Store *store)
{
    g_autoptr(GArray) answers = readers_collect(store->readers);
    for (guint i = 0; answers != NULL && i < answers->len; i++) {
        const ReadAnswer *answer = &g_array_index(answers, ReadAnswer, i);
        hand_over_read(store->pager, &answer->part, answer->failure);
    }
}

bool store_load(Store *store, Broker *broker, GError **error)
{
    broker_set_store(broker, (StoreHooks){request_read, store});
    store->pager = broker_pager(broker);
    g_autoptr(Database) reader = open_reader(store, DATABASE_READER, error);
    if (reader == NULL)
        return false;
    bool ok = reader->driver->begin(reader, error) && load_broker(reader, broker, error);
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
    StoreResult result = writer_collect(store->writer, batch, error);
    uint64_t recoveries = writer_recoveries(store->writer);
    if (recoveries != store->recoveries)
        readers_reconnect(store->readers);
    store->recoveries = recoveries;
    hand_over_reads(store);
    return result;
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
