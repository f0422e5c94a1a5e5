/* busmodel/history/items.h: the items of a block. Stores hold these numbers.
 *
 * Each starts with one byte. A number is unsigned LEB128. A step is the difference from the last
 * such value, zigzag-coded. A text is its size in one byte, then its bytes. */
#pragma once

enum {
    /* An event: its HistoryKind with these flags. A step to its entry follows, then what the flags
     * add, in this order. */
    ITEM_KIND_MASK = 0x0f,
    ITEM_HAS_QUEUE = 0x10,  /* A step. Without it, the queue is that of the event before. */
    ITEM_HAS_COPIES = 0x20, /* A number. */
    ITEM_HAS_DETAIL = 0x40, /* A text. */

    ITEM_TIME = 0x80, /* A step. */
    ITEM_ACTOR,       /* Two texts: who, and their user. */
    ITEM_PLACE,       /* The queue as a number, a byte of PLACE_IS flags, and PLACE_FIELDS texts. */
    /* A count in one byte. Each field is then how many bytes it shares with the start of the same
     * field of the message before, in one byte, and the rest as a text. */
    ITEM_MESSAGE,

    PLACE_IS_DEFINED_QUEUE = 1,
    PLACE_IS_KEEPING_IDS = 2,
};
