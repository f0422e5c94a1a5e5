#include "busmodel/sequence_repeats.h"

#include <sodium.h>

/* A record holds the digests that one commit added to one batch, as a single string. */
#define RECORD_BATCH "link-batch"

enum { DIGEST_BYTES = crypto_shorthash_siphashx24_BYTES, DIGEST_LENGTH = 2 * DIGEST_BYTES };

/* One JMS transaction. */
typedef struct {
    uint64_t serial;
    GString *digests;
    size_t saved;    /* The length of `digests` that is in records. */
    unsigned pieces; /* Those records. */
    unsigned known;  /* Its ids that have not come again. */
} Unconfirmed;

struct Repeats {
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
static Digest digest_of(const Repeats *repeats, Bytes id)
{
    uint8_t key[crypto_shorthash_siphashx24_KEYBYTES] = {0}, hash[DIGEST_BYTES];
    memcpy(key, repeats->broker->identity, strnlen(repeats->broker->identity, sizeof key));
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

static char *piece_key(const Repeats *repeats, uint64_t serial, unsigned piece)
{
    return g_strdup_printf("%s%" G_GUINT64_FORMAT ".%u", repeats->prefix, serial, piece);
}

static void save(Waiter *waiter)
{
    Repeats *repeats = OWNER_OF(waiter, Repeats, save);
    Unconfirmed *batch = repeats->open;
    if (batch == NULL || batch->saved == batch->digests->len)
        return;
    g_autofree char *key = piece_key(repeats, batch->serial, batch->pieces++);
    broker_put_record(repeats->broker, RECORD_BATCH, key,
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

static void forget(Repeats *repeats, Unconfirmed *batch)
{
    g_queue_remove(&repeats->earlier, batch);
    for (size_t at = 0; batch->known > 0 && at < batch->digests->len; at += DIGEST_LENGTH) {
        Digest digest = digest_at(batch, at);
        if (g_hash_table_lookup(repeats->known, digest.text) == batch)
            g_hash_table_remove(repeats->known, digest.text);
    }
    for (unsigned piece = 0; piece < batch->pieces; piece++) {
        g_autofree char *key = piece_key(repeats, batch->serial, piece);
        broker_put_record(repeats->broker, RECORD_BATCH, key, NULL);
    }
    free_batch(batch);
}

/* An id that came again belongs to the later batch. */
static void disown(Repeats *repeats, const Digest *digest, const Unconfirmed *later)
{
    Unconfirmed *before = g_hash_table_lookup(repeats->known, digest->text);
    if (before == NULL)
        return;
    g_hash_table_remove(repeats->known, digest->text);
    if (--before->known == 0 && before != later)
        forget(repeats, before);
}

static void remember(Repeats *repeats, Unconfirmed *batch)
{
    for (size_t at = 0; at < batch->digests->len; at += DIGEST_LENGTH) {
        Digest digest = digest_at(batch, at);
        disown(repeats, &digest, batch);
        g_hash_table_insert(repeats->known, g_strdup(digest.text), batch);
        batch->known++;
    }
    g_queue_push_tail(&repeats->earlier, batch);
    repeats->last_serial = batch->serial;
}

static Unconfirmed *load_batch(const Repeats *repeats, uint64_t serial)
{
    Unconfirmed *batch = new_batch(serial);
    for (;; batch->pieces++) {
        g_autofree char *key = piece_key(repeats, serial, batch->pieces);
        const char *digests = json_string_value(broker_record(repeats->broker, RECORD_BATCH, key));
        if (digests == NULL)
            return batch;
        g_string_append(batch->digests, digests);
    }
}

static gint by_serial(gconstpointer a, gconstpointer b)
{
    return compare_numbers(((const Unconfirmed *)a)->serial, ((const Unconfirmed *)b)->serial);
}

Repeats *repeats_new(const Bus *bus, const char *peer, const char *source)
{
    Repeats *repeats = g_new(Repeats, 1);
    *repeats = (Repeats){.broker = bus->broker,
                         .prefix = g_strjoin("\n", bus->name, peer, source, "", NULL),
                         .known = name_table_new(g_free, NULL),
                         .save.wake = save};

    GHashTable *records = broker_records(bus->broker, RECORD_BATCH);
    g_autoptr(GList) keys = records ? g_hash_table_get_keys(records) : NULL;
    g_autoptr(GList) batches = NULL;
    for (GList *item = keys; item != NULL; item = item->next) {
        const char *key = item->data;
        if (g_str_has_prefix(key, repeats->prefix) && g_str_has_suffix(key, ".0")) {
            uint64_t serial = g_ascii_strtoull(key + strlen(repeats->prefix), NULL, 10);
            batches = g_list_insert_sorted(batches, load_batch(repeats, serial), by_serial);
        }
    }
    for (GList *item = batches; item != NULL; item = item->next)
        remember(repeats, item->data);
    return repeats;
}

void repeats_interrupt(Repeats *repeats)
{
    save(&repeats->save);
    if (repeats->open != NULL)
        remember(repeats, g_steal_pointer(&repeats->open));
    while (repeats->earlier.length > REPEATS_BATCHES)
        forget(repeats, g_queue_peek_head(&repeats->earlier));
}

void repeats_free(Repeats *repeats)
{
    repeats_interrupt(repeats);
    waiter_cancel(&repeats->save);
    g_queue_clear_full(&repeats->earlier, free_batch);
    g_hash_table_unref(repeats->known);
    g_free(repeats->prefix);
    g_free(repeats);
}

bool repeats_has(const Repeats *repeats, Bytes id)
{
    if (id.size == 0 || repeats->earlier.length == 0)
        return false;
    Digest digest = digest_of(repeats, id);
    return g_hash_table_contains(repeats->known, digest.text);
}

void repeats_note(Repeats *repeats, uint64_t batch, Bytes id)
{
    if (repeats->open != NULL && repeats->open_number != batch)
        forget(repeats, g_steal_pointer(&repeats->open));
    if (id.size == 0)
        return;
    if (repeats->open == NULL) {
        repeats->open = new_batch(++repeats->last_serial);
        repeats->open_number = batch;
    }
    if (repeats->open->digests->len >= REPEATS_BATCH_IDS * DIGEST_LENGTH)
        return;

    Digest digest = digest_of(repeats, id);
    disown(repeats, &digest, repeats->open);
    g_string_append_len(repeats->open->digests, digest.text, DIGEST_LENGTH);
    if (repeats->save.list == NULL)
        broker_before_commit(repeats->broker, &repeats->save);
}
