/* busmodel/history/search.h: picks the events of some messages out of blocks.
 *
 * The caller passes over the blocks, oldest first, and may skip those that hold none of the
 * search's keys. It shares nothing with the model, so any one thread may use it. */
#pragma once
#include "busmodel/history/block.h"

enum { HISTORY_EVENTS_MAX = 10000 };

typedef struct HistorySearch HistorySearch;

/* `since` and `until` are epoch milliseconds, and both count as inside. */
HistorySearch *history_search_new(const char *text, int64_t since, int64_t until);
void history_search_free(HistorySearch *search);

/* Whether the blocks that `may_hold` speaks for could add to the result. */
typedef bool HistoryKeyTest(void *context, Bytes key);
bool history_search_wants(const HistorySearch *search, HistoryKeyTest *may_hold, void *context);
/* False if it is no block. */
bool history_search_read(HistorySearch *search, Bytes block);
/* Whether the result is as long as it may be, so that the pass can end. */
bool history_search_is_full(const HistorySearch *search);
/* Ends a pass. True if another is needed: an id that a message got on leaving has led to its
 * earlier events. */
bool history_search_again(HistorySearch *search);

/* Borrowed rows, as `history` shows them; but "time" is a number, and "defined_queue" says whose
 * roles apply. */
json_t *history_search_events(const HistorySearch *search);
/* A new array of the entries that were not seen to leave: their arrivals, with "queue_id" and
 * "entry" as numbers. */
json_t *history_search_entries(const HistorySearch *search);
