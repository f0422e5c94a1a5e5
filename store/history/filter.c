#include "store/history/filter.h"

#include <xxhash.h>

/* All the bits of a key lie in one word, so a key costs one memory access. */
enum { KEYS_IN_WORD = 4, BITS_OF_KEY = 5 };

uint64_t filter_hash(Bytes key)
{
    return XXH3_64bits(key.data, key.size);
}

static size_t word_of(uint64_t hash, size_t words)
{
    return (size_t)((hash >> 32) * words >> 32);
}

static uint64_t bits_of(uint64_t hash)
{
    uint64_t bits = 0;
    for (int i = 0; i < BITS_OF_KEY; i++, hash >>= 6)
        bits |= UINT64_C(1) << (hash & 63);
    return GUINT64_TO_LE(bits);
}

GBytes *filter_build(const GArray *hashes)
{
    size_t count = hashes->len / KEYS_IN_WORD + 1;
    uint64_t *words = g_new0(uint64_t, count);
    for (guint i = 0; i < hashes->len; i++) {
        uint64_t hash = g_array_index(hashes, uint64_t, i);
        words[word_of(hash, count)] |= bits_of(hash);
    }
    return g_bytes_new_take(words, count * sizeof *words);
}

bool filter_may_hold(Bytes filter, Bytes key)
{
    uint64_t hash = filter_hash(key), word;
    if (filter.size < sizeof word)
        return true;
    memcpy(&word, filter.data + word_of(hash, filter.size / sizeof word) * sizeof word,
           sizeof word);
    return (word & bits_of(hash)) == bits_of(hash);
}
