#include "store/history/filter.h"
#include "store/database/checksum.h"

/* All the bits of a key lie in one word, so a key costs one memory access. */
enum { KEYS_IN_WORD = 4, BITS_OF_KEY = 5 };

uint64_t filter_hash(Bytes key)
{
    return checksum_bytes(0, key);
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

GBytes *filter_build(const uint64_t *hashes, size_t count)
{
    size_t size = count / KEYS_IN_WORD + 1;
    uint64_t *words = g_new0(uint64_t, size);
    for (size_t i = 0; i < count; i++)
        words[word_of(hashes[i], size)] |= bits_of(hashes[i]);
    return g_bytes_new_take(words, size * sizeof *words);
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
