#include "busmodel/history/block.h"
#include "busmodel/history/items.h"

typedef struct {
    uint64_t queue;
    HistoryPlace place;
} KnownPlace;

typedef struct {
    Bytes rest;
    bool broken; /* What could not be read counts as 0 or empty. */
    HistoryEvent event;
    KnownPlace last_place;
    GHashTable *other_places; /* KnownPlace; made for the second. */
    HistoryMessage message;
    uint8_t (*texts)[HISTORY_TEXT_MAX];
} Reader;

static inline Bytes take(Reader *reader, size_t size)
{
    if (size > reader->rest.size) {
        reader->broken = true;
        size = 0;
    }
    Bytes taken = {reader->rest.data, size};
    reader->rest = (Bytes){taken.data + size, reader->rest.size - size};
    return taken;
}

static inline uint8_t take_byte(Reader *reader)
{
    if (reader->rest.size == 0) {
        reader->broken = true;
        return 0;
    }
    reader->rest.size--;
    return *reader->rest.data++;
}

static inline uint64_t take_number(Reader *reader)
{
    uint64_t number = 0;
    for (unsigned shift = 0, byte = 0x80; (byte & 0x80) && shift < 64; shift += 7) {
        byte = take_byte(reader);
        number |= (uint64_t)(byte & 0x7f) << shift;
    }
    return number;
}

static inline uint64_t take_step(Reader *reader, uint64_t last)
{
    uint64_t coded = take_number(reader);
    return last + (coded >> 1 ^ -(coded & 1));
}

static inline Bytes take_text(Reader *reader)
{
    return take(reader, take_byte(reader));
}

static void take_place(Reader *reader)
{
    KnownPlace *known = &reader->last_place;
    if (known->queue != 0) {
        if (reader->other_places == NULL)
            reader->other_places = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
        g_hash_table_add(reader->other_places, g_memdup2(known, sizeof *known));
    }
    known->queue = take_number(reader);
    uint8_t flags = take_byte(reader);
    known->place.is_defined_queue = flags & PLACE_IS_DEFINED_QUEUE;
    known->place.keeps_ids = flags & PLACE_IS_KEEPING_IDS;
    for (int i = 0; i < PLACE_FIELDS; i++)
        known->place.names[i] = take_text(reader);
}

static const HistoryPlace *find_place(const Reader *reader, uint64_t queue)
{
    const KnownPlace *known = &reader->last_place;
    if (known->queue != queue)
        known = reader->other_places ? g_hash_table_lookup(reader->other_places, &queue) : NULL;
    return known ? &known->place : NULL;
}

static void take_message(Reader *reader)
{
    HistoryMessage *message = &reader->message;
    message->count = take_byte(reader);
    reader->broken |= message->count > HISTORY_FIELDS_MAX;
    for (unsigned i = 0; i < message->count && !reader->broken; i++) {
        size_t shared = take_byte(reader);
        Bytes rest = take_text(reader);
        if ((reader->broken |=
             shared > message->fields[i].size || shared + rest.size > HISTORY_TEXT_MAX))
            return;
        if (rest.size > 0)
            memcpy(reader->texts[i] + shared, rest.data, rest.size);
        message->fields[i] = (Bytes){reader->texts[i], shared + rest.size};
    }
}

static void take_event(Reader *reader, uint8_t item)
{
    HistoryEvent *event = &reader->event;
    event->kind = item & ITEM_KIND_MASK;
    event->entry = take_step(reader, event->entry);
    if (item & ITEM_HAS_QUEUE)
        event->queue = take_step(reader, event->queue);
    event->copies = item & ITEM_HAS_COPIES ? take_number(reader) : 0;
    event->detail = item & ITEM_HAS_DETAIL ? take_text(reader) : (Bytes){0};

    bool named = event->kind == HISTORY_ACCEPTED || event->queue == 0;
    event->message = named ? &reader->message : NULL;
    event->place = named ? find_place(reader, event->queue) : NULL;
    reader->broken |= item >= ITEM_TIME || event->kind == HISTORY_NONE ||
                      event->kind >= HISTORY_STORED_KINDS || (named && event->place == NULL);
}

bool block_read(Bytes block, HistoryVisitor *visit, void *context)
{
    uint8_t texts[HISTORY_FIELDS_MAX][HISTORY_TEXT_MAX];
    Reader reader = {.rest = block, .texts = texts};
    while (reader.rest.size > 0 && !reader.broken) {
        uint8_t item = take_byte(&reader);
        switch (item) {
        case ITEM_TIME:
            reader.event.time = (int64_t)take_step(&reader, (uint64_t)reader.event.time);
            break;
        case ITEM_ACTOR:
            reader.event.by = take_text(&reader);
            reader.event.user = take_text(&reader);
            break;
        case ITEM_PLACE:
            take_place(&reader);
            break;
        case ITEM_MESSAGE:
            take_message(&reader);
            reader.event.message_is_new = true;
            break;
        default:
            take_event(&reader, item);
            if (!reader.broken)
                visit(context, &reader.event);
            reader.event.message_is_new &= reader.event.message == NULL;
        }
    }
    g_clear_pointer(&reader.other_places, g_hash_table_unref);
    return !reader.broken;
}
