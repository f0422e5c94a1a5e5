/* The SQLite store's files: who may read them, what is never done to them, and their size. */
#include "fixture.h"
#include "store/database/body_file.h"
#include "store/database/files.h"
#include "store/open.h"
#include "store/segments.h"

#include <sys/stat.h>

TestSuite(sqlite_files, .init = fixture_start_sqlite, .fini = fixture_end);

static unsigned mode_of(const char *name)
{
    struct stat facts;
    cr_assert_eq(stat(scratch_path(name), &facts), 0, "%s", name);
    return facts.st_mode & 0777;
}

Test(sqlite_files, are_private_whatever_the_umask)
{
    umask(0);
    g_autoptr(Store) store = own(&options);
    Batch *batch = batch_new(1);
    add_segment(batch, 1, 1, 10, 1);
    commit(store, batch);
    MUST(store_backup(&options, scratch_path("backup"), &(StoreContents){0}, &error));
    cr_assert_eq(mode_of("data"), 0700);
    const char *files[] = {"data/store.db", "data/store.db-wal", "data/store.db-shm",
                           "data/store.db-bodies", "backup"};
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
        cr_assert_eq(mode_of(files[i]), 0600, "%s", files[i]);
}

static GBytes *read_file(const char *name)
{
    char *bytes;
    gsize size;
    MUST(g_file_get_contents(scratch_path(name), &bytes, &size, &error));
    return g_bytes_new_take(bytes, size);
}

static void write_file(const char *name, GBytes *bytes)
{
    MUST(g_file_set_contents(scratch_path(name), g_bytes_get_data(bytes, NULL) ?: "",
                             (gssize)g_bytes_get_size(bytes), &error));
}

static void expect_file(const char *name, GBytes *wanted)
{
    g_autoptr(GBytes) got = read_file(name);
    cr_assert(g_bytes_equal(got, wanted), "%s was changed", name);
}

static unsigned count_files(const char *prefix)
{
    g_autoptr(GDir) folder = g_dir_open(options.data_dir, 0, NULL);
    unsigned count = 0;
    for (const char *name; (name = g_dir_read_name(folder));)
        count += g_str_has_prefix(name, prefix);
    return count;
}

Test(sqlite_files, a_damaged_or_newer_store_is_refused_and_left_untouched)
{
    static const struct {
        size_t keep, at, count; /* The file is cut to `keep`, and `count` bytes set to 0x7f. */
        const char *words;
    } rows[] = {
        {0, 0, 0, "is damaged"},
        {100000, 0, 0, "is damaged"},
        {SIZE_MAX, 0, 16, "is damaged"},
        {SIZE_MAX, 3 * 8192, 8192, "is damaged"},

        {SIZE_MAX, 68, 4, "not a busbridge store"},
        {SIZE_MAX, 63, 1, "format 127, from a newer release"},
    };
    fill_store(&options, 12, 7000);
    remove(scratch_path("data/store.db-bodies"));
    g_autoptr(GBytes) sound = read_file("data/store.db");
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        size_t size = MIN(rows[i].keep, g_bytes_get_size(sound));
        char *bytes = g_memdup2(g_bytes_get_data(sound, NULL), size + (size == 0));
        memset(bytes + rows[i].at, 0x7f, rows[i].count);
        g_autoptr(GBytes) damaged = g_bytes_new_take(bytes, size);
        write_file("data/store.db", damaged);

        MUST_FAIL(try_own(&options, &error), rows[i].words);
        expect_file("data/store.db", damaged);
        cr_assert_eq(count_files(""), 1, "row %zu", i);
    }
}

Test(sqlite_files, the_log_of_a_refused_store_is_kept_and_restore_sets_both_aside)
{
    fill_store(&options, 1, 10);
    StoreContents contents;
    MUST(store_backup(&options, scratch_path("backup"), &contents, &error));
    Database *database = own_database();
    MUST(database->driver->set_format(database, 99, &error));
    g_autoptr(GBytes) file = read_file("data/store.db");
    g_autoptr(GBytes) log = read_file("data/store.db-wal");
    database_close(database);

    write_file("data/store.db-wal", log);
    cr_assert_eq(remove(scratch_path("data/store.db")), 0);
    MUST_FAIL(try_own(&options, &error), "its log is there");
    write_file("data/store.db", file);
    MUST_FAIL(try_own(&options, &error), "newer release");
    expect_file("data/store.db", file);
    expect_file("data/store.db-wal", log);

    MUST_FAIL(store_restore(&options, scratch_path("backup"), false, &contents, &error),
              "cannot be read");
    MUST(store_restore(&options, scratch_path("backup"), true, &contents, &error));
    cr_assert_eq(count_files("store.db.replaced-"), 3);
    cr_assert_eq(checked(&options).messages, 4);
}

Test(sqlite_files, a_log_left_by_a_crash_is_emptied_after_the_first_commit)
{
    Store *store = own(&options);
    Batch *batch = batch_new(1);
    add_segment(batch, 1, 1, 100000, 1);
    commit(store, batch);
    g_autoptr(GBytes) file = read_file("data/store.db");
    g_autoptr(GBytes) log = read_file("data/store.db-wal");
    store_close(store);
    write_file("data/store.db", file);
    write_file("data/store.db-wal", log);

    store = own(&options);
    batch = batch_new(1);
    add_record(batch, "kind", "key", "value");
    commit(store, batch);
    commit(store, batch_new(2));
    cr_assert_eq(files_size(scratch_path("data/store.db-wal")), 0);
    store_close(store);
    cr_assert_eq(checked(&options).messages, 1);
}

static void expect_size_below(uint64_t bytes)
{
    for (int tries = 0; files_size(scratch_path("data/store.db")) +
                            files_size(scratch_path("data/store.db-bodies")) >
                        bytes;
         tries++, g_usleep(10000))
        cr_assert_lt(tries, 6000);
}

static void remove_slots(Store *store, uint64_t first, uint64_t end, uint64_t slots)
{
    Batch *batch = batch_new(1);
    for (uint64_t entry = ENTRY_ID(first, 0); entry < ENTRY_ID(end, 0); entry++)
        if (slots >> ENTRY_SLOT(entry) & 1)
            add_change(batch->removals, entry, 1, 0);
    commit(store, batch);
}

Test(sqlite_files, space_comes_back_after_a_backlog_drains)
{
    enum { SEGMENTS = 200 };
    g_autoptr(Store) store = own(&options);
    Batch *batch = batch_new(1);
    for (uint64_t segment = 1; segment <= SEGMENTS; segment++)
        add_segment(batch, segment, 0xf, segment % 2 ? 7000 : 30000, 1);
    commit(store, batch);
    cr_assert_gt(files_size(scratch_path("data/store.db-bodies")), 12000000);

    /* The last of each file stays, so it has to move. */
    remove_slots(store, 1, SEGMENTS - 1, 0xf);
    expect_size_below(1000000);
    cr_assert_eq(checked(&options).messages, 8);
}

Test(sqlite_files, a_few_leftovers_keep_only_their_own_space)
{
    enum { SEGMENTS = 200 };
    g_autoptr(Store) store = own(&options);
    Batch *batch = batch_new(1);
    for (uint64_t segment = 1; segment <= SEGMENTS; segment++)
        add_segment(batch, segment, UINT64_MAX, segment % 2 ? 200 : 1000, 1);
    commit(store, batch);
    remove_slots(store, 1, SEGMENTS + 1, ~UINT64_C(32));
    expect_size_below(1000000);
    cr_assert_eq(checked(&options).messages, SEGMENTS);
}

Test(sqlite_files, freed_space_is_used_again_unless_a_backup_may_still_read_it)
{
    g_autoptr(Store) store = own(&options);
    g_autoptr(Database) backup = NULL;
    for (uint64_t segment = 1; segment <= 20; segment++) {
        Batch *batch = batch_new(1);
        add_segment(batch, segment, 1, 100000, 1);
        commit(store, batch);
        if (segment == 10) {
            cr_assert_lt(files_size(scratch_path("data/store.db-bodies")), 200000);
            MUST(backup = database_open(&options, DATABASE_READER, &error));
            body_file_pin(backup->bodies);
            MUST(backup->driver->begin(backup, &error) &&
                 database_run(backup, "SELECT 1 FROM holds", NO_VALUES, &error));
        }
        remove_slots(store, segment, segment + 1, 1);
    }
    Message *messages[SEGMENT_SLOTS];
    MUST(segments_get(backup, 10, messages, NULL, &error));
    cr_assert(is_sample(messages[0], ENTRY_ID(10, 0), 100000));
    segments_unref(messages);
}

Test(sqlite_files, a_store_whose_body_file_is_missing_is_refused)
{
    fill_store(&options, 1, 30000);
    cr_assert_eq(remove(scratch_path("data/store.db-bodies")), 0);
    MUST_FAIL(try_own(&options, &error), "store.db-bodies is missing");
    MUST_FAIL(store_check(&options, &(StoreContents){0}, &error), "segment 1 is missing");
}

Test(sqlite_files, a_damaged_page_among_the_bodies_stops_no_commit)
{
    enum { SEGMENTS = 40 };
    fill_store(&options, SEGMENTS, 7000);
    g_autoptr(GBytes) sound = read_file("data/store.db");
    g_autoptr(GByteArray) bytes = g_bytes_unref_to_array(g_bytes_ref(sound));
    memset(bytes->data + 60 * 8192, 0x7f, 8192);
    g_autoptr(GBytes) damaged = g_bytes_new(bytes->data, bytes->len);
    write_file("data/store.db", damaged);

    g_autoptr(Store) store = own(&options);
    remove_slots(store, 1, SEGMENTS + 1, 0xf);
    Batch *batch = batch_new(1);
    add_segment(batch, SEGMENTS + 1, 1, 10, 1);
    commit(store, batch);
    cr_assert(store_status(store).damaged);
}

Test(sqlite_files, little_free_disk_is_reported_and_commits_go_on)
{
    options.free_disk = INT64_MAX;
    g_autoptr(Store) store = own(&options);
    cr_assert(store_status(store).short_of_space);
    Batch *batch = batch_new(1);
    add_segment(batch, 1, 1, 10, 1);
    commit(store, batch);
    cr_assert_eq(checked(&options).messages, 1);
}
