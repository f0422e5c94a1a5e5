#include "store/checksum.h"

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

uint64_t checksum_bytes(uint64_t seed, Bytes bytes)
{
    /* Four transmission queues keep the multiplier busy. */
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

uint64_t checksum_number(uint64_t seed, uint64_t number)
{
    return mix(seed, number);
}
