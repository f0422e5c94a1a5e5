#include "busmodel/prioq/prioq.h"

enum { CHUNK_MIN = 2, CHUNK_MAX = 256 };

/* Entries in id order. Removed ones stay as gaps until the chunk is empty or compacted. */
typedef struct {
    GList node;
    uint64_t first_id;
    uint32_t next_expiry; /* No entry expires earlier; 0 if none can. */
    uint16_t capacity, used, live, ready;
    uint16_t start;     /* Entries before this one are gone. */
    uint32_t *expiries; /* One for each entry; NULL while none expires. */
    Entry entries[];
} Chunk;

G_STATIC_ASSERT(sizeof(Entry) <= 32);

static size_t live_bytes;

size_t prioq_memory(void)
{
    return live_bytes;
}

static size_t chunk_size(size_t capacity)
{
    return sizeof(Chunk) + capacity * sizeof(Entry);
}

static uint32_t expiry_at(const Chunk *chunk, int place)
{
    return chunk->expiries ? chunk->expiries[place] : 0;
}

static Chunk *chunk_of(Entry *entry)
{
    return OWNER_OF(entry - entry->place, Chunk, entries);
}

static gint compare_ids(gconstpointer a, gconstpointer b)
{
    return compare_numbers(*(const uint64_t *)a, *(const uint64_t *)b);
}

static Chunk *chunk_allocate(Prioq *queue, uint64_t first_id, uint16_t capacity)
{
    Chunk *chunk = g_malloc(chunk_size(capacity));
    *chunk = (Chunk){.node.data = chunk, .first_id = first_id, .capacity = capacity};
    live_bytes += chunk_size(capacity);
    queue->capacity += capacity;
    return chunk;
}

static Entry *chunk_put(Chunk *chunk, const Entry *entry, uint32_t expires)
{
    Entry *added = &chunk->entries[chunk->used];
    *added = *entry;
    if (expires != 0 && chunk->expiries == NULL) {
        chunk->expiries = g_new0(uint32_t, chunk->capacity);
        live_bytes += chunk->capacity * sizeof(uint32_t);
    }
    if (expires != 0)
        chunk->expiries[chunk->used] = expires;
    added->place = (uint8_t)chunk->used++;
    chunk->live++;
    chunk->ready += entry->state == ENTRY_READY;
    chunk->next_expiry = earlier_second(chunk->next_expiry, expires);
    return added;
}

/* Chunks grow with the level, so that thousands of short queues stay small. */
static Chunk *chunk_add(Prioq *queue, PrioqLevel *level, uint64_t first_id)
{
    Chunk *chunk =
        chunk_allocate(queue, first_id, (uint16_t)CLAMP(level->count, CHUNK_MIN, CHUNK_MAX));
    g_queue_push_tail_link(&level->chunks, &chunk->node);

    if (level->by_id != NULL) {
        g_tree_insert(level->by_id, &chunk->first_id, chunk);
    } else if (level->chunks.length > 8) {
        level->by_id = g_tree_new(compare_ids);
        for (GList *node = level->chunks.head; node != NULL; node = node->next)
            g_tree_insert(level->by_id, &((Chunk *)node->data)->first_id, node->data);
    }
    return chunk;
}

static void chunk_free(Prioq *queue, PrioqLevel *level, Chunk *chunk)
{
    if (level->last_found != NULL && chunk_of(level->last_found) == chunk)
        level->last_found = NULL;
    g_queue_unlink(&level->chunks, &chunk->node);
    if (level->chunks.length == 0)
        g_clear_pointer(&level->by_id, g_tree_destroy);
    if (level->by_id != NULL)
        g_tree_remove(level->by_id, &chunk->first_id);
    live_bytes -=
        chunk_size(chunk->capacity) + (chunk->expiries ? chunk->capacity * sizeof(uint32_t) : 0);
    g_free(chunk->expiries);
    queue->capacity -= chunk->capacity;
    g_free(chunk);
}

Entry *prioq_append(Prioq *queue, const Entry *entry, uint32_t expires)
{
    if (queue->levels[entry->priority] == NULL)
        queue->levels[entry->priority] = g_new0(PrioqLevel, 1);
    PrioqLevel *level = queue->levels[entry->priority];
    Chunk *chunk = level->chunks.tail ? level->chunks.tail->data : NULL;
    g_assert(chunk == NULL || chunk->entries[chunk->used - 1].id < entry->id);
    if (chunk == NULL || chunk->used == chunk->capacity)
        chunk = chunk_add(queue, level, entry->id);
    level->count++;
    queue->count++;
    queue->bytes += entry->size;
    return chunk_put(chunk, entry, expires);
}

uint32_t prioq_expires(Entry *entry)
{
    return expiry_at(chunk_of(entry), entry->place);
}

void prioq_set_size(Prioq *queue, Entry *entry, uint32_t size)
{
    queue->bytes += (uint64_t)size - entry->size;
    entry->size = size;
}

void prioq_set_state(Entry *entry, EntryState state)
{
    chunk_of(entry)->ready += (state == ENTRY_READY) - (entry->state == ENTRY_READY);
    entry->state = state;
}

void prioq_remove(Prioq *queue, Entry *entry)
{
    Chunk *chunk = chunk_of(entry);
    PrioqLevel *level = queue->levels[entry->priority];
    prioq_set_state(entry, ENTRY_GONE);
    g_clear_pointer(&entry->message, message_unref);
    queue->bytes -= entry->size;
    level->count--;
    queue->count--;
    if (--chunk->live == 0) {
        chunk_free(queue, level, chunk);
        return;
    }
    while (chunk->entries[chunk->start].state == ENTRY_GONE)
        chunk->start++;
}

void prioq_clear(Prioq *queue)
{
    for (int priority = 0; priority < PRIORITY_LEVELS; priority++) {
        PrioqLevel *level = queue->levels[priority];
        if (level == NULL)
            continue;
        g_clear_pointer(&level->by_id, g_tree_destroy);
        while (level->chunks.head != NULL) {
            Chunk *chunk = level->chunks.head->data;
            for (int i = chunk->start; i < chunk->used; i++)
                message_unref(chunk->entries[i].message);
            chunk_free(queue, level, chunk);
        }
        g_free(level);
    }
    *queue = (Prioq){0};
}

static bool is_worth_compacting(const Chunk *chunk)
{
    if (chunk->live > chunk->capacity / 2)
        return false;
    for (int i = chunk->start; i < chunk->used; i++)
        if (chunk->entries[i].state == ENTRY_TAKEN)
            return false;
    return true;
}

static void chunk_compact(Prioq *queue, PrioqLevel *level, Chunk *old)
{
    Chunk *chunk = chunk_allocate(queue, old->first_id, old->live);
    for (int i = old->start; i < old->used; i++)
        if (old->entries[i].state != ENTRY_GONE)
            chunk_put(chunk, &old->entries[i], expiry_at(old, i));
    g_queue_insert_before_link(&level->chunks, &old->node, &chunk->node);
    chunk_free(queue, level, old);
    if (level->by_id != NULL)
        g_tree_insert(level->by_id, &chunk->first_id, chunk);
}

void prioq_compact(Prioq *queue)
{
    for (int priority = 0; priority < PRIORITY_LEVELS; priority++) {
        PrioqLevel *level = queue->levels[priority];
        for (GList *node = level ? level->chunks.head : NULL, *next; node != NULL; node = next) {
            next = node->next;
            if (is_worth_compacting(node->data))
                chunk_compact(queue, level, node->data);
        }
    }
}

uint64_t prioq_count_stored_between(uint64_t id, Entry *entry, uint64_t most)
{
    const Chunk *chunk = chunk_of(entry);
    uint64_t count = 0;
    for (int place = entry->place; count < most;) {
        if (place == chunk->start) {
            if (chunk->node.prev == NULL)
                break;
            chunk = chunk->node.prev->data;
            place = chunk->used;
        }
        const Entry *before = &chunk->entries[--place];
        if (before->id <= id)
            break;
        count += before->state != ENTRY_GONE && before->stored;
    }
    return count;
}

/* The last chunk that starts at or before `id`, or else the first. */
static GList *chunk_for(const PrioqLevel *level, uint64_t id)
{
    GList *node = level->chunks.tail;
    if (node == NULL || ((Chunk *)node->data)->first_id <= id)
        return node;
    if (level->by_id != NULL) {
        GTreeNode *before = g_tree_node_previous(g_tree_upper_bound(level->by_id, &id));
        return before ? &((Chunk *)g_tree_node_value(before))->node : level->chunks.head;
    }
    while (node->prev != NULL && ((Chunk *)node->data)->first_id > id)
        node = node->prev;
    return node;
}

static int place_for(const Chunk *chunk, uint64_t id)
{
    int low = chunk->start, high = chunk->used;
    if (chunk->entries[low].id >= id)
        return low;
    while (low < high) {
        int middle = (low + high) / 2;
        if (chunk->entries[middle].id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static inline bool passes(const Chunk *chunk, int place, PrioqFilter filter)
{
    const Entry *entry = &chunk->entries[place];
    if (filter.correlation != 0 && entry->correlation != (filter.correlation & CORRELATION_MASK))
        return false;
    if (filter.expired_by != 0 &&
        (expiry_at(chunk, place) == 0 || expiry_at(chunk, place) > filter.expired_by))
        return false;
    return filter.ready ? entry->state == ENTRY_READY : entry->state != ENTRY_GONE;
}

/* A loop of its own, as it may pass millions of entries. Any entry has the key 0. */
static int next_with_key(const Chunk *chunk, int place, uint32_t key)
{
    const Entry *entry = &chunk->entries[place], *end = &chunk->entries[chunk->used];
    while (key != 0 && entry < end && entry->correlation != (key & CORRELATION_MASK))
        entry++;
    return (int)(entry - chunk->entries);
}

static void refresh_expiry(Chunk *chunk)
{
    chunk->next_expiry = 0;
    for (int i = chunk->start; i < chunk->used; i++)
        if (chunk->entries[i].state != ENTRY_GONE)
            chunk->next_expiry = earlier_second(chunk->next_expiry, expiry_at(chunk, i));
}

Entry *prioq_seek(const Prioq *queue, int priority, uint64_t id, PrioqFilter filter)
{
    PrioqLevel *level = queue->levels[priority];
    if (level == NULL)
        return NULL;
    Entry *last = level->last_found;
    if (last != NULL && last->id + 1 == id && last->place + 1 < chunk_of(last)->used &&
        passes(chunk_of(last), last->place + 1, filter))
        return ++level->last_found;

    for (GList *node = chunk_for(level, id); node != NULL; node = node->next) {
        Chunk *chunk = node->data;
        if (filter.ready && chunk->ready == 0)
            continue;
        if (filter.expired_by != 0 &&
            (chunk->next_expiry == 0 || chunk->next_expiry > filter.expired_by))
            continue;
        for (int i = place_for(chunk, id);
             (i = next_with_key(chunk, i, filter.correlation)) < chunk->used; i++)
            if (passes(chunk, i, filter))
                return level->last_found = &chunk->entries[i];
        if (filter.expired_by != 0)
            refresh_expiry(chunk);
    }
    return NULL;
}

uint32_t prioq_next_expiry(const Prioq *queue)
{
    uint32_t next = 0;
    for (int priority = 0; priority < PRIORITY_LEVELS; priority++)
        if (queue->levels[priority] != NULL)
            for (GList *node = queue->levels[priority]->chunks.head; node; node = node->next)
                next = earlier_second(next, ((Chunk *)node->data)->next_expiry);
    return next;
}
