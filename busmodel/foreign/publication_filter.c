#include "busmodel/foreign/publication_filter.h"
#include "busmodel/bus/state.h"
#include "busmodel/routing/publish.h"

#include <sodium.h>

/* So one way may lag the other by 16 million publications of a source, at a cost of 4 MiB. */
enum { BLOCK_BITS = 4096, BLOCKS_MAX = 4096, SOURCE_LENGTH_MAX = 64 };

typedef struct {
    uint8_t bits[BLOCK_BITS / 8];
    bool changed;
} Block;

struct PublicationFilter {
    Broker *broker;
    GHashTable *blocks; /* Those used since the last commit, by their records' keys. */
    Waiter save;
};

typedef struct {
    char *key;
    json_int_t changed_at;
} BlockAge;

static gint oldest_first(gconstpointer a, gconstpointer b)
{
    return compare_numbers(((const BlockAge *)a)->changed_at, ((const BlockAge *)b)->changed_at);
}

static void forget_oldest(Broker *broker)
{
    GHashTable *records = broker_records(broker, RECORD_PUBLICATIONS);
    if (records == NULL || g_hash_table_size(records) <= BLOCKS_MAX + BLOCKS_MAX / 8)
        return;

    g_autoptr(GArray) ages = g_array_new(false, false, sizeof(BlockAge));
    GHashTableIter at;
    BlockAge age;
    json_t *record;
    for (g_hash_table_iter_init(&at, records);
         g_hash_table_iter_next(&at, (gpointer *)&age.key, (gpointer *)&record);) {
        age.changed_at = json_integer_value(json_array_get(record, 0));
        g_array_append_val(ages, age);
    }
    g_array_sort(ages, oldest_first);
    for (guint i = 0; i < ages->len - BLOCKS_MAX; i++)
        broker_put_record(broker, RECORD_PUBLICATIONS, g_array_index(ages, BlockAge, i).key, NULL);
}

static void save(Waiter *waiter)
{
    PublicationFilter *filter = OWNER_OF(waiter, PublicationFilter, save);
    GHashTableIter at;
    const char *key;
    Block *block;

    for (g_hash_table_iter_init(&at, filter->blocks);
         g_hash_table_iter_next(&at, (gpointer *)&key, (gpointer *)&block);) {
        char text[2 * sizeof block->bits + 1];
        if (block->changed)
            broker_put_record(
                filter->broker, RECORD_PUBLICATIONS, key,
                json_pack("[Is]", (json_int_t)filter->broker->now,
                          sodium_bin2hex(text, sizeof text, block->bits, sizeof block->bits)));
    }
    g_hash_table_remove_all(filter->blocks);
    forget_oldest(filter->broker);
}

PublicationFilter *publication_filter_new(Broker *broker)
{
    PublicationFilter *filter = g_new(PublicationFilter, 1);
    *filter = (PublicationFilter){
        .broker = broker, .blocks = name_table_new(g_free, g_free), .save.wake = save};
    return filter;
}

void publication_filter_free(PublicationFilter *filter)
{
    waiter_cancel(&filter->save);
    g_hash_table_unref(filter->blocks);
    g_free(filter);
}

static Block *load(PublicationFilter *filter, const char *key)
{
    Block *block = g_hash_table_lookup(filter->blocks, key);
    if (block != NULL)
        return block;

    block = g_new0(Block, 1);
    const json_t *bits = json_array_get(broker_record(filter->broker, RECORD_PUBLICATIONS, key), 1);
    if (json_is_string(bits))
        sodium_hex2bin(block->bits, sizeof block->bits, json_string_value(bits),
                       json_string_length(bits), NULL, NULL, NULL);
    g_hash_table_insert(filter->blocks, g_strdup(key), block);
    if (!waiter_is_waiting(&filter->save))
        commit_before(filter->broker->commits, &filter->save);
    return block;
}

/* NULL if the publication has no id. */
static Block *find_block(PublicationFilter *filter, const Destination *space,
                         const Message *message, unsigned *bit)
{
    Bytes source;
    uint64_t number;
    if (!publication_id(message, &source, &number) || source.size > SOURCE_LENGTH_MAX)
        return NULL;

    g_autofree char *key =
        g_strdup_printf("%s\n%s\n%.*s\n%" G_GUINT64_FORMAT, space->bus->name, space->name,
                        (int)source.size, source.data, number / BLOCK_BITS);
    *bit = number % BLOCK_BITS;
    return load(filter, key);
}

bool publication_filter_has(PublicationFilter *filter, const Destination *space,
                            const Message *message)
{
    unsigned bit;
    if (g_hash_table_size(filter->blocks) == 0 &&
        broker_records(filter->broker, RECORD_PUBLICATIONS) == NULL)
        return false;
    const Block *block = find_block(filter, space, message, &bit);
    return block != NULL && block->bits[bit / 8] & 1U << bit % 8;
}

void publication_filter_add(PublicationFilter *filter, const Destination *space,
                            const Message *message)
{
    unsigned bit;
    Block *block = find_block(filter, space, message, &bit);
    if (block == NULL)
        return;
    block->bits[bit / 8] |= 1U << bit % 8;
    block->changed = true;
}
