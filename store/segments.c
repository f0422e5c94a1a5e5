#include "store/segments.h"

#include "store/checksum.h"
#include "store/database/schema.h"

/* An ordinary segment is one part, and stays in the processor's cache while it is copied. */
enum { PART_BYTES = 256 << 10, PREFIX_BYTES = 5 };

#define OF_SEGMENT                                                                                 \
    "id >= $1 * " G_STRINGIFY(SEGMENT_PARTS) " AND id < ($1 + 1) * " G_STRINGIFY(SEGMENT_PARTS)

static const char SELECT_PARTS[] =
    "SELECT checksum, bytes FROM parts WHERE " OF_SEGMENT " ORDER BY id";

static bool put_part(Database *database, uint64_t id, Bytes part, GError **error)
{
    return database_run(
        database, schema_tables[TABLE_PARTS].insert,
        VALUES(number_value(id), number_value(checksum_bytes(id, part)), {.bytes = part}), error);
}

static void put_prefix_and_envelope(const Message *message, uint8_t slot, GByteArray *out)
{
    guint start = out->len;
    g_byte_array_set_size(out, start + PREFIX_BYTES);
    message_put_envelope(message, out);
    uint32_t size = GUINT32_TO_LE(out->len - start - PREFIX_BYTES + message_tail(message).size);
    out->data[start] = slot;
    memcpy(out->data + start + 1, &size, sizeof size);
}

bool segments_put(Database *database, const Segment *segment, GByteArray *scratch, GError **error)
{
    size_t limit = MAX(PART_BYTES, segment->bytes / (SEGMENT_PARTS / 2));
    uint64_t id = segment->id * SEGMENT_PARTS;
    g_byte_array_set_size(scratch, 0);

    for (uint32_t slot = 0; slot < segment->count; slot++) {
        if (segment->messages[slot] == NULL)
            continue;
        put_prefix_and_envelope(segment->messages[slot], (uint8_t)slot, scratch);
        Bytes tail = message_tail(segment->messages[slot]);
        if (scratch->len + tail.size > limit) {
            if (!put_part(database, id++, (Bytes){scratch->data, scratch->len}, error))
                return false;
            g_byte_array_set_size(scratch, 0);
            for (; tail.size > limit; tail.data += limit, tail.size -= limit)
                if (!put_part(database, id++, (Bytes){tail.data, limit}, error))
                    return false;
        }
        g_byte_array_append(scratch, tail.data, (guint)tail.size);
    }
    return scratch->len == 0 || put_part(database, id, (Bytes){scratch->data, scratch->len}, error);
}

bool segments_collect(Database *database, uint64_t segment, GError **error)
{
    return database_run(database,
                        "DELETE FROM parts WHERE " OF_SEGMENT
                        " AND NOT EXISTS (SELECT 1 FROM holds WHERE segment = $1)",
                        VALUES(number_value(segment)), error);
}

typedef struct {
    Database *database;
    uint64_t segment, next_part, bytes;
    Message **messages;
    GByteArray *unfinished; /* The start of a message that goes on in the next part. */
} Reading;

static bool report_damage(Reading *reading, const char *what, GError **error)
{
    return database_damaged(reading->database, error, "segment %" G_GUINT64_FORMAT " %s",
                            reading->segment, what);
}

/* Takes the whole messages from the front of `rest`. */
static bool take_messages(Reading *reading, Bytes *rest, GError **error)
{
    while (rest->size >= PREFIX_BYTES) {
        uint8_t slot = rest->data[0];
        uint32_t size;
        memcpy(&size, rest->data + 1, sizeof size);
        size = GUINT32_FROM_LE(size);
        if (size > rest->size - PREFIX_BYTES)
            break;
        if (slot >= SEGMENT_SLOTS || reading->messages[slot] != NULL)
            return report_damage(reading, "has a slot that cannot be", error);
        reading->messages[slot] = message_from_stored((Bytes){rest->data + PREFIX_BYTES, size});
        if (reading->messages[slot] == NULL)
            return report_damage(reading, "has a message that cannot be read", error);
        reading->bytes += size;
        rest->data += PREFIX_BYTES + size;
        rest->size -= PREFIX_BYTES + size;
    }
    return true;
}

static bool read_part(void *context, Values row, GError **error)
{
    Reading *reading = context;
    Bytes rest = row.at[1].bytes;
    if ((uint64_t)row.at[0].number != checksum_bytes(reading->next_part++, rest))
        return report_damage(reading, "fails its checksum", error);

    GByteArray *unfinished = reading->unfinished;
    bool continues = unfinished->len > 0;
    if (continues) {
        g_byte_array_append(unfinished, rest.data, (guint)rest.size);
        rest = (Bytes){unfinished->data, unfinished->len};
    }
    if (!take_messages(reading, &rest, error))
        return false;
    if (continues)
        g_byte_array_remove_range(unfinished, 0, unfinished->len - (guint)rest.size);
    else
        g_byte_array_append(unfinished, rest.data, (guint)rest.size);
    return true;
}

bool segments_get(Database *database, uint64_t segment, Message *messages[SEGMENT_SLOTS],
                  uint64_t *bytes, GError **error)
{
    g_autoptr(GByteArray) unfinished = g_byte_array_new();
    Reading reading = {database, segment, segment * SEGMENT_PARTS, 0, messages, unfinished};
    memset(messages, 0, SEGMENT_SLOTS * sizeof(Message *));

    bool ok = database_query(database, SELECT_PARTS, VALUES(number_value(segment)), read_part,
                             &reading, error);
    if (ok && (reading.bytes == 0 || unfinished->len > 0))
        ok = report_damage(&reading, "is missing or incomplete", error);
    if (!ok)
        segments_unref(messages);
    else if (bytes)
        *bytes += reading.bytes;
    return ok;
}

void segments_touch(Database *database, uint64_t segment)
{
    database_run(database, SELECT_PARTS, VALUES(number_value(segment)), NULL);
}

void segments_unref(Message *messages[SEGMENT_SLOTS])
{
    for (int slot = 0; slot < SEGMENT_SLOTS; slot++)
        g_clear_pointer(&messages[slot], message_unref);
}
