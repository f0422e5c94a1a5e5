#include "fixture.h"
#include "store/open.h"

#include "store/database/schema.h"

#include <ftw.h>
#include <poll.h>
#include <stdio.h>

StoreOptions options;
static char *folder;

const char *scratch_path(const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    return g_intern_string(path);
}

void fixture_start_sqlite(void)
{
    MUST(folder = g_dir_make_tmp("busbridge-store-XXXXXX", &error));
    options = (StoreOptions){.data_dir = scratch_path("data")};
}

void fixture_start(void)
{
    fixture_start_sqlite();
    options.url = g_getenv("BUSBRIDGE_TEST_DATABASE");
    if (options.url == NULL)
        return;
    g_autoptr(Database) database = NULL;
    int64_t ignored;
    MUST(database = database_open(&options, DATABASE_WRITER, &error));
    MUST(database_numbers(database, "DROP SCHEMA IF EXISTS busbridge CASCADE", NO_VALUES, &ignored,
                          &error));
}

static int remove_one(const char *path, const struct stat *facts, int type, struct FTW *at)
{
    return remove(path);
}

void fixture_end(void)
{
    nftw(folder, remove_one, 8, FTW_DEPTH | FTW_PHYS);
    g_clear_pointer(&folder, g_free);
}

Store *try_own(const StoreOptions *which, GError **error)
{
    g_autoptr(Store) store = store_open(which, error);
    return store && store_claim(store, error) == STORE_OWNED ? g_steal_pointer(&store) : NULL;
}

Store *own(const StoreOptions *which)
{
    Store *store;
    MUST(store = try_own(which, &error));
    return store;
}

Database *own_database(void)
{
    Database *database;
    bool owned;
    MUST(database = database_open(&options, DATABASE_WRITER, &error));
    MUST(database->driver->claim(database, &owned, &error) && owned);
    MUST(schema_upgrade(database, &store_schema, &error));
    return database;
}

void tamper(const char *sql)
{
    g_autoptr(Database) database = own_database();
    MUST(database->driver->begin(database, &error) &&
         database_run(database, sql, NO_VALUES, &error) && database_finish(database, true, &error));
}

void commit(Store *store, Batch *batch)
{
    store_submit(store, batch);
    Batch *back = NULL;
    while (back == NULL) {
        cr_assert_eq(poll(&(struct pollfd){store_event_fd(store), POLLIN, 0}, 1, 60000), 1);
        MUST(store_collect(store, &back, &error) <= STORE_COMMITTED);
    }
    cr_assert_eq(back, batch);
    batch_free(back);
}

Message *sample_message(uint64_t entry, size_t size)
{
    g_autofree uint8_t *bytes = g_malloc(8 + size);
    memcpy(bytes, (uint8_t[]){0x00, 0x53, 0x75, 0xb0, size >> 24, size >> 16, size >> 8, size}, 8);
    for (size_t i = 0; i < size; i++)
        bytes[8 + i] = (uint8_t)(entry + i + i / 251);
    Message *message = message_parse((Bytes){bytes, 8 + size}, (int64_t)entry, 32, NULL);
    g_assert(message != NULL);
    return message;
}

bool is_sample(const Message *message, uint64_t entry, size_t size)
{
    g_autoptr(Message) wanted = sample_message(entry, size);
    return message != NULL && message->arrived == wanted->arrived &&
           bytes_equal(message_tail(message), message_tail(wanted));
}

void add_ref(Batch *batch, uint64_t segment, uint64_t slots, uint64_t queue)
{
    g_array_append_vals(batch->refs,
                        &(SegmentRef){.segment = segment, .queue = queue, .slots = slots}, 1);
}

void add_segment(Batch *batch, uint64_t id, uint64_t slots, size_t size, uint64_t queue)
{
    Segment *segment = g_new0(Segment, 1);
    segment->id = id;
    for (uint32_t slot = 0; slot < SEGMENT_SLOTS; slot++) {
        if (slots >> slot & 1) {
            segment->messages[slot] = sample_message(ENTRY_ID(id, slot), size);
            segment->bytes += size;
            segment->count = slot + 1;
        }
    }
    g_ptr_array_add(batch->segments, segment);
    add_ref(batch, id, slots, queue);
}

void add_change(GArray *changes, uint64_t entry, uint64_t queue, uint32_t failures)
{
    g_array_append_vals(changes, &(EntryChange){entry, queue, failures}, 1);
}

void add_record(Batch *batch, const char *kind, const char *key, const char *text)
{
    json_t *value = text ? json_string(text) : NULL;
    batch_put_record(batch, kind, key, value);
    json_decref(value);
}

void fill_store(const StoreOptions *which, uint64_t segments, size_t size)
{
    g_autoptr(Store) store = own(which);
    Batch *batch = batch_new(1);
    add_record(batch, "sample", "key", "value");
    for (uint64_t segment = 1; segment <= segments; segment++)
        add_segment(batch, segment, 0xf, size, 1);
    commit(store, batch);
}

StoreContents checked(const StoreOptions *which)
{
    StoreContents contents;
    MUST(store_check(which, &contents, &error));
    return contents;
}
