/* Backup, restore and copy. */
#include "fixture.h"

TestSuite(maintenance, .init = fixture_start, .fini = fixture_end);

static void expect_same(StoreContents a, StoreContents b)
{
    cr_assert(memcmp(&a, &b, sizeof a) == 0);
}

Test(maintenance, a_backup_during_commits_holds_whole_batches)
{
    g_autoptr(Store) store = own(&options);
    for (uint64_t round = 1; round <= 4; round++) {
        Batch *batch = batch_new(round);
        for (uint64_t i = 0; i < 20; i++)
            add_segment(batch, round * 20 + i, 0xff, 2000, 1);
        store_submit(store, batch);

        g_autofree char *name = g_strdup_printf("backup-%d", (int)round);
        StoreContents written, read;
        MUST(store_backup(&options, scratch_path(name), &written, &error));
        MUST(store_check_backup(scratch_path(name), &read, &error));
        expect_same(written, read);
        cr_assert(read.messages == round * 160 || read.messages == (round - 1) * 160);

        for (batch = NULL; batch == NULL; g_usleep(1000))
            MUST(store_collect(store, &batch, &error) <= STORE_COMMITTED);
        batch_free(batch);
    }
}

Test(maintenance, restore_replaces_only_a_stopped_store_and_only_when_told)
{
    const char *file = scratch_path("backup");
    StoreContents saved, restored;
    fill_store(&options, 3, 500);
    MUST(store_backup(&options, file, &saved, &error));
    MUST_FAIL(store_backup(&options, file, &restored, &error), "exists already");
    cr_assert(saved.records == 1 && saved.messages == 12 && saved.bytes > 12 * 500);

    Store *store = own(&options);
    Batch *batch = batch_new(1);
    add_segment(batch, 9, 1, 10, 1);
    commit(store, batch);
    MUST_FAIL(store_restore(&options, file, true, &restored, &error), "in use");
    store_close(store);
    MUST_FAIL(store_restore(&options, file, false, &restored, &error), "not empty");
    cr_assert_eq(checked(&options).messages, 13);

    MUST(store_restore(&options, file, true, &restored, &error));
    expect_same(restored, saved);
    expect_same(checked(&options), saved);
    store_close(own(&options));
}

Test(maintenance, restore_from_a_bad_file_leaves_the_store_alone)
{
    const char *file = scratch_path("backup");
    StoreContents saved, ignored;
    fill_store(&options, 3, 50000);
    MUST(store_backup(&options, file, &saved, &error));
    g_autofree char *bytes = NULL;
    gsize size;
    MUST(g_file_get_contents(file, &bytes, &size, &error));

    bytes[size - 100] ^= 1;
    MUST(g_file_set_contents(file, bytes, (gssize)size, &error));
    MUST_FAIL(store_restore(&options, file, true, &ignored, &error), "damaged");
    MUST(g_file_set_contents(file, bytes, (gssize)size / 2, &error));
    MUST_FAIL(store_restore(&options, file, true, &ignored, &error), "damaged");
    MUST_FAIL(store_restore(&options, scratch_path("none"), true, &ignored, &error), "No such");
    expect_same(checked(&options), saved);
}

Test(maintenance, copy_goes_there_and_back)
{
    StoreOptions other = {.data_dir = scratch_path("other")};
    StoreContents there, back;
    MUST_FAIL(store_copy(&other, &options, true, &there, &error), "No such");
    fill_store(&other, 5, 100000);
    Store *running = own(&other);
    MUST_FAIL(store_copy(&other, &options, false, &there, &error), "in use");
    store_close(running);

    MUST(store_copy(&other, &options, false, &there, &error));
    cr_assert_eq(there.messages, 20);
    expect_same(checked(&options), checked(&other));
    MUST_FAIL(store_copy(&options, &options, true, &back, &error), "onto itself");
    MUST_FAIL(store_copy(&options, &other, false, &back, &error), "not empty");
    MUST(store_copy(&options, &other, true, &back, &error));
    expect_same(back, there);
}
