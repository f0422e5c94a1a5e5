/* History's blocks through the index and back, and what is given up. */
#include "fixture.h"
#include "store/history/finder.h"
#include "store/open.h"

TestSuite(history, .init = fixture_start, .fini = fixture_end);

enum { QUEUE = 7, DAY_MS = 86400 * 1000, IN_BLOCK = 50 };

static int64_t now(void)
{
    return g_get_real_time() / 1000;
}

/* Messages "id-N" arrive, and those of the block that is `lag` before are acknowledged. */
static void commit_blocks(Store *store, uint64_t first, uint64_t count, uint64_t lag, int64_t time)
{
    static const HistoryPlace PLACE = {.names[PLACE_DESTINATION] = {(const uint8_t *)"Q", 1}};
    Batch *batch = batch_new(1);
    BlockWriter *writer = block_writer_new();
    for (uint64_t id = first; id < first + count; id++) {
        HistoryBlock block = {id, g_byte_array_new()};
        g_array_append_val(batch->history, block);
        block_writer_start(writer, block.bytes);
        for (unsigned slot = 0; slot < IN_BLOCK; slot++) {
            g_autofree char *name = g_strdup_printf("id-%" G_GUINT64_FORMAT, id * 100 + slot);
            HistoryMessage message = {HISTORY_FIRST_PROPERTY, {bytes_of(name)}};
            HistoryEvent event = {.kind = HISTORY_ACCEPTED,
                                  .time = time,
                                  .queue = QUEUE,
                                  .entry = ENTRY_ID(id, slot),
                                  .message = &message,
                                  .place = slot == 0 ? &PLACE : NULL};
            block_writer_put(writer, &event);
            if (id > lag)
                block_writer_put(writer, &(HistoryEvent){.kind = HISTORY_ACKNOWLEDGED,
                                                         .time = time,
                                                         .queue = QUEUE,
                                                         .entry = ENTRY_ID(id - lag, slot)});
        }
    }
    block_writer_free(writer);
    commit(store, batch);
}

static HistoryReach reach;

static size_t count_events(const char *text)
{
    static const atomic_bool GO_ON;
    g_autoptr(Database) reader = database_open(&options, DATABASE_READER, NULL);
    HistorySearch *search = history_search_new(text, 0, INT64_MAX);
    MUST(history_find(reader, search, &GO_ON, &reach, &error));
    size_t count = json_array_size(history_search_events(search));
    history_search_free(search);
    return count;
}

static int64_t number_of(const char *sql)
{
    int64_t number = 0;
    g_autoptr(Database) reader = database_open(&options, DATABASE_READER, NULL);
    MUST(database_numbers(reader, sql, NO_VALUES, &number, &error));
    return number;
}

#define WAIT_FOR(condition)                                                                        \
    for (int tries = 0; !(condition); tries++, g_usleep(10000))                                    \
    cr_assert_lt(tries, 6000)

Test(history, events_are_found_across_runs_and_in_blocks_not_yet_indexed)
{
    g_autoptr(Store) store = own(&options);
    store_set_history(store, &(HistorySettings){.keep_days = 7, .max_size = 1 << 20});
    commit_blocks(store, 1, 1000, 600, now());
    WAIT_FOR(number_of("SELECT count(*) FROM history_index") >= 3);
    cr_assert_eq(count_events("id-100"), 2);
    cr_assert_eq(count_events("id-40049"), 2);
    cr_assert_eq(count_events("id-40100"), 1);
    cr_assert_eq(count_events("id-100049"), 1);
    cr_assert_eq(count_events("id-1"), 0);
}

Test(history, the_oldest_goes_when_it_is_too_large_too_old_or_turned_off)
{
    static const char SIZE[] =
        "SELECT CAST(coalesce(sum(length(events)), 0) AS BIGINT) FROM history";
    g_autoptr(Store) store = own(&options);
    HistorySettings settings = {.keep_days = 7, .max_size = 128 << 10};
    int64_t earlier = now() - 3 * (int64_t)DAY_MS;
    commit_blocks(store, 1, 950, 1, earlier);
    commit_blocks(store, 951, 50, 1, now());
    store_set_history(store, &settings);
    WAIT_FOR(number_of(SIZE) <= settings.max_size);
    cr_assert_eq(count_events("id-100"), 0);
    cr_assert_eq(count_events("id-91000"), 2);
    cr_assert_eq(reach.first_time, earlier);

    settings.keep_days = 2;
    store_set_history(store, &settings);
    WAIT_FOR(count_events("id-91000") == 0);
    cr_assert_eq(count_events("id-95100"), 2);

    settings.keep_days = 0;
    store_set_history(store, &settings);
    WAIT_FOR(number_of(SIZE) == 0);
}

Test(history, damage_hides_only_its_own_block)
{
    Store *store = own(&options);
    store_set_history(store, &(HistorySettings){.keep_days = 7, .max_size = 1 << 20});
    commit_blocks(store, 1, 600, 1000, now());
    WAIT_FOR(number_of("SELECT count(*) FROM history_index") >= 1);
    store_close(store);
    tamper("UPDATE history SET checksum = 1 WHERE id = 2");
    tamper("UPDATE history_index SET checksum = 1");
    cr_assert_eq(count_events("id-200"), 0);
    cr_assert_eq(count_events("id-300"), 1);
    cr_assert_eq(reach.damaged, 1);
}
