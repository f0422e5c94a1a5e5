#include "busmodel/foreign/duplicate_filter.h"
#include "busmodel/bus/state.h"

#include <sodium.h>

enum { DIGEST_BYTES = crypto_shorthash_siphashx24_BYTES, DIGEST_LENGTH = 2 * DIGEST_BYTES };

/* One JMS transaction. */
typedef struct {
    uint64_t serial;
    GString *digests;
    size_t saved;    /* The length of `digests` that is in records. */
    unsigned chunks; /* Those records. */
    unsigned known;  /* Its ids that have not come again. */
} Unconfirmed;

struct DuplicateFilter {
    Broker *broker;
    char *prefix;      /* Of its records' keys; "SERIAL.PIECE" follows. */
    GQueue earlier;    /* Unconfirmed, oldest first. */
    GHashTable *known; /* The same by each of their digests. */
    Unconfirmed *open;
    uint64_t open_number, last_serial;
    Waiter save;
};

typedef struct {
    char text[DIGEST_LENGTH + 1];
} Digest;

/* Keyed by the store's identity, which is random and lasts as long as the records. */
static Digest digest_of(const DuplicateFilter *duplicates, Bytes id)
{
    uint8_t key[crypto_shorthash_siphashx24_KEYBYTES] = {0}, hash[DIGEST_BYTES];
    memcpy(key, duplicates->broker->identity, strnlen(duplicates->broker->identity, sizeof key));
    crypto_shorthash_siphashx24(hash, id.data, id.size, key);
    Digest digest;
    sodium_bin2hex(digest.text, sizeof digest.text, hash, sizeof hash);
    return digest;
}

static Digest digest_at(const Unconfirmed *batch, size_t at)
{
    Digest digest = {0};
    memcpy(digest.text, batch->digests->str + at, MIN(batch->digests->len - at, DIGEST_LENGTH));
    return digest;
}

static char *chunk_key(const DuplicateFilter *duplicates, uint64_t serial, unsigned chunk)
{
    return g_strdup_printf("%s%" G_GUINT64_FORMAT ".%u", duplicates->prefix, serial, chunk);
}

static void save(Waiter *waiter)
{
    DuplicateFilter *duplicates = OWNER_OF(waiter, DuplicateFilter, save);
    Unconfirmed *batch = duplicates->open;
    if (batch == NULL || batch->saved == batch->digests->len)
        return;
    g_autofree char *key = chunk_key(duplicates, batch->serial, batch->chunks++);
    broker_put_record(duplicates->broker, RECORD_BATCH, key,
                      json_string_nocheck(batch->digests->str + batch->saved));
    batch->saved = batch->digests->len;
}

static Unconfirmed *new_batch(uint64_t serial)
{
    Unconfirmed *batch = g_new(Unconfirmed, 1);
    *batch = (Unconfirmed){.serial = serial, .digests = g_string_new(NULL)};
    return batch;
}

static void free_batch(gpointer item)
{
    Unconfirmed *batch = item;
    g_string_free(batch->digests, true);
    g_free(batch);
}

static void forget(DuplicateFilter *duplicates, Unconfirmed *batch)
{
    g_queue_remove(&duplicates->earlier, batch);
    for (size_t at = 0; batch->known > 0 && at < batch->digests->len; at += DIGEST_LENGTH) {
        Digest digest = digest_at(batch, at);
        if (g_hash_table_lookup(duplicates->known, digest.text) == batch)
            g_hash_table_remove(duplicates->known, digest.text);
    }
    for (unsigned chunk = 0; chunk < batch->chunks; chunk++) {
        g_autofree char *key = chunk_key(duplicates, batch->serial, chunk);
        broker_put_record(duplicates->broker, RECORD_BATCH, key, NULL);
    }
    free_batch(batch);
}

/* An id that came again belongs to the later batch. */
static void disown(DuplicateFilter *duplicates, const Digest *digest, const Unconfirmed *later)
{
    Unconfirmed *before = g_hash_table_lookup(duplicates->known, digest->text);
    if (before == NULL)
        return;
    g_hash_table_remove(duplicates->known, digest->text);
    if (--before->known == 0 && before != later)
        forget(duplicates, before);
}

static void remember(DuplicateFilter *duplicates, Unconfirmed *batch)
{
    for (size_t at = 0; at < batch->digests->len; at += DIGEST_LENGTH) {
        Digest digest = digest_at(batch, at);
        disown(duplicates, &digest, batch);
        g_hash_table_insert(duplicates->known, g_strdup(digest.text), batch);
        batch->known++;
    }
    g_queue_push_tail(&duplicates->earlier, batch);
    duplicates->last_serial = batch->serial;
}

static Unconfirmed *load_batch(const DuplicateFilter *duplicates, uint64_t serial)
{
    Unconfirmed *batch = new_batch(serial);
    for (;; batch->chunks++) {
        g_autofree char *key = chunk_key(duplicates, serial, batch->chunks);
        const char *digests =
            json_string_value(broker_record(duplicates->broker, RECORD_BATCH, key));
        if (digests == NULL)
            return batch;
        g_string_append(batch->digests, digests);
    }
}

static gint by_serial(gconstpointer a, gconstpointer b)
{
    return compare_numbers(((const Unconfirmed *)a)->serial, ((const Unconfirmed *)b)->serial);
}

DuplicateFilter *duplicate_filter_new(const Bus *bus, const char *peer, const char *source)
{
    DuplicateFilter *duplicates = g_new(DuplicateFilter, 1);
    *duplicates = (DuplicateFilter){.broker = bus->broker,
                                    .prefix = g_strjoin("\n", bus->name, peer, source, "", NULL),
                                    .known = name_table_new(g_free, NULL),
                                    .save.wake = save};

    GHashTable *records = broker_records(bus->broker, RECORD_BATCH);
    g_autoptr(GList) keys = records ? g_hash_table_get_keys(records) : NULL;
    g_autoptr(GList) batches = NULL;
    for (GList *item = keys; item != NULL; item = item->next) {
        const char *key = item->data;
        if (g_str_has_prefix(key, duplicates->prefix) && g_str_has_suffix(key, ".0")) {
            uint64_t serial = g_ascii_strtoull(key + strlen(duplicates->prefix), NULL, 10);
            batches = g_list_insert_sorted(batches, load_batch(duplicates, serial), by_serial);
        }
    }
    for (GList *item = batches; item != NULL; item = item->next)
        remember(duplicates, item->data);
    return duplicates;
}

void duplicate_filter_interrupt(DuplicateFilter *duplicates)
{
    save(&duplicates->save);
    if (duplicates->open != NULL)
        remember(duplicates, g_steal_pointer(&duplicates->open));
    while (duplicates->earlier.length > FILTER_TRANSACTIONS)
        forget(duplicates, g_queue_peek_head(&duplicates->earlier));
}

void duplicate_filter_free(DuplicateFilter *duplicates)
{
    duplicate_filter_interrupt(duplicates);
    waiter_cancel(&duplicates->save);
    g_queue_clear_full(&duplicates->earlier, free_batch);
    g_hash_table_unref(duplicates->known);
    g_free(duplicates->prefix);
    g_free(duplicates);
}

bool duplicate_filter_has(const DuplicateFilter *duplicates, Bytes id)
{
    if (id.size == 0 || duplicates->earlier.length == 0)
        return false;
    Digest digest = digest_of(duplicates, id);
    return g_hash_table_contains(duplicates->known, digest.text);
}

void duplicate_filter_add(DuplicateFilter *duplicates, uint64_t batch, Bytes id)
{
    if (duplicates->open != NULL && duplicates->open_number != batch)
        forget(duplicates, g_steal_pointer(&duplicates->open));
    if (id.size == 0)
        return;
    if (duplicates->open == NULL) {
        duplicates->open = new_batch(++duplicates->last_serial);
        duplicates->open_number = batch;
    }
    if (duplicates->open->digests->len >= FILTER_TRANSACTION_IDS * DIGEST_LENGTH)
        return;

    Digest digest = digest_of(duplicates, id);
    disown(duplicates, &digest, duplicates->open);
    g_string_append_len(duplicates->open->digests, digest.text, DIGEST_LENGTH);
    if (!waiter_is_waiting(&duplicates->save))
        commit_before(duplicates->broker->commits, &duplicates->save);
}
