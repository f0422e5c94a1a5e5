/* busmodel/history/block.h: the stored form of history: a run of events from one commit.
 *
 * A block stands alone. It is a stream of items, most of which change only what the events after
 * them share, so an acknowledgement takes about four bytes. Only an arrival names its message and
 * its place; later events name the queue and the entry, and a search joins the two. */
#pragma once
#include "busmodel/bus/hooks.h"

enum {
    HISTORY_TEXT_MAX = 255, /* Bytes; a longer text is cut. */
    /* The properties of the settings, and the first id of a message that a JMS provider renamed. */
    HISTORY_FIELDS_MAX = 3 + 2 * (HISTORY_PROPERTIES_MAX + 1),
};

/* A message is a list of texts: these, then the name and value of each property. */
enum { HISTORY_MESSAGE_ID, HISTORY_CORRELATION_ID, HISTORY_TOPIC, HISTORY_FIRST_PROPERTY };

typedef struct {
    unsigned count;
    Bytes fields[HISTORY_FIELDS_MAX];
} HistoryMessage;

enum {
    PLACE_BUS,
    PLACE_DESTINATION,
    PLACE_SUBSCRIPTION,
    PLACE_CLIENT_ID,
    PLACE_TARGET_BUS,
    PLACE_NEXT_BUS,
    PLACE_FIELDS,
};

/* The names that a queue had. Those that do not apply are empty. */
typedef struct {
    Bytes names[PLACE_FIELDS];
    bool is_defined_queue; /* As against a temporary queue, a subscription or a transmission queue.
                            */
    bool keeps_ids;        /* The next bus knows a message by the same id. */
} HistoryPlace;

typedef struct {
    HistoryKind kind;
    int64_t time;          /* Epoch milliseconds. */
    uint64_t queue, entry; /* Both 0 for a message that is on no queue; `entry` alone for all. */
    Bytes by, user, detail;
    uint64_t copies; /* Of an entry that left: how many of the arrivals just before replace it. */

    /* Both for an arrival and for a message that is on no queue; otherwise neither. */
    const HistoryMessage *message;
    const HistoryPlace *place;
    bool message_is_new; /* When read: no earlier event had this `message`. */
} HistoryEvent;

typedef struct BlockWriter BlockWriter;

BlockWriter *block_writer_new(void);
void block_writer_free(BlockWriter *writer);
/* Starts a block in `out`, which is borrowed until the next start. */
void block_writer_start(BlockWriter *writer, GByteArray *out);
/* Whether the block names this queue already, so that an arrival needs no `place`. */
bool block_writer_knows(const BlockWriter *writer, uint64_t queue);
/* An arrival without a `message` has that of the event before. An event on no queue may lack its
 * `place` if the last that was put is the same, and is on no queue either. */
void block_writer_put(BlockWriter *writer, const HistoryEvent *event);

/* `event` is borrowed for the call. */
typedef void HistoryVisitor(void *context, const HistoryEvent *event);
/* False if the bytes are no block, perhaps after some events. */
bool block_read(Bytes block, HistoryVisitor *visit, void *context);
