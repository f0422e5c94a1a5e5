#include "busmodel/sequence_repeats.h"

#define RECORD_BATCH "link-batch"

/* One JMS transaction, and one record. */
typedef struct {
    uint64_t serial;
    json_t *ids; /* An object, used as a set. */
    bool unsaved;
} Unconfirmed;

struct Repeats {
    Broker *broker;
    char *prefix;      /* Of its records' keys; the serial follows. */
    GQueue earlier;    /* Unconfirmed, oldest first. */
    GHashTable *known; /* The same by each of their ids. */
    Unconfirmed *open;
    uint64_t open_number, last_serial;
    Waiter save;
};

static void put_record(Repeats *repeats, Unconfirmed *batch, json_t *value)
{
    g_autofree char *key = g_strdup_printf("%s%" G_GUINT64_FORMAT, repeats->prefix, batch->serial);
    broker_put_record(repeats->broker, RECORD_BATCH, key, value);
}

static void save_batch(gpointer item, gpointer repeats)
{
    Unconfirmed *batch = item;
    if (batch != NULL && batch->unsaved) {
        put_record(repeats, batch, json_copy(batch->ids));
        batch->unsaved = false;
    }
}

static void save(Waiter *waiter)
{
    Repeats *repeats = OWNER_OF(waiter, Repeats, save);
    g_queue_foreach(&repeats->earlier, save_batch, repeats);
    save_batch(repeats->open, repeats);
}

static void free_batch(gpointer item)
{
    Unconfirmed *batch = item;
    json_decref(batch->ids);
    g_free(batch);
}

static void forget(Repeats *repeats, Unconfirmed *batch)
{
    if (g_queue_remove(&repeats->earlier, batch)) {
        const char *id;
        json_t *unused;
        json_object_foreach (batch->ids, id, unused)
            if (g_hash_table_lookup(repeats->known, id) == batch)
                g_hash_table_remove(repeats->known, id);
    }
    put_record(repeats, batch, NULL);
    free_batch(batch);
}

static gint by_serial(gconstpointer a, gconstpointer b, gpointer unused)
{
    return ((const Unconfirmed *)a)->serial < ((const Unconfirmed *)b)->serial ? -1 : 1;
}

static void remember(Repeats *repeats, Unconfirmed *batch)
{
    const char *id;
    json_t *unused;
    json_object_foreach (batch->ids, id, unused)
        g_hash_table_insert(repeats->known, g_strdup(id), batch);
    g_queue_insert_sorted(&repeats->earlier, batch, by_serial, NULL);
    repeats->last_serial = MAX(repeats->last_serial, batch->serial);
}

Repeats *repeats_new(const Bus *bus, const char *peer, const char *source)
{
    Repeats *repeats = g_new(Repeats, 1);
    *repeats = (Repeats){.broker = bus->broker,
                         .prefix = g_strjoin("\n", bus->name, peer, source, "", NULL),
                         .known = name_table_new(g_free, NULL),
                         .save.wake = save};

    GHashTable *records = broker_records(bus->broker, RECORD_BATCH);
    if (records == NULL)
        return repeats;
    GHashTableIter at;
    gpointer key, ids;
    g_hash_table_iter_init(&at, records);
    while (g_hash_table_iter_next(&at, &key, &ids)) {
        if (!g_str_has_prefix(key, repeats->prefix))
            continue;
        Unconfirmed *batch = g_new0(Unconfirmed, 1);
        batch->serial = g_ascii_strtoull((char *)key + strlen(repeats->prefix), NULL, 10);
        batch->ids = json_copy(ids);
        remember(repeats, batch);
    }
    return repeats;
}

void repeats_interrupt(Repeats *repeats)
{
    if (repeats->open != NULL)
        remember(repeats, g_steal_pointer(&repeats->open));
    while (repeats->earlier.length > REPEATS_BATCHES)
        forget(repeats, g_queue_peek_head(&repeats->earlier));
}

void repeats_free(Repeats *repeats)
{
    repeats_interrupt(repeats);
    save(&repeats->save);
    waiter_cancel(&repeats->save);
    g_queue_clear_full(&repeats->earlier, free_batch);
    g_hash_table_unref(repeats->known);
    g_free(repeats->prefix);
    g_free(repeats);
}

bool repeats_has(const Repeats *repeats, const char *id)
{
    return id != NULL && g_hash_table_contains(repeats->known, id);
}

void repeats_note(Repeats *repeats, uint64_t batch, const char *id)
{
    if (repeats->open != NULL && repeats->open_number != batch)
        forget(repeats, g_steal_pointer(&repeats->open));
    if (id == NULL)
        return;
    if (repeats->open == NULL) {
        repeats->open = g_new(Unconfirmed, 1);
        *repeats->open = (Unconfirmed){.serial = ++repeats->last_serial, .ids = json_object()};
        repeats->open_number = batch;
    }
    if (json_object_size(repeats->open->ids) >= REPEATS_BATCH_IDS)
        return;

    Unconfirmed *before = g_hash_table_lookup(repeats->known, id);
    if (before != NULL) {
        g_hash_table_remove(repeats->known, id);
        json_object_del(before->ids, id);
        before->unsaved = true;
        if (json_object_size(before->ids) == 0)
            forget(repeats, before);
    }
    json_object_set_new(repeats->open->ids, id, json_true());
    repeats->open->unsaved = true;
    if (repeats->save.list == NULL)
        broker_before_commit(repeats->broker, &repeats->save);
}
