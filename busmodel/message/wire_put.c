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

void wire_put_int(GByteArray *out, int32_t value)
{
    put_coded(out, 0x71, (uint32_t)value, 4);
}

void wire_put_long(GByteArray *out, int64_t value)
{
    put_coded(out, 0x81, (uint64_t)value, 8);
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
    wire_put_bytes(out, WIRE_SYMBOL, bytes_of(text));
}

void wire_put_descriptor(GByteArray *out, uint8_t descriptor)
{
    g_byte_array_append(out, (uint8_t[]){0x00, 0x53, descriptor}, 3);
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
