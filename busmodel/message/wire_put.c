/* Writing AMQP values. */
#include "busmodel/message/wire.h"

static void store_big_endian(uint8_t *at, uint64_t number, size_t width)
{
    for (size_t i = 0; i < width; i++)
        at[i] = (uint8_t)(number >> (8 * (width - 1 - i)));
}

static void put_coded(GByteArray *out, uint8_t code, uint64_t number, size_t width)
{
    uint8_t bytes[9] = {code};
    store_big_endian(bytes + 1, number, width);
    g_byte_array_append(out, bytes, (guint)width + 1);
}

void wire_put_raw(GByteArray *out, Bytes encoded)
{
    g_byte_array_append(out, encoded.data, (guint)encoded.size);
}

void wire_put_null(GByteArray *out)
{
    put_coded(out, 0x40, 0, 0);
}

void wire_put_bool(GByteArray *out, bool value)
{
    put_coded(out, value ? 0x41 : 0x42, 0, 0);
}

void wire_put_ubyte(GByteArray *out, uint8_t value)
{
    put_coded(out, 0x50, value, 1);
}

void wire_put_uint(GByteArray *out, uint32_t value)
{
    put_coded(out, 0x70, value, 4);
}

void wire_put_ulong(GByteArray *out, uint64_t value)
{
    bool wide = value > UINT8_MAX;
    put_coded(out, wide ? 0x80 : 0x53, value, wide ? 8 : 1);
}

void wire_put_int(GByteArray *out, int32_t value)
{
    put_coded(out, 0x71, (uint32_t)value, 4);
}

void wire_put_long(GByteArray *out, int64_t value)
{
    put_coded(out, 0x81, (uint64_t)value, 8);
}

void wire_put_double(GByteArray *out, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    put_coded(out, 0x82, bits, 8);
}

void wire_put_bytes(GByteArray *out, WireType type, Bytes value)
{
    uint8_t code = type == WIRE_BINARY ? 0xa0 : type == WIRE_STRING ? 0xa1 : 0xa3;
    bool wide = value.size > UINT8_MAX;
    put_coded(out, wide ? code + 0x10 : code, value.size, wide ? 4 : 1);
    wire_put_raw(out, value);
}

void wire_put_string(GByteArray *out, const char *text)
{
    if (text == NULL)
        wire_put_null(out);
    else
        wire_put_bytes(out, WIRE_STRING, bytes_of(text));
}

void wire_put_symbol(GByteArray *out, const char *text)
{
    if (text == NULL)
        wire_put_null(out);
    else
        wire_put_bytes(out, WIRE_SYMBOL, bytes_of(text));
}

void wire_put_symbols(GByteArray *out, const char *words)
{
    if (words == NULL) {
        wire_put_null(out);
        return;
    }
    g_auto(GStrv) symbols = g_strsplit(words, " ", -1);
    put_coded(out, 0xf0, 0, 8);
    size_t start = out->len - 8;
    put_coded(out, 0xa3, 0, 0);
    for (char **symbol = symbols; *symbol != NULL; symbol++) {
        put_coded(out, (uint8_t)strlen(*symbol), 0, 0);
        wire_put_raw(out, bytes_of(*symbol));
    }
    wire_close(out, start, g_strv_length(symbols));
}

void wire_put_value(GByteArray *out, const WireValue *value)
{
    if (value->encoded.size == 0)
        wire_put_null(out);
    else
        wire_put_raw(out, value->encoded);
}

void wire_put_descriptor(GByteArray *out, uint64_t descriptor)
{
    if (descriptor <= UINT8_MAX) {
        put_coded(out, 0x00, 0x5300 | descriptor, 2);
    } else {
        put_coded(out, 0x00, 0, 0);
        wire_put_ulong(out, descriptor);
    }
}

size_t wire_open(GByteArray *out, WireType type)
{
    put_coded(out, type == WIRE_MAP ? 0xd1 : 0xd0, 0, 8);
    return out->len - 8;
}

void wire_close(GByteArray *out, size_t start, uint32_t count)
{
    store_big_endian(out->data + start, out->len - start - 4, 4);
    store_big_endian(out->data + start + 4, count, 4);
}

GByteArray *wire_map_add(WireMap *map, const char *key)
{
    if (map->pairs++ == 0)
        wire_open(map->encoded = g_byte_array_new(), WIRE_MAP);
    wire_put_symbol(map->encoded, key);
    return map->encoded;
}

WireValue wire_map_value(WireMap *map)
{
    WireValue value = {0};
    if (map->pairs > 0) {
        wire_close(map->encoded, 1, 2 * map->pairs);
        wire_read(&(Bytes){map->encoded->data, map->encoded->len}, &value);
    }
    return value;
}

void wire_map_clear(WireMap *map)
{
    g_clear_pointer(&map->encoded, g_byte_array_unref);
    map->pairs = 0;
}
