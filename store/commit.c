#include "store/commit.h"
#include "store/garbage.h"
#include "store/history/blocks.h"

#include "store/database/schema.h"
#include "store/rows.h"
#include "store/segments.h"

static int compare_id_to_segment(const void *id, const void *item)
{
    return compare_numbers(*(const uint64_t *)id, (*(Segment *const *)item)->id);
}

/* Whether it takes the place of a stored ref, as its segment is older than the batch. */
static bool is_rewritten(const Batch *batch, const SegmentRef *ref)
{
    return batch->segments->len == 0 || ref->segment < ((Segment *)batch->segments->pdata[0])->id;
}

/* A segment that no queue refers to is left out, for no removal would ever delete it. */
static bool put_messages(Database *database, const Batch *batch, GByteArray *scratch,
                         GError **error)
{
    GPtrArray *segments = batch->segments;
    if (segments->len == 0)
        return true;
    g_autofree bool *held = g_new0(bool, segments->len);
    for (guint i = 0; i < batch->refs->len; i++) {
        const SegmentRef *ref = &g_array_index(batch->refs, SegmentRef, i);
        if (ref->slots == 0 || is_rewritten(batch, ref))
            continue;
        gpointer *found = bsearch(&ref->segment, segments->pdata, segments->len, sizeof(gpointer),
                                  compare_id_to_segment);
        g_assert(found != NULL);
        held[found - segments->pdata] = true;
    }
    for (guint i = 0; i < segments->len; i++)
        if (held[i] && !segments_put(database, segments->pdata[i], scratch, error))
            return false;
    return true;
}

static bool put_refs(Database *database, const Batch *batch, GError **error)
{
    for (guint i = 0; i < batch->refs->len; i++) {
        const SegmentRef *ref = &g_array_index(batch->refs, SegmentRef, i);
        if (is_rewritten(batch, ref) &&
            !rows_release(database, ref->segment, ref->queue, ref->slots, error))
            return false;
        if (ref->slots != 0 && !rows_put_ref(database, ref, error))
            return false;
    }
    return true;
}

static bool put_failures(Database *database, const GArray *failures, GError **error)
{
    for (guint i = 0; i < failures->len; i++)
        if (!rows_put_failures(database, &g_array_index(failures, EntryChange, i), error))
            return false;
    return true;
}

static int compare_by_ref(const void *left, const void *right)
{
    const EntryChange *a = left, *b = right;
    int order = compare_numbers(ENTRY_SEGMENT(a->entry), ENTRY_SEGMENT(b->entry));
    return order ? order : compare_numbers(a->queue, b->queue);
}

/* `left` counts the segments that this commit may still delete by itself. */
static bool release_segment(Database *database, uint64_t segment, int64_t *left, GError **error)
{
    return (*left)-- > 0 ? parts_delete_unreferenced(database, segment, error)
                         : garbage_add(database, segment, error);
}

/* Merges the removals from each segment ref into one change. */
static bool remove_entries(Database *database, GArray *removals, GError **error)
{
    g_array_sort(removals, compare_by_ref);
    uint64_t slots = 0;
    int64_t left = database_space_lacking(database) > 0 ? GARBAGE_STEP : INT64_MAX;
    for (guint i = 0; i < removals->len; i++) {
        const EntryChange *removal = &g_array_index(removals, EntryChange, i);
        uint64_t segment = ENTRY_SEGMENT(removal->entry);
        bool segment_ends = i + 1 == removals->len || ENTRY_SEGMENT(removal[1].entry) != segment;

        if (removal->failures != 0 &&
            !database_run(database, "DELETE FROM failures WHERE queue = $1 AND entry = $2",
                          VALUES(number_value(removal->queue), number_value(removal->entry)),
                          error))
            return false;
        slots |= UINT64_C(1) << ENTRY_SLOT(removal->entry);
        if (segment_ends || removal[1].queue != removal->queue) {
            if (!rows_release(database, segment, removal->queue, slots, error))
                return false;
            slots = 0;
        }
        if (segment_ends && !release_segment(database, segment, &left, error))
            return false;
    }
    return true;
}

static bool put_chunks(Database *database, const GArray *chunks, GByteArray *scratch,
                       GError **error)
{
    for (guint i = 0; i < chunks->len; i++) {
        const BodyChunk *chunk = &g_array_index(chunks, BodyChunk, i);
        if (!parts_put(database, chunk->id, (Bytes[]){bytes_in(chunk->bytes)}, 1, scratch, error))
            return false;
    }
    return true;
}

static bool drop_bodies(Database *database, const GArray *bodies, GError **error)
{
    for (guint i = 0; i < bodies->len; i++) {
        uint64_t body = g_array_index(bodies, uint64_t, i);
        if (!parts_delete(database, CHUNK_ID(body, 0), CHUNK_ID(body + 1, 0), error))
            return false;
    }
    return true;
}

static bool put_records(Database *database, GHashTable *records, GError **error)
{
    EACH_VALUE (RecordChange, change, records)
        if (!rows_put_record(database, change, error))
            return false;
    return true;
}

bool commit_batch(Database *database, Batch *batch, GByteArray *scratch, GError **error)
{
    bool ok = database->driver->begin(database, error) &&
              put_chunks(database, batch->chunks, scratch, error) &&
              put_messages(database, batch, scratch, error) && put_refs(database, batch, error) &&
              put_failures(database, batch->failures, error) &&
              remove_entries(database, batch->removals, error) &&
              drop_bodies(database, batch->dropped_bodies, error) &&
              put_records(database, batch->records, error) &&
              history_blocks_put(database, batch->history, error);
    return database_finish(database, ok, error);
}
