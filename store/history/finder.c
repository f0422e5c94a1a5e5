#include "store/history/finder.h"
#include "store/database/checksum.h"
#include "store/history/blocks.h"
#include "store/history/filter.h"

/* Blocks cannot be read while the index is, so the filters are copied, some at a time. */
enum { RUNS_AT_ONCE = 16 };

typedef struct {
    uint64_t last_block;
    GBytes *filter;
} Run;

typedef struct {
    Database *database;
    HistorySearch *search;
    HistoryReach *reach;
    Run runs[RUNS_AT_ONCE];
    size_t count;
} Finder;

static bool keep_run(void *context, Values row, GError **error)
{
    Finder *finder = context;
    Bytes filter = row.at[2].bytes;
    /* An empty filter lets everything through. */
    bool sound = (uint64_t)row.at[1].number == checksum_bytes(0, filter);
    finder->runs[finder->count++] =
        (Run){(uint64_t)row.at[0].number, g_bytes_new(filter.data, sound ? filter.size : 0)};
    return true;
}

static bool may_hold(void *filter, Bytes key)
{
    return filter_may_hold(bytes_in(filter), key);
}

static void read_block(void *context, uint64_t id, Bytes block)
{
    Finder *finder = context;
    finder->reach->damaged += block.size == 0 || !history_search_read(finder->search, block);
}

static bool read_blocks(Finder *finder, uint64_t after, uint64_t last, GError **error)
{
    return history_search_is_full(finder->search) ||
           history_blocks_each(finder->database, after, last, INT64_MAX, read_block, finder, error);
}

static bool pass(Finder *finder, const atomic_bool *stop, GError **error)
{
    uint64_t after = 0;
    finder->reach->damaged = 0;
    do {
        if (*stop || history_search_is_full(finder->search))
            return true;
        finder->count = 0;
        bool ok = database_query(finder->database,
                                 "SELECT last_block, checksum, keys FROM history_index"
                                 " WHERE last_block > $1 ORDER BY last_block LIMIT $2",
                                 VALUES(number_value(after), number_value(RUNS_AT_ONCE)), keep_run,
                                 finder, error);
        for (size_t i = 0; i < finder->count; i++) {
            g_autoptr(GBytes) filter = finder->runs[i].filter;
            if (ok && history_search_wants(finder->search, may_hold, filter))
                ok = read_blocks(finder, after, finder->runs[i].last_block, error);
            after = finder->runs[i].last_block;
        }
        if (!ok)
            return false;
    } while (finder->count == RUNS_AT_ONCE);
    return read_blocks(finder, after, INT64_MAX, error);
}

bool history_find(Database *reader, HistorySearch *search, const atomic_bool *stop,
                  HistoryReach *reach, GError **error)
{
    Finder finder = {.database = reader, .search = search, .reach = reach};
    *reach = (HistoryReach){0};
    bool ok = reader->driver->begin(reader, error) &&
              history_blocks_first_time(reader, 0, &reach->first_time, error) &&
              pass(&finder, stop, error);
    while (ok && history_search_again(search))
        ok = pass(&finder, stop, error);
    return database_finish(reader, ok, error);
}
