#include "busmodel/history/block.h"
#include "busmodel/history/items.h"

enum {
    NUMBER_MAX = 10,
    TEXT_MAX = 2 + HISTORY_TEXT_MAX,
    /* With every item that it may need. */
    EVENT_MAX = 8 + 5 * NUMBER_MAX + (3 + PLACE_FIELDS + HISTORY_FIELDS_MAX) * TEXT_MAX,
};

typedef struct {
    uint8_t size, data[HISTORY_TEXT_MAX];
} KeptText;

struct BlockWriter {
    GByteArray *out;
    GHashTable *places; /* Queue ids. */
    uint64_t time, queue, entry, last_place;
    unsigned field_count;
    KeptText by, user, fields[HISTORY_FIELDS_MAX];
    uint8_t items[EVENT_MAX];
};

BlockWriter *block_writer_new(void)
{
    BlockWriter *writer = g_new0(BlockWriter, 1);
    writer->places = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    return writer;
}

void block_writer_free(BlockWriter *writer)
{
    g_hash_table_unref(writer->places);
    g_free(writer);
}

void block_writer_start(BlockWriter *writer, GByteArray *out)
{
    writer->out = out;
    g_hash_table_remove_all(writer->places);
    writer->time = writer->queue = writer->entry = writer->last_place = 0;
    writer->by.size = writer->user.size = writer->field_count = 0;
    for (int i = 0; i < HISTORY_FIELDS_MAX; i++)
        writer->fields[i].size = 0;
}

bool block_writer_knows(const BlockWriter *writer, uint64_t queue)
{
    return queue == writer->last_place || g_hash_table_contains(writer->places, &queue);
}

static uint8_t *put_number(uint8_t *at, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *at++ = (uint8_t)(number | 0x80);
    *at++ = (uint8_t)number;
    return at;
}

static uint8_t *put_step(uint8_t *at, uint64_t *last, uint64_t next)
{
    uint64_t step = next - *last;
    *last = next;
    return put_number(at, step << 1 ^ -(step >> 63));
}

static Bytes cut(Bytes text)
{
    return (Bytes){text.size ? text.data : (const uint8_t *)"", MIN(text.size, HISTORY_TEXT_MAX)};
}

static uint8_t *put_text(uint8_t *at, Bytes whole)
{
    Bytes text = cut(whole);
    *at++ = (uint8_t)text.size;
    return mempcpy(at, text.data, text.size);
}

/* Returns whether it differs from what was kept. */
static inline bool keep(KeptText *kept, Bytes whole)
{
    Bytes text = cut(whole);
    if (text.size == kept->size &&
        (text.size == 0 || memcmp(text.data, kept->data, text.size) == 0))
        return false;
    kept->size = (uint8_t)text.size;
    memcpy(kept->data, text.data, text.size);
    return true;
}

static uint8_t *put_actor(BlockWriter *writer, uint8_t *at, const HistoryEvent *event)
{
    bool other = keep(&writer->by, event->by), other_user = keep(&writer->user, event->user);
    if (!other && !other_user)
        return at;
    *at++ = ITEM_ACTOR;
    return put_text(put_text(at, event->by), event->user);
}

static uint8_t *put_place(BlockWriter *writer, uint8_t *at, const HistoryEvent *event)
{
    const HistoryPlace *place = event->place;
    if (event->queue != 0) {
        g_hash_table_add(writer->places, g_memdup2(&event->queue, sizeof event->queue));
        writer->last_place = event->queue;
    }
    *at++ = ITEM_PLACE;
    at = put_number(at, event->queue);
    *at++ = (place->is_defined_queue ? PLACE_IS_DEFINED_QUEUE : 0) |
            (place->keeps_ids ? PLACE_IS_KEEPING_IDS : 0);
    for (int i = 0; i < PLACE_FIELDS; i++)
        at = put_text(at, place->names[i]);
    return at;
}

static size_t shared_start(const KeptText *kept, Bytes text)
{
    size_t shared = 0, most = MIN(kept->size, text.size);
    for (uint64_t ours, theirs; shared + sizeof ours <= most; shared += sizeof ours) {
        memcpy(&ours, kept->data + shared, sizeof ours);
        memcpy(&theirs, text.data + shared, sizeof theirs);
        if (ours != theirs)
            return shared + (size_t)__builtin_ctzll(GUINT64_FROM_LE(ours ^ theirs)) / 8;
    }
    while (shared < most && kept->data[shared] == text.data[shared])
        shared++;
    return shared;
}

/* Writes nothing if it is the same as the one before. */
static uint8_t *put_message(BlockWriter *writer, uint8_t *start, const HistoryMessage *message)
{
    bool differs = message->count != writer->field_count;
    uint8_t *at = start;
    *at++ = ITEM_MESSAGE;
    *at++ = (uint8_t)(writer->field_count = message->count);
    for (unsigned i = 0; i < message->count; i++) {
        KeptText *kept = &writer->fields[i];
        Bytes text = cut(message->fields[i]);
        size_t shared = shared_start(kept, text), rest = text.size - shared;
        *at++ = (uint8_t)shared;
        *at++ = (uint8_t)rest;
        if (rest > 0) {
            at = mempcpy(at, text.data + shared, rest);
            memcpy(kept->data + shared, text.data + shared, rest);
        }
        differs |= rest > 0 || shared < kept->size;
        kept->size = (uint8_t)text.size;
    }
    return differs ? at : start;
}

void block_writer_put(BlockWriter *writer, const HistoryEvent *event)
{
    uint8_t *at = writer->items;
    if ((uint64_t)event->time != writer->time) {
        *at++ = ITEM_TIME;
        at = put_step(at, &writer->time, (uint64_t)event->time);
    }
    at = put_actor(writer, at, event);
    if (event->place != NULL)
        at = put_place(writer, at, event);
    if (event->message != NULL)
        at = put_message(writer, at, event->message);

    bool other_queue = event->queue != writer->queue;
    *at++ = (uint8_t)(event->kind | (other_queue ? ITEM_HAS_QUEUE : 0) |
                      (event->copies ? ITEM_HAS_COPIES : 0) |
                      (event->detail.size ? ITEM_HAS_DETAIL : 0));
    at = put_step(at, &writer->entry, event->entry);
    if (other_queue)
        at = put_step(at, &writer->queue, event->queue);
    if (event->copies)
        at = put_number(at, event->copies);
    if (event->detail.size)
        at = put_text(at, event->detail);
    g_byte_array_append(writer->out, writer->items, (guint)(at - writer->items));
}
