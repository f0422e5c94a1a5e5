#include "busmodel/queue/outstanding.h"
#include "busmodel/bus/state.h"

#define RECORD_OUTSTANDING "outstanding"

enum {
    MARGIN = 8,        /* The least that a window reaches past what is out. */
    CREDIT_MAX = 1024, /* The most credit that it allows for in advance. */
    SKIPPED_MAX = 16,  /* An entry that is further behind the last one out is named... */
    NAMED_MAX = 32,    /* ...unless this many have been in a second, as each costs a sync. */
    RELEASES_MAX = 4,  /* Consumers that come and go more often without a rest keep the record. */
};

/* A change that counts once its batch is synced. */
typedef struct {
    uint64_t value, batch;
} Pending;

typedef struct {
    uint64_t last_id;   /* The furthest entry that the window has let out. */
    uint64_t passed;    /* Stored entries up to that one. */
    Pending removed[2]; /* How many left in each of the last two batches. */
    Pending size;       /* As last written. */
    uint64_t safe_size; /* No more than the store has. */
    uint64_t peak;      /* The most that was needed since the last sweep. */
} Window;

typedef struct {
    Pending id;
    int priority;
} Named;

typedef struct Outstanding {
    Window *windows[PRIORITY_LEVELS];
    GArray *named; /* Made on first use. */
    unsigned releases;
    bool recorded, was_used;
} Outstanding;

static bool is_synced(const Queue *queue, Pending change)
{
    return commit_batch_is_synced(queue->bus->broker->commits, change.batch);
}

static Pending in_open_batch(const Queue *queue, uint64_t value)
{
    return (Pending){value, broker_batch(queue->bus->broker)->number};
}

static void save(const Queue *queue)
{
    Outstanding *outstanding = queue->outstanding;
    json_t *sizes = json_array(), *ids = json_array();
    for (int priority = 0; priority < PRIORITY_LEVELS; priority++) {
        const Window *window = outstanding->windows[priority];
        json_array_append_new(sizes, json_integer(window ? (json_int_t)window->size.value : 0));
    }
    for (guint i = 0; outstanding->named != NULL && i < outstanding->named->len; i++)
        json_array_append_new(
            ids, json_integer((json_int_t)g_array_index(outstanding->named, Named, i).id.value));
    queue_put_record(
        queue, RECORD_OUTSTANDING,
        json_pack("{sI so so}", "queue", (json_int_t)queue->id, "first", sizes, "entries", ids));
    outstanding->recorded = true;
}

/* The store still has the entries whose removal is not synced, and counts them. */
static uint64_t needed(const Queue *queue, const Window *window)
{
    uint64_t count = window->passed;
    for (size_t i = 0; i < G_N_ELEMENTS(window->removed); i++)
        count += is_synced(queue, window->removed[i]) ? 0 : window->removed[i].value;
    return count;
}

static uint64_t with_margin(uint64_t count)
{
    return count + MAX(count / 2, MARGIN);
}

static bool wait_for_sync(Queue *queue)
{
    commit_after_each(queue->bus->broker->commits, &queue->commit);
    return false;
}

static const Named *find_named(const Outstanding *outstanding, const Entry *entry)
{
    for (guint i = 0; outstanding->named != NULL && i < outstanding->named->len; i++)
        if (g_array_index(outstanding->named, Named, i).id.value == entry->id)
            return &g_array_index(outstanding->named, Named, i);
    return NULL;
}

static bool add_named(const Queue *queue, const Entry *entry)
{
    Outstanding *outstanding = queue->outstanding;
    if (outstanding->named == NULL)
        outstanding->named = g_array_new(FALSE, FALSE, sizeof(Named));
    if (outstanding->named->len == NAMED_MAX)
        return false;
    Named named = {in_open_batch(queue, entry->id), entry->priority};
    g_array_append_val(outstanding->named, named);
    save(queue);
    return true;
}

/* Widens the window ahead of need, so that a consumer which speeds up seldom waits. */
static bool cover(const Consumer *consumer, Window *window, uint64_t count)
{
    Queue *queue = consumer->queue;
    window->peak = MAX(window->peak, count);
    if (is_synced(queue, window->size)) {
        window->safe_size = window->size.value;
        if (count + count / 4 > window->size.value) {
            window->size = in_open_batch(
                queue, MAX(with_margin(count), count + MIN(consumer->credit, CREDIT_MAX)));
            save(queue);
        }
    }
    return count <= window->safe_size || wait_for_sync(queue);
}

static Window *window_of(const Queue *queue, const Entry *entry)
{
    Window **window = &queue->outstanding->windows[entry->priority];
    return *window ? *window : (*window = g_new0(Window, 1));
}

bool outstanding_admit(const Consumer *consumer, Entry *entry)
{
    Queue *queue = consumer->queue;
    if (!entry->stored || !queue->durable || consumer->application == NULL)
        return true;
    if (queue->outstanding == NULL)
        queue->outstanding = g_new0(Outstanding, 1);
    queue->outstanding->was_used = true;
    queue_tidy_soon(queue);
    Window *window = window_of(queue, entry);
    if (entry->id <= window->last_id)
        return true;

    const Named *named = find_named(queue->outstanding, entry);
    if (named != NULL)
        return is_synced(queue, named->id) || wait_for_sync(queue);
    uint64_t skipped = prioq_count_stored_between(window->last_id, entry, SKIPPED_MAX);
    if (skipped == SKIPPED_MAX) {
        if (add_named(queue, entry))
            return wait_for_sync(queue);
        skipped = prioq_count_stored_between(window->last_id, entry, UINT64_MAX);
    }
    if (!cover(consumer, window, needed(queue, window) + skipped + 1))
        return false;
    window->passed += skipped + 1;
    window->last_id = entry->id;
    return true;
}

void outstanding_removed(Queue *queue, const Entry *entry)
{
    Window *window = window_of(queue, entry);
    Pending none = in_open_batch(queue, 0), *removed = &window->removed[none.batch % 2];
    if (removed->batch != none.batch)
        *removed = none;
    removed->value++;
    window->passed -= entry->id <= window->last_id;
    queue_tidy_soon(queue);
}

static void erase(const Queue *queue)
{
    Outstanding *outstanding = queue->outstanding;
    if (outstanding->recorded)
        queue_put_record(queue, RECORD_OUTSTANDING, NULL);
    outstanding->recorded = false;
    for (int priority = 0; priority < PRIORITY_LEVELS; priority++)
        g_clear_pointer(&outstanding->windows[priority], g_free);
    g_clear_pointer(&outstanding->named, g_array_unref);
}

static bool is_idle(const Queue *queue)
{
    return queue->consumers.length == 0 && queue->taken == queue_hidden_count(queue);
}

void outstanding_release(Queue *queue)
{
    if (is_idle(queue) && queue->outstanding->recorded &&
        queue->outstanding->releases++ < RELEASES_MAX)
        erase(queue);
    queue_tidy_soon(queue);
}

void outstanding_end(Queue *queue)
{
    if (queue->outstanding != NULL)
        erase(queue);
    g_clear_pointer(&queue->outstanding, g_free);
}

static bool forget_named(const Queue *queue)
{
    GArray *all = queue->outstanding->named;
    guint before = all ? all->len : 0;
    for (guint i = before; i > 0; i--) {
        const Named *named = &g_array_index(all, Named, i - 1);
        if (queue_find_at(queue, named->priority, named->id.value) == NULL)
            g_array_remove_index_fast(all, i - 1);
    }
    return all != NULL && all->len < before;
}

bool outstanding_sweep(Queue *queue)
{
    Outstanding *outstanding = queue->outstanding;
    bool at_rest = !outstanding->was_used;
    outstanding->was_used = false;
    if (at_rest && is_idle(queue)) {
        outstanding_end(queue);
        return true;
    }
    bool changed = forget_named(queue);
    for (int priority = 0; priority < PRIORITY_LEVELS; priority++) {
        Window *window = outstanding->windows[priority];
        if (window == NULL)
            continue;
        uint64_t now = needed(queue, window), enough = with_margin(MAX(window->peak, now));
        at_rest &= window->peak <= now;
        window->peak = now;
        if (window->size.value > 2 * enough) {
            window->size = in_open_batch(queue, enough);
            window->safe_size = MIN(window->safe_size, enough);
            changed = true;
        }
    }
    if (changed)
        save(queue);
    return at_rest;
}

/* One that is still delayed, or is in a prepared transaction, was not out. */
static void mark(const Queue *queue, Entry *entry)
{
    if (entry != NULL && entry->state == ENTRY_READY)
        queue_mark_redelivered(queue, entry);
}

static void recover(const Queue *queue, const json_t *record)
{
    for (int priority = 0; priority < PRIORITY_LEVELS; priority++) {
        json_int_t left =
            json_integer_value(json_array_get(json_object_get(record, "first"), (size_t)priority));
        uint64_t from = 0;
        for (Entry *entry;
             left-- > 0 && (entry = prioq_seek(&queue->entries, priority, from, (PrioqFilter){0}));
             from = entry->id + 1)
            mark(queue, entry);
    }
    const json_t *ids = json_object_get(record, "entries");
    for (size_t i = 0; i < json_array_size(ids); i++)
        mark(queue, queue_find(queue, (uint64_t)json_integer_value(json_array_get(ids, i))));
}

static bool restore(Broker *broker, json_t *record)
{
    const Queue *queue =
        broker_queue(broker, (uint64_t)json_integer_value(json_object_get(record, "queue")));
    if (queue != NULL) {
        recover(queue, record);
        queue_put_record(queue, RECORD_OUTSTANDING, NULL);
    }
    return true;
}

void outstanding_recover(Broker *broker)
{
    broker_restore_kind(broker, RECORD_OUTSTANDING, restore, NULL);
}
