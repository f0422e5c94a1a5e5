/* store/history/finder.h: runs a search over the stored history. It blocks, so not on the loop. */
#pragma once
#include "busmodel/history/search.h"
#include "store/database/database.h"

typedef struct {
    int64_t first_time; /* Of the oldest record, in epoch milliseconds; 0 if there is none. */
    uint64_t damaged;   /* Blocks that were passed over. */
} HistoryReach;

/* `reader` is in no transaction. It ends early, without an error, once `stop` is set. */
bool history_find(Database *reader, HistorySearch *search, const atomic_bool *stop,
                  HistoryReach *reach, GError **error);
