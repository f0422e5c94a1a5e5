/* busmodel/history/keys.h: what an event can be found by. Stored indexes hold hashes of keys. */
#pragma once
#include "busmodel/history/block.h"

enum { HISTORY_KEYS_MAX = HISTORY_FIELDS_MAX, VALUE_TEXT_BYTES = HISTORY_TEXT_MAX + 3 };

/* An id or a property as history spells it, which is as `message list` does. The result borrows
 * from `value` or `buffer`, and is empty for a value that has no spelling. */
Bytes history_spell(const WireValue *value, char buffer[VALUE_TEXT_BYTES]);
/* The spellings that a user's text may stand for, such as an id as a JMS client shows it. */
GStrv history_spellings(const char *text);

/* The ids and property values in an event, which borrow from it. Returns how many. */
unsigned history_text_keys(const HistoryEvent *event, Bytes keys[HISTORY_KEYS_MAX]);

/* The key that the entries of a segment share; with no entry, that of a whole queue. It borrows
 * from `buffer`. */
static inline Bytes history_entry_key(uint64_t queue, uint64_t entry, uint64_t *buffer)
{
    *buffer = GUINT64_TO_LE(entry ? ENTRY_SEGMENT(entry) : queue);
    return (Bytes){(const uint8_t *)buffer, sizeof *buffer};
}
