#include "store/segments.h"

#include "store/database/checksum.h"
#include "store/database/schema.h"

enum {
    PREFIX_BYTES = 5,
    SLOT_CHECKED = 0x80,
    CHECKED_BYTES_MAX = 2 * SEGMENT_BYTES, /* With its envelope. Bounds a search past damage. */
    COMPACT_BYTES_MIN = 2048,
};

static uint32_t message_checksum(uint64_t entry, Bytes envelope, Bytes tail)
{
    return (uint32_t)(checksum_bytes(entry, envelope) ^ checksum_bytes(0, tail));
}

static void put_number(uint8_t *at, size_t number)
{
    uint32_t stored = GUINT32_TO_LE(number);
    memcpy(at, &stored, sizeof stored);
}

static uint32_t number_at(const uint8_t *at)
{
    uint32_t stored;
    memcpy(&stored, at, sizeof stored);
    return GUINT32_FROM_LE(stored);
}

/* All that comes before the message's own bytes. */
static void put_prefix(const Segment *segment, uint32_t slot, GByteArray *out)
{
    const Message *message = segment->messages[slot];
    Bytes tail = message_tail(message);
    bool checked = segment->count > 1; /* So that damage to one spares the others. */
    guint start = out->len, envelope_start = start + PREFIX_BYTES + (checked ? 4 : 0);
    g_byte_array_set_size(out, envelope_start);
    message_put_envelope(message, out);
    Bytes envelope = {out->data + envelope_start, out->len - envelope_start};
    out->data[start] = (uint8_t)(slot | (checked ? SLOT_CHECKED : 0));
    put_number(out->data + start + 1, envelope.size + tail.size);
    if (checked)
        put_number(out->data + start + PREFIX_BYTES,
                   message_checksum(ENTRY_ID(segment->id, slot), envelope, tail));
}

bool segments_put(Database *database, const Segment *segment, GByteArray *scratch, GError **error)
{
    g_autoptr(GByteArray) prefixes = g_byte_array_sized_new(segment->count * 48);
    Bytes pieces[2 * SEGMENT_SLOTS];
    size_t count = 0;
    for (uint32_t slot = 0; slot < segment->count; slot++) {
        if (segment->messages[slot] == NULL)
            continue;
        guint start = prefixes->len;
        put_prefix(segment, slot, prefixes);
        pieces[count++] = (Bytes){.size = prefixes->len - start};
        pieces[count++] = message_tail(segment->messages[slot]);
    }
    /* Only now has the array stopped moving. */
    const uint8_t *at = prefixes->data;
    for (size_t i = 0; i < count; at += pieces[i].size, i += 2)
        pieces[i].data = at;
    return parts_put(database, segment->id * SEGMENT_PARTS, pieces, count, scratch, error);
}

/* One message of a segment. */
typedef struct {
    unsigned slot;
    bool checked;
    uint32_t checksum;
    Bytes stored, whole; /* Without and with its prefix. */
} Item;

/* False at the end, or if the next is cut short. */
static bool next_item(Bytes *rest, Item *item)
{
    if (rest->size < PREFIX_BYTES)
        return false;
    bool checked = rest->data[0] & SLOT_CHECKED;
    size_t prefix = PREFIX_BYTES + (checked ? 4 : 0), size = number_at(rest->data + 1);
    if (prefix + size > rest->size)
        return false;
    *item = (Item){.slot = rest->data[0] % SEGMENT_SLOTS,
                   .checked = checked,
                   .checksum = checked ? number_at(rest->data + PREFIX_BYTES) : 0,
                   .stored = {rest->data + prefix, size},
                   .whole = {rest->data, prefix + size}};
    *rest = (Bytes){rest->data + item->whole.size, rest->size - item->whole.size};
    return true;
}

static bool is_whole(Bytes segment)
{
    for (Item item; next_item(&segment, &item);)
        continue;
    return segment.size == 0;
}

Part segment_part(uint64_t segment)
{
    return (Part){.id = segment * SEGMENT_PARTS};
}

/* Format 1 always ended a part in the middle of a message when more parts followed. */
bool segments_read_rest(Database *database, Part *part, GError **error)
{
    if (!part->sound || is_whole(bytes_in(part->bytes)))
        return true;
    GByteArray *joined = g_bytes_unref_to_array(part->bytes);
    bool ok = true;
    for (uint64_t id = part->id + 1; part->sound && !is_whole((Bytes){joined->data, joined->len});
         id++) {
        g_auto(Part) next = {.id = id};
        part->sound = (ok = parts_read(database, &next, 1, error)) && next.sound;
        if (next.bytes != NULL)
            wire_put_raw(joined, bytes_in(next.bytes));
    }
    part->bytes = g_byte_array_free_to_bytes(joined);
    return ok;
}

static Message *parse_item(const Part *part, const Item *item)
{
    g_autoptr(Message) message =
        part->sound || item->checked ? message_from_stored(item->stored) : NULL;
    if (message == NULL || part->sound)
        return g_steal_pointer(&message);
    Bytes tail = message_tail(message),
          envelope = {item->stored.data, item->stored.size - tail.size};
    uint64_t entry = ENTRY_ID(part->id / SEGMENT_PARTS, item->slot);
    return item->checksum == message_checksum(entry, envelope, tail) ? g_steal_pointer(&message)
                                                                     : NULL;
}

void segments_parse(const Part *part, Message *messages[SEGMENT_SLOTS])
{
    memset(messages, 0, SEGMENT_SLOTS * sizeof(Message *));
    Bytes rest = part->bytes ? bytes_in(part->bytes) : (Bytes){0};
    while (rest.size > 0) {
        Bytes after = rest;
        Item item;
        Message *message = next_item(&after, &item) && messages[item.slot] == NULL &&
                                   (part->sound || item.stored.size <= CHECKED_BYTES_MAX)
                               ? parse_item(part, &item)
                               : NULL;
        if (message != NULL)
            messages[item.slot] = message;
        else if (part->sound)
            return;
        /* After damage, the next message may start at any byte; its checksum will tell. */
        rest = message ? after : (Bytes){rest.data + 1, rest.size - 1};
    }
}

void segments_unref(Message *messages[SEGMENT_SLOTS])
{
    for (int slot = 0; slot < SEGMENT_SLOTS; slot++)
        g_clear_pointer(&messages[slot], message_unref);
}

static bool read_segment(Database *database, Part *part, GError **error)
{
    return parts_read(database, part, 1, error) && segments_read_rest(database, part, error);
}

bool segments_get(Database *database, uint64_t segment, Message *messages[SEGMENT_SLOTS],
                  uint64_t *bytes, GError **error)
{
    g_auto(Part) part = segment_part(segment);
    memset(messages, 0, SEGMENT_SLOTS * sizeof(Message *));
    if (!read_segment(database, &part, error))
        return false;
    if (!part.sound)
        return database_damaged(database, error, "segment %" G_GUINT64_FORMAT " %s", segment,
                                part.bytes ? "fails its checksum" : "is missing");
    segments_parse(&part, messages);
    Bytes rest = bytes_in(part.bytes);
    for (Item item; bytes != NULL && next_item(&rest, &item);)
        *bytes += item.stored.size;
    return true;
}

bool segments_compact(Database *database, uint64_t segment, uint64_t slots, GByteArray *scratch,
                      uint64_t *bytes, GError **error)
{
    g_auto(Part) part = segment_part(segment);
    if (!parts_read(database, &part, 1, error))
        return false;
    if (!part.sound)
        return true;
    Bytes whole = bytes_in(part.bytes), rest = whole, kept[SEGMENT_SLOTS];
    size_t count = 0, size = 0;
    for (Item item; count < SEGMENT_SLOTS && next_item(&rest, &item);) {
        if (slots >> item.slot & 1) {
            kept[count++] = item.whole;
            size += item.whole.size;
        }
    }
    *bytes += whole.size;
    if (rest.size > 0 || count == 0 || size > whole.size / 2 || whole.size < COMPACT_BYTES_MIN)
        return true;
    return parts_delete(database, part.id, part.id + 1, error) &&
           parts_put(database, part.id, kept, count, scratch, error);
}
