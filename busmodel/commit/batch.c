#include "busmodel/commit/batch.h"

static void segment_free(gpointer data)
{
    Segment *segment = data;
    for (uint32_t slot = 0; slot < segment->count; slot++)
        message_unref(segment->messages[slot]);
    g_free(segment);
}

static void ref_clear(gpointer data)
{
    SegmentRef *ref = data;
    g_clear_pointer(&ref->summary, g_byte_array_unref);
}

static void chunk_clear(gpointer data)
{
    g_bytes_unref(((BodyChunk *)data)->bytes);
}

static void record_change_free(gpointer data)
{
    RecordChange *change = data;
    g_free(change->kind);
    g_free(change->key);
    free(change->value);
    g_free(change);
}

static void block_clear(gpointer block)
{
    g_byte_array_unref(((HistoryBlock *)block)->bytes);
}

Batch *batch_new(uint64_t number)
{
    Batch *batch = g_new(Batch, 1);
    *batch = (Batch){
        .number = number,
        .chunks = g_array_new(FALSE, FALSE, sizeof(BodyChunk)),
        .segments = g_ptr_array_new_with_free_func(segment_free),
        .refs = g_array_new(FALSE, FALSE, sizeof(SegmentRef)),
        .failures = g_array_new(FALSE, FALSE, sizeof(EntryChange)),
        .removals = g_array_new(FALSE, FALSE, sizeof(EntryChange)),
        .dropped_bodies = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
        .records = name_table_new(g_free, record_change_free),
        .history = g_array_new(FALSE, FALSE, sizeof(HistoryBlock)),
    };
    g_array_set_clear_func(batch->refs, ref_clear);
    g_array_set_clear_func(batch->history, block_clear);
    g_array_set_clear_func(batch->chunks, chunk_clear);
    return batch;
}

void batch_free(Batch *batch)
{
    if (batch == NULL)
        return;
    g_array_unref(batch->chunks);
    g_ptr_array_unref(batch->segments);
    g_array_unref(batch->refs);
    g_array_unref(batch->failures);
    g_array_unref(batch->removals);
    g_array_unref(batch->dropped_bodies);
    g_hash_table_unref(batch->records);
    g_array_unref(batch->history);
    g_free(batch);
}

bool batch_is_empty(const Batch *batch)
{
    return batch->chunks->len == 0 && batch->refs->len == 0 && batch->failures->len == 0 &&
           batch->removals->len == 0 && batch->dropped_bodies->len == 0 &&
           g_hash_table_size(batch->records) == 0 && batch->history->len == 0;
}

size_t batch_history_bytes(const Batch *batch)
{
    size_t bytes = 0;
    for (guint i = 0; i < batch->history->len; i++)
        bytes += g_array_index(batch->history, HistoryBlock, i).bytes->len;
    return bytes;
}

bool batch_is_small(const Batch *batch)
{
    const Segment *first = batch->segments->len > 0 ? batch->segments->pdata[0] : NULL;
    return batch->refs->len <= 1 && (first == NULL || first->count <= 2) &&
           batch->bytes + batch_history_bytes(batch) <= 16 << 10 &&
           batch->removals->len + batch->failures->len + g_hash_table_size(batch->records) <= 16 &&
           batch->dropped_bodies->len == 0;
}

void batch_put_chunk(Batch *batch, uint64_t id, GBytes *bytes)
{
    g_array_append_vals(batch->chunks, &(BodyChunk){id, g_bytes_ref(bytes)}, 1);
    batch->bytes += g_bytes_get_size(bytes);
    batch->chunk_bytes += g_bytes_get_size(bytes);
}

void batch_put_record(Batch *batch, const char *kind, const char *key, const json_t *value)
{
    RecordChange *change = g_new(RecordChange, 1);
    *change = (RecordChange){g_strdup(kind), g_strdup(key), NULL};
    if (value != NULL &&
        (change->value = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY)) == NULL)
        g_error("a %s record cannot be written as JSON", kind);
    g_hash_table_replace(batch->records, g_strconcat(kind, ":", key, NULL), change);
}
