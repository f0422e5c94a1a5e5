#include "store/history/blocks.h"
#include "busmodel/history/block.h"
#include "store/database/checksum.h"
#include "store/database/schema.h"

bool history_blocks_put(Database *database, const GArray *blocks, GError **error)
{
    for (guint i = 0; i < blocks->len; i++) {
        const HistoryBlock *block = &g_array_index(blocks, HistoryBlock, i);
        uint64_t checksum =
            checksum_bytes(block->id, (Bytes){block->bytes->data, block->bytes->len});
        if (!database_run(database, schema_tables[TABLE_HISTORY].insert,
                          VALUES(number_value(block->id), number_value(checksum),
                                 bytes_value(block->bytes->data, block->bytes->len)),
                          error))
            return false;
    }
    return true;
}

typedef struct {
    HistoryBlockVisitor *visit;
    void *context;
} Reading;

static bool read_block(void *context, Values row, GError **error)
{
    const Reading *reading = context;
    uint64_t id = (uint64_t)row.at[0].number;
    Bytes bytes = row.at[2].bytes;
    bool sound = (uint64_t)row.at[1].number == checksum_bytes(id, bytes);
    reading->visit(reading->context, id, sound ? bytes : (Bytes){0});
    return true;
}

bool history_blocks_each(Database *database, uint64_t after, uint64_t last, uint64_t limit,
                         HistoryBlockVisitor *visit, void *context, GError **error)
{
    return database_query(
        database,
        "SELECT id, checksum, events FROM history WHERE id > $1 AND id <= $2 ORDER BY id LIMIT $3",
        VALUES(number_value(after), number_value(last), number_value(limit)), read_block,
        &(Reading){visit, context}, error);
}

static void note_earlier(void *time, const HistoryEvent *event)
{
    *(int64_t *)time = MIN(*(int64_t *)time, event->time);
}

static void note_block(void *time, uint64_t id, Bytes block)
{
    int64_t first = INT64_MAX;
    block_read(block, note_earlier, &first);
    if (first != INT64_MAX)
        *(int64_t *)time = first;
}

bool history_blocks_first_time(Database *database, uint64_t after, int64_t *time, GError **error)
{
    return history_blocks_each(database, after, INT64_MAX, 1, note_block, time, error);
}
