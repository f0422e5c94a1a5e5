/* store/history/blocks.h: the rows of history.
 *
 * A commit only appends its blocks to `history`. Later a run of them gets one row in
 * `history_index`, with a filter of their keys; a search reads only the runs that the filters let
 * through, and the blocks that are in no run yet. The oldest run is what is given up. */
#pragma once
#include "busmodel/commit/batch.h"
#include "store/database/database.h"

/* Within a transaction. */
bool history_blocks_put(Database *database, const GArray *blocks, GError **error);

/* Visits, oldest first, at most `limit` blocks with ids above `after`, up to `last`. The bytes of
 * one that fails its checksum are empty. */
typedef void HistoryBlockVisitor(void *context, uint64_t id, Bytes block);
bool history_blocks_each(Database *database, uint64_t after, uint64_t last, uint64_t limit,
                         HistoryBlockVisitor *visit, void *context, GError **error);

/* Sets `time` to that of the oldest event in a block after `after`; leaves it if there is none. */
bool history_blocks_first_time(Database *database, uint64_t after, int64_t *time, GError **error);
