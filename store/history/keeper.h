/* store/history/keeper.h: indexes new history and gives up the oldest, on the writer's thread.
 * All that it must remember is in the tables, so a failed step can simply be taken again. */
#pragma once
#include "busmodel/base/configured_limits.h"
#include "busmodel/commit/batch.h"
#include "store/database/database.h"

/* Zeroed, it does nothing. */
typedef struct {
    /* Another thread may set these. */
    _Atomic int64_t keep_ms, max_size;
    atomic_bool changed;

    uint64_t new_bytes, new_blocks; /* Since the last run was indexed, roughly. */
    int64_t next_look;              /* Monotonic. */
    bool has_nothing_to_give;
    bool failed; /* History is damaged, so it is left as it is. */
} HistoryKeeper;

void history_keeper_configure(HistoryKeeper *keeper, const HistorySettings *settings);
void history_keeper_note_commit(HistoryKeeper *keeper, const Batch *batch);
/* Takes one short step if any is due, in a transaction of its own. Sets `more` if work is left. */
bool history_keeper_step(HistoryKeeper *keeper, Database *database, bool *more, GError **error);
