#include "store/maintenance/repair.h"
#include "busmodel/security/users.h"

#include "busmodel/broker/restore.h"
#include "store/database/schema.h"
#include "store/rows.h"
#include "store/segments.h"

typedef struct {
    Database *draft;
    Broker *broker; /* Never started: it tells which queues a server will have. */
    StoreLosses *losses;
    Queue *exceptions;
    GArray *refs; /* SegmentRef, by rising segment. */
    GByteArray *scratch;
} Repair;

static void clear_ref(gpointer ref)
{
    g_clear_pointer(&((SegmentRef *)ref)->summary, g_byte_array_unref);
}

static bool keep_ref(void *refs, const SegmentRef *ref, GError **error)
{
    SegmentRef copy = *ref;
    if (ref->summary != NULL)
        copy.summary =
            g_byte_array_append(g_byte_array_new(), ref->summary->data, ref->summary->len);
    g_array_append_val(refs, copy);
    return true;
}

static bool keep_number(void *numbers, Values row, GError **error)
{
    g_array_append_val(numbers, row.at[0].number);
    return true;
}

static bool load_record(void *broker, const char *kind, const char *key, Bytes json, GError **error)
{
    return broker_restore_record(broker, kind, key, json, error);
}

/* Clears `whole` if a chunk is missing or damaged. */
static bool check_body(Repair *repair, const Body *body, bool *whole, GError **error)
{
    uint64_t size = 0;
    if (!parts_body_size(repair->draft, body, &size, error))
        return false;
    *whole = size == body->size;
    g_autofree char *key = g_strdup_printf("%" G_GUINT64_FORMAT, body->id);
    return !*whole || rows_put_record(repair->draft, &(RecordChange){"body", key, "true"}, error);
}

/* Keeps the refs that still lead somewhere, and gives the rest to the exception destination. */
static bool put_refs(Repair *repair, const Segment *segment, SegmentRef *refs, size_t count,
                     uint64_t wanted, uint64_t readable, GError **error)
{
    uint64_t moved = wanted, homeless = 0, there = 0;
    Queue *exceptions = repair->exceptions;
    for (SegmentRef *ref = refs; ref < refs + count; ref++)
        if (broker_queue(repair->broker, ref->queue) != NULL)
            exceptions = bus_exception_queue(broker_queue(repair->broker, ref->queue)->bus);
    for (SegmentRef *ref = refs; ref < refs + count; ref++) {
        const Queue *queue = broker_queue(repair->broker, ref->queue);
        ref->slots &= readable;
        if (queue == NULL) {
            /* With all records at hand, this was a temporary queue. */
            homeless |= repair->losses->records ? ref->slots : 0;
        } else if (queue == exceptions) {
            there = ref->slots;
        } else if (ref->slots != 0 && !rows_put_ref(repair->draft, ref, error)) {
            return false;
        }
        moved &= ~ref->slots;
    }
    moved = (moved | homeless) & ~there;
    repair->losses->moved += (uint64_t)__builtin_popcountll(moved & readable);
    if ((moved | there) == 0)
        return true;
    SegmentRef ref = segment_make_ref(exceptions, segment, moved | there);
    bool ok = rows_put_ref(repair->draft, &ref, error);
    clear_ref(&ref);
    return ok;
}

static bool repair_segment(Repair *repair, uint64_t id, SegmentRef *refs, size_t count,
                           GError **error)
{
    Database *draft = repair->draft;
    g_auto(Part) part = segment_part(id);
    Segment segment = {.id = id, .count = SEGMENT_SLOTS};
    if (!parts_read(draft, &part, 1, error) || !segments_read_rest(draft, &part, error))
        return false;
    segments_parse(&part, segment.messages);
    Message **messages = segment.messages;
    bool whole = true;
    bool ok = messages[0] == NULL || messages[0]->body == NULL ||
              check_body(repair, messages[0]->body, &whole, error);
    if (!whole)
        g_clear_pointer(&messages[0], message_unref);

    uint64_t held = 0, readable = 0;
    for (size_t i = 0; i < count; i++)
        held |= refs[i].slots;
    for (int slot = 0; slot < SEGMENT_SLOTS; slot++)
        readable |= (uint64_t)(messages[slot] != NULL) << slot;
    /* A lost ref may have held any of them. */
    uint64_t wanted = held | (repair->losses->index ? readable : 0);
    if (wanted == 0 && repair->losses->index && (!part.sound || !whole))
        wanted = 1;
    uint64_t damaged = wanted & ~readable;
    *(part.bytes ? &repair->losses->damaged : &repair->losses->lost) +=
        (uint64_t)__builtin_popcountll(damaged);
    if (part.bytes == NULL)
        wanted = damaged = 0;
    for (uint64_t left = damaged; left != 0; left &= left - 1) {
        Message *notice = message_wrapping(bytes_in(part.bytes), NULL, broker_now(repair->broker));
        notice->damaged = true;
        message_envelope_set(notice, ENVELOPE_FAILED_QUEUE, "0"); /* A dead letter of no queue. */
        messages[__builtin_ctzll(left)] = notice;
    }
    if (wanted != 0 && (damaged != 0 || !part.sound))
        ok = ok && parts_delete(draft, part.id, part.id + SEGMENT_PARTS, error) &&
             segments_put(draft, &segment, repair->scratch, error);
    ok = ok && put_refs(repair, &segment, refs, count, wanted, readable, error);
    segments_unref(messages);
    return ok;
}

#define SEGMENT_OF_PART "id / " G_STRINGIFY(SEGMENT_PARTS)

static bool repair_segments(Repair *repair, const GArray *ids, GError **error)
{
    SegmentRef *refs = (SegmentRef *)repair->refs->data;
    for (guint i = 0, first = 0, end = 0; i < ids->len; i++, first = end) {
        uint64_t id = g_array_index(ids, uint64_t, i);
        while (end < repair->refs->len && refs[end].segment == id)
            end++;
        if (!repair_segment(repair, id, refs + first, end - first, error))
            return false;
    }
    return database_run(repair->draft,
                        "DELETE FROM parts WHERE id < $1 AND " SEGMENT_OF_PART
                        " NOT IN (SELECT segment FROM holds)",
                        VALUES(number_value(FIRST_CHUNK_ID)), error) &&
           /* Chunks whose body has no record would never be deleted. */
           database_run(
               repair->draft,
               "DELETE FROM parts WHERE id >= $1 AND (id - $1) / $2 NOT IN (SELECT"
               " CAST(name AS BIGINT) FROM records WHERE CAST(kind AS TEXT) = 'body')",
               VALUES(number_value(FIRST_CHUNK_ID), number_value(CHUNK_ID(1, 0) - FIRST_CHUNK_ID)),
               error);
}

bool repair_database(Database *draft, const Topology *file, const Limits *limits,
                     StoreLosses *losses, GError **error)
{
    g_autoptr(Broker) broker =
        broker_new(limits, (Clock){g_get_real_time() / 1000, g_get_monotonic_time() / 1000});
    g_autoptr(GArray) refs = g_array_sized_new(false, false, sizeof(SegmentRef), 1);
    g_autoptr(GArray) ids = g_array_new(false, false, sizeof(uint64_t));
    g_autoptr(GByteArray) scratch = g_byte_array_new();
    g_array_set_clear_func(refs, clear_ref);
    if (!rows_each_record(draft, load_record, broker, error) ||
        !rows_each_ref(draft, keep_ref, refs, error) ||
        !database_query(draft,
                        "SELECT segment FROM holds UNION SELECT " SEGMENT_OF_PART " FROM parts"
                        " WHERE id > 0 AND id < $1 AND " SEGMENT_OF_PART
                        " NOT IN (SELECT segment FROM garbage) ORDER BY 1",
                        VALUES(number_value(FIRST_CHUNK_ID)), keep_number, ids, error))
        return false;

    uint64_t highest = ids->len ? g_array_index(ids, uint64_t, ids->len - 1) : 0;
    for (guint i = 0; i < refs->len; i++)
        highest = MAX(highest, g_array_index(refs, SegmentRef, i).queue);
    Bus *bus = broker_salvage_objects(broker, file, highest, &losses->dropped_records);
    losses->records |= losses->dropped_records > 0;
    /* There may have been users, and without one every client could do everything. */
    if (losses->records && broker_records(broker, RECORD_USER) == NULL)
        losses->login_locked = user_put(broker, SALVAGE_LOCK_USER, NULL, NULL, NULL);
    EACH_VALUE (RecordChange, change, broker_salvaged_records(broker))
        if (!rows_put_record(draft, change, error))
            return false;
    Repair repair = {draft, broker, losses, bus_exception_queue(bus), refs, scratch};
    return database_run(draft, schema_tables[TABLE_SEGMENT_REFS].clear, NO_VALUES, error) &&
           database_run(draft, schema_tables[TABLE_GARBAGE].clear, NO_VALUES, error) &&
           repair_segments(&repair, ids, error);
}
