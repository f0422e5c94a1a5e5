/* Checking values in pieces gives the answer that checking them whole does. */
#include "busmodel/message/wire_stream.h"
#include <criterion/criterion.h>

enum { NESTING = 3 };

static void put_random(GByteArray *out, GRand *random, int depth) // NOLINT(misc-no-recursion)
{
    static const uint8_t ARRAYS[][12] = {{0xe0, 4, 2, 0x50, 1, 2},
                                         {0xe0, 7, 2, 0xa1, 1, 'a', 2, 'b', 'c'},
                                         {0xe0, 2, 9, 0x40},
                                         {0xe0, 8, 2, 0xc0, 1, 0, 3, 2, 0x40, 0x41}};
    int kind = g_rand_int_range(random, 0, depth > NESTING ? 4 : 7);
    if (g_rand_int_range(random, 0, 4) == 0)
        wire_put_descriptor(out, 0x77);
    if (kind == 0) {
        wire_put_long(out, g_rand_int(random));
    } else if (kind == 1) {
        wire_put_string(out, &"some text"[g_rand_int_range(random, 0, 10)]);
    } else if (kind == 2) {
        wire_put_null(out);
    } else if (kind == 3) {
        const uint8_t *array = ARRAYS[g_rand_int_range(random, 0, G_N_ELEMENTS(ARRAYS))];
        wire_put_raw(out, (Bytes){array, array[1] + 2U});
    } else {
        size_t start = wire_open(out, kind == 4 ? WIRE_MAP : WIRE_LIST);
        uint32_t count = 2 * (uint32_t)g_rand_int_range(random, 0, 3);
        for (uint32_t i = 0; i < count; i++)
            put_random(out, random, depth + 1);
        wire_close(out, start, count);
    }
}

static bool valid_whole(Bytes bytes)
{
    for (WireValue value; bytes.size > 0;)
        if (!wire_read(&bytes, &value) || wire_check(&value, NESTING, false) != NULL)
            return false;
    return true;
}

static const char *allow(void *context, uint64_t position, const WireValue *value)
{
    return NULL;
}

static bool valid_in_pieces(Bytes bytes, GRand *random)
{
    WireStream *stream = wire_stream_new(NESTING, allow, NULL);
    const char *fault = NULL;
    for (size_t at = 0, size; fault == NULL && at < bytes.size; at += size) {
        size = (size_t)g_rand_int_range(random, 1, 12);
        size = MIN(size, bytes.size - at);
        fault = wire_stream_add(stream, (Bytes){bytes.data + at, size});
    }
    bool valid = fault == NULL && wire_stream_end(stream) == NULL;
    wire_stream_free(stream);
    return valid;
}

Test(wire_stream, agrees_with_the_whole_check_on_random_and_damaged_values)
{
    enum { ROUNDS = 50000 };
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int valid = 0;
    for (int round = 0; round < ROUNDS; round++) {
        g_autoptr(GByteArray) out = g_byte_array_new();
        put_random(out, random, 0);
        put_random(out, random, 0);
        if (round % 2)
            out->data[g_rand_int_range(random, 0, (int)out->len)] ^=
                1 << g_rand_int_range(random, 0, 8);
        Bytes bytes = {out->data, out->len};
        if (valid_in_pieces(bytes, random) != valid_whole(bytes))
            cr_assert_fail("round %d: whole, it is %s", round,
                           valid_whole(bytes) ? "valid" : "invalid");
        valid += valid_whole(bytes);
    }
    cr_assert(valid > ROUNDS / 4 && valid < ROUNDS * 3 / 4, "%d", valid);
}
