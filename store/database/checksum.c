#include "store/database/checksum.h"

#define XXH_STATIC_LINKING_ONLY /* For a state on the stack. */
#include <xxhash.h>
#ifdef __x86_64__
#include <xxh_x86dispatch.h> /* The same calls, on the widest vectors that the processor has. */
#endif

uint64_t checksum_bytes(uint64_t seed, Bytes bytes)
{
    return XXH3_64bits_withSeed(bytes.data, bytes.size, seed);
}

uint64_t checksum_pieces(uint64_t seed, const Bytes *pieces, size_t count)
{
    XXH3_state_t state;
    XXH3_INITSTATE(&state);
    XXH3_64bits_reset_withSeed(&state, seed);
    for (size_t i = 0; i < count; i++)
        XXH3_64bits_update(&state, pieces[i].data, pieces[i].size);
    return XXH3_64bits_digest(&state);
}

bool checksum_matches(uint64_t checksum, uint64_t seed, Bytes bytes)
{
    return checksum == checksum_bytes(seed, bytes) ||
           checksum == checksum_format_1_bytes(seed, bytes);
}

/* Reversible in either argument, so no step can cancel an earlier difference. */
static inline uint64_t mix(uint64_t state, uint64_t word)
{
    state = (state ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return state << 29 | state >> 35;
}

static inline uint64_t word_at(const uint8_t *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return GUINT64_FROM_LE(word);
}

uint64_t checksum_format_1_bytes(uint64_t seed, Bytes bytes)
{
    uint64_t a = 1, b = 2, c = 3, d = 4;
    size_t at = 0;
    for (; at + 32 <= bytes.size; at += 32) {
        a = mix(a, word_at(bytes.data + at));
        b = mix(b, word_at(bytes.data + at + 8));
        c = mix(c, word_at(bytes.data + at + 16));
        d = mix(d, word_at(bytes.data + at + 24));
    }
    uint64_t sum = mix(mix(mix(mix(mix(seed, bytes.size), a), b), c), d);
    for (; at < bytes.size; at++)
        sum = mix(sum, bytes.data[at]);
    return sum;
}

uint64_t checksum_format_1_number(uint64_t seed, uint64_t number)
{
    return mix(seed, number);
}
