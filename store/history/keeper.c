#include "store/history/keeper.h"
#include "busmodel/history/keys.h"
#include "store/database/checksum.h"
#include "store/database/schema.h"
#include "store/history/blocks.h"
#include "store/history/filter.h"

enum {
    /* A run ends at the first of these, which bound what one false match costs a search. */
    RUN_BYTES = 512 << 10,
    RUN_BLOCKS = 4096,
    RUN_MS = 3600 * 1000,
    RUNS_IN_MAX_SIZE = 8, /* At least, so that giving one up leaves most. */

    ROW_BYTES = 32, /* What a block's row takes besides its events. */
    RUNS_GIVEN_UP_AT_ONCE = 4,
    LOOK_US = 60 * G_TIME_SPAN_SECOND,
    DAY_MS = 86400 * 1000,
};

void history_keeper_configure(HistoryKeeper *keeper, const HistorySettings *settings)
{
    keeper->keep_ms = settings->keep_days * DAY_MS;
    keeper->max_size = settings->max_size;
    keeper->changed = true;
}

void history_keeper_note_commit(HistoryKeeper *keeper, const Batch *batch)
{
    keeper->new_bytes += batch_history_bytes(batch) + (uint64_t)batch->history->len * ROW_BYTES;
    keeper->new_blocks += batch->history->len;
}

/* The columns of an index row that come before its filter. */
typedef struct {
    int64_t last_block, last_time;
    int64_t size, total; /* In bytes: its own, and that of all runs up to it, given up or not. */
} Run;

#define SELECT_RUN "SELECT last_block, last_time, size, total FROM history_index "

static bool keep_run(void *run, Values row, GError **error)
{
    *(Run *)run = (Run){row.at[0].number, row.at[1].number, row.at[2].number, row.at[3].number};
    return true;
}

static uint64_t run_limit(const HistoryKeeper *keeper)
{
    return (uint64_t)MIN(RUN_BYTES, keeper->max_size / RUNS_IN_MAX_SIZE);
}

typedef struct {
    Run run;
    uint64_t *hashes;
    size_t hash_count, hash_room;
    uint64_t blocks, last_entry_key;
} Indexing;

static void indexing_clear(Indexing *indexing)
{
    g_free(indexing->hashes);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Indexing, indexing_clear)

static void index_event(void *context, const HistoryEvent *event)
{
    Indexing *indexing = context;
    Bytes keys[HISTORY_KEYS_MAX + 1];
    uint64_t entry_key;
    bool has_new_keys = event->message_is_new || event->kind == HISTORY_FORWARDED;
    unsigned count = has_new_keys ? history_text_keys(event, keys) : 0;
    keys[count] = history_entry_key(event->queue, event->entry, &entry_key);
    count += entry_key != indexing->last_entry_key && entry_key != 0;
    indexing->last_entry_key = entry_key ? entry_key : indexing->last_entry_key;
    indexing->run.last_time = MAX(indexing->run.last_time, event->time);
    if (indexing->hash_count + count > indexing->hash_room) {
        indexing->hash_room = 2 * indexing->hash_room + G_N_ELEMENTS(keys);
        indexing->hashes = g_renew(uint64_t, indexing->hashes, indexing->hash_room);
    }
    for (unsigned i = 0; i < count; i++)
        indexing->hashes[indexing->hash_count++] = filter_hash(keys[i]);
}

static void index_block(void *context, uint64_t id, Bytes block)
{
    Indexing *indexing = context;
    block_read(block, index_event, indexing);
    indexing->run.last_block = (int64_t)id;
    indexing->run.size += (int64_t)block.size + ROW_BYTES;
    indexing->blocks++;
}

/* Makes a run of the blocks after `newest`, if there are any, and moves `newest` on to it. */
static bool index_run(HistoryKeeper *keeper, Database *database, Run *newest, bool *more,
                      GError **error)
{

    g_auto(Indexing) indexing = {.run.last_block = newest->last_block};
    Run *run = &indexing.run;
    *more = true;
    /* In pieces that grow, as blocks differ greatly in size. */
    while (*more && (uint64_t)run->size < run_limit(keeper) && indexing.blocks < RUN_BLOCKS) {
        uint64_t before = indexing.blocks, piece = before / 4 + 1;
        if (!history_blocks_each(database, (uint64_t)run->last_block, INT64_MAX, piece, index_block,
                                 &indexing, error))
            return false;
        *more = indexing.blocks == before + piece;
    }
    keeper->new_bytes -= *more ? MIN(keeper->new_bytes, (uint64_t)run->size) : keeper->new_bytes;
    keeper->new_blocks -= *more ? MIN(keeper->new_blocks, indexing.blocks) : keeper->new_blocks;
    if (indexing.blocks == 0)
        return true;

    g_autoptr(GBytes) filter = filter_build(indexing.hashes, indexing.hash_count);
    Bytes bits = bytes_in(filter);
    run->size += (int64_t)bits.size + ROW_BYTES;
    run->total = newest->total + run->size;
    *newest = *run;
    return database_run(database, schema_tables[TABLE_HISTORY_INDEX].insert,
                        VALUES({.number = run->last_block}, {.number = run->last_time},
                               {.number = run->size}, {.number = run->total},
                               number_value(checksum_bytes(0, bits)), {.bytes = bits}),
                        error);
}

/* Gives up the oldest runs that are too old, too many, or in the way of messages. */
static bool trim(HistoryKeeper *keeper, Database *database, const Run *newest, int64_t now,
                 bool *more, GError **error)
{
    int64_t to_free = database_space_wanted(database);
    for (int i = 0; i < RUNS_GIVEN_UP_AT_ONCE; i++) {
        Run oldest = {0};
        if (!database_query(database, SELECT_RUN "ORDER BY last_block LIMIT 1", NO_VALUES, keep_run,
                            &oldest, error))
            return false;
        keeper->has_nothing_to_give = oldest.size == 0;
        /* With room for the run that is filling. */
        int64_t size = newest->total - oldest.total + oldest.size + (int64_t)run_limit(keeper);
        bool too_old = keeper->keep_ms == 0 || oldest.last_time < now - keeper->keep_ms;
        if (oldest.size == 0 || (!too_old && size <= keeper->max_size && to_free <= 0))
            return true;
        Values last = VALUES({.number = oldest.last_block});
        if (!database_run(database, "DELETE FROM history WHERE id <= $1", last, error) ||
            !database_run(database, "DELETE FROM history_index WHERE last_block = $1", last, error))
            return false;
        to_free -= oldest.size;
    }
    *more = true;
    return true;
}

static bool count_unindexed(HistoryKeeper *keeper, Database *database, const Run *newest,
                            GError **error)
{
    int64_t found[2] = {0};
    if (!database_numbers(database,
                          "SELECT count(*), CAST(coalesce(sum(length(events)), 0) AS BIGINT)"
                          " FROM history WHERE id > $1",
                          VALUES({.number = newest->last_block}), found, error))
        return false;
    keeper->new_blocks = (uint64_t)found[0];
    keeper->new_bytes = (uint64_t)(found[1] + found[0] * ROW_BYTES);
    return true;
}

static bool has_full_run(const HistoryKeeper *keeper)
{
    return keeper->new_bytes >= run_limit(keeper) || keeper->new_blocks >= RUN_BLOCKS;
}

static bool step(HistoryKeeper *keeper, Database *database, bool *more, GError **error)
{
    Run newest = {0};
    int64_t now = g_get_real_time() / G_TIME_SPAN_MILLISECOND, first_time = now;
    if (!database_query(database, SELECT_RUN "ORDER BY last_block DESC LIMIT 1", NO_VALUES,
                        keep_run, &newest, error))
        return false;
    if (!has_full_run(keeper) &&
        !(count_unindexed(keeper, database, &newest, error) &&
          history_blocks_first_time(database, (uint64_t)newest.last_block, &first_time, error)))
        return false;
    bool ends_run = has_full_run(keeper) || first_time < now - RUN_MS || keeper->keep_ms == 0;
    return (!ends_run || index_run(keeper, database, &newest, more, error)) &&
           trim(keeper, database, &newest, now, more, error);
}

bool history_keeper_step(HistoryKeeper *keeper, Database *database, bool *more, GError **error)
{
    *more = false;
    if (keeper->max_size == 0 || keeper->failed)
        return true;
    int64_t now = g_get_monotonic_time();
    bool needs_space = database_space_wanted(database) > 0 && !keeper->has_nothing_to_give;
    if (!atomic_exchange(&keeper->changed, false) && !has_full_run(keeper) && !needs_space &&
        now < keeper->next_look)
        return true;

    g_autoptr(GError) problem = NULL;
    bool ok = database->driver->begin(database, &problem) && step(keeper, database, more, &problem);
    ok = database_finish(database, ok, &problem);
    keeper->next_look = *more ? now : now + LOOK_US;
    if ((keeper->failed = !ok && problem->code == BUS_ERROR_MALFORMED))
        g_critical("history is no longer indexed or trimmed: %s", problem->message);
    else if (!ok)
        g_propagate_error(error, g_steal_pointer(&problem));
    return ok || keeper->failed;
}
