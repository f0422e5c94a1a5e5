#include "busmodel/paging/spool.h"
#include "busmodel/bus/state.h"
#include "busmodel/paging/pager.h"

#define RECORD_BODY "body" /* By id, for each body with chunks in the store. */

struct Spool {
    Broker *broker;
    GHashTable *bodies;   /* SpooledBody, by a pointer to its id. */
    GHashTable *segments; /* BodySegment, by a pointer to its id. */
    GPtrArray *restored;  /* References, until spool_start. */
    CommitFifo writing;   /* A reference to its body for each chunk in a batch. */
    uint64_t last_id;
    bool closed;
};

typedef struct {
    Body body;
    Spool *spool;
    bool stored;
    uint32_t synced, written; /* Chunks. */
    GPtrArray *unsynced;      /* Those from `synced` on. */
} SpooledBody;

typedef struct {
    uint64_t id;
    Body *body; /* A reference. */
    uint64_t entries;
} BodySegment;

static SpooledBody *spooled(const Body *body)
{
    return OWNER_OF(body, SpooledBody, body);
}

static void put_record(const SpooledBody *body, json_t *value)
{
    char key[24];
    g_snprintf(key, sizeof key, "%" G_GUINT64_FORMAT, body->body.id);
    batch_put_record(broker_batch(body->spool->broker), RECORD_BODY, key, value);
}

static void body_free(Body *unused)
{
    SpooledBody *body = spooled(unused);
    Spool *spool = body->spool;
    if (body->stored && !spool->closed) {
        put_record(body, NULL);
        g_array_append_val(broker_batch(spool->broker)->dropped_bodies, body->body.id);
        for (uint32_t i = 0; i < body->body.chunks; i++)
            pager_forget(spool->broker->pager, CHUNK_ID(body->body.id, i));
    }
    g_hash_table_remove(spool->bodies, &body->body.id);
    g_ptr_array_unref(body->unsynced);
    g_free(body);
}

static SpooledBody *body_new(Spool *spool, uint64_t id)
{
    SpooledBody *body = g_new(SpooledBody, 1);
    *body =
        (SpooledBody){.body = {.references = 1, .id = id, .free = body_free},
                      .spool = spool,
                      .unsynced = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref)};
    g_hash_table_insert(spool->bodies, &body->body.id, body);
    spool->last_id = MAX(spool->last_id, id);
    return body;
}

static void chunks_synced(CommitFifo *fifo, void **bodies, size_t count)
{
    Pager *pager = OWNER_OF(fifo, Spool, writing)->broker->pager;
    for (size_t i = 0; i < count; i++) {
        SpooledBody *body = bodies[i];
        pager_offer_chunk(pager, CHUNK_ID(body->body.id, body->synced++), body->unsynced->pdata[0]);
        g_ptr_array_remove_index(body->unsynced, 0);
        body_unref(&body->body);
    }
}

static void body_segment_free(gpointer data)
{
    body_unref(((BodySegment *)data)->body);
    g_free(data);
}

Spool *spool_new(Broker *broker)
{
    Spool *spool = g_new(Spool, 1);
    *spool = (Spool){
        .broker = broker,
        .bodies = g_hash_table_new(g_int64_hash, g_int64_equal),
        .segments = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, body_segment_free),
        .restored = g_ptr_array_new_with_free_func((GDestroyNotify)body_unref),
        .writing.synced = chunks_synced};
    return spool;
}

void spool_close(Spool *spool)
{
    spool->closed = true;
    for (guint i = 0; i < spool->writing.waiting; i++)
        body_unref(spool->writing.items->pdata[i]);
    commit_fifo_clear(&spool->writing);
}

void spool_free(Spool *spool)
{
    g_ptr_array_unref(spool->restored);
    g_hash_table_unref(spool->segments);
    g_hash_table_unref(spool->bodies);
    g_free(spool);
}

Body *spool_begin(Spool *spool)
{
    return &body_new(spool, spool->last_id + 1)->body;
}

void spool_append(Body *body, GBytes *chunk)
{
    body->size += g_bytes_get_size(chunk);
    body->chunks++;
    g_ptr_array_add(spooled(body)->unsynced, chunk);
}

void spool_write(Body *handle)
{
    SpooledBody *body = spooled(handle);
    Broker *broker = body->spool->broker;
    if (!body->stored)
        put_record(body, json_true());
    body->stored = true;
    for (; body->written - body->synced < body->unsynced->len; body->written++) {
        batch_put_chunk(broker_batch(broker), CHUNK_ID(handle->id, body->written),
                        body->unsynced->pdata[body->written - body->synced]);
        commit_fifo_add(broker->commits, &body->spool->writing, spooled(body_ref(handle)));
    }
}

GBytes *spool_unsynced_chunk(const Body *handle, uint32_t index)
{
    const SpooledBody *body = spooled(handle);
    return index >= body->synced && index - body->synced < body->unsynced->len
               ? body->unsynced->pdata[index - body->synced]
               : NULL;
}

void spool_add_entry(Body *body, uint64_t segment_id)
{
    GHashTable *segments = spooled(body)->spool->segments;
    BodySegment *segment = g_hash_table_lookup(segments, &segment_id);
    if (segment == NULL) {
        segment = g_memdup2(&(BodySegment){segment_id, body_ref(body), 0}, sizeof *segment);
        g_hash_table_insert(segments, &segment->id, segment);
    }
    segment->entries++;
}

static BodySegment *find_segment(const Spool *spool, uint64_t segment_id)
{
    return g_hash_table_size(spool->segments) > 0
               ? g_hash_table_lookup(spool->segments, &segment_id)
               : NULL;
}

void spool_remove_entry(Spool *spool, uint64_t segment_id)
{
    BodySegment *segment = find_segment(spool, segment_id);
    if (segment == NULL || --segment->entries > 0)
        return;
    pager_forget(spool->broker->pager, segment_id); /* Its cached message would keep the body. */
    g_hash_table_remove(spool->segments, &segment_id);
}

Body *spool_segment_body(const Spool *spool, uint64_t segment_id)
{
    const BodySegment *segment = find_segment(spool, segment_id);
    return segment ? segment->body : NULL;
}

void spool_restore(Spool *spool)
{
    GHashTable *records = broker_records(spool->broker, RECORD_BODY);
    g_autoptr(GList) keys = records ? g_hash_table_get_keys(records) : NULL;
    for (GList *key = keys; key != NULL; key = key->next) {
        SpooledBody *body = body_new(spool, g_ascii_strtoull(key->data, NULL, 10));
        body->stored = true;
        g_ptr_array_add(spool->restored, body);
    }
    g_hash_table_remove(spool->broker->records, RECORD_BODY);
}

Body *spool_find(const Spool *spool, uint64_t id)
{
    return g_hash_table_lookup(spool->bodies, &id);
}

void spool_start(Spool *spool)
{
    g_ptr_array_set_size(spool->restored, 0);
}
