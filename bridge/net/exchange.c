#include "bridge/net/exchange.h"
#include <sodium.h>

enum { FRAME_HEAD = 8, FRAME_TYPE_AMQP = 0, FRAME_TYPE_SASL = 1, SASL_NESTING = 4 };

void exchange_init(Exchange *exchange, Stream *stream)
{
    *exchange = (Exchange){.stream = stream, .output = g_byte_array_new()};
}

void exchange_clear(Exchange *exchange)
{
    g_clear_pointer(&exchange->stream, stream_free);
    g_clear_pointer(&exchange->output, g_byte_array_unref);
    sodium_memzero(exchange->input, sizeof exchange->input);
}

Stream *exchange_take_stream(Exchange *exchange)
{
    stream_want(exchange->stream, false, false);
    return g_steal_pointer(&exchange->stream);
}

static bool fail(Exchange *exchange, const char *why)
{
    exchange->failure = why;
    return false;
}

bool exchange_flush(Exchange *exchange)
{
    GByteArray *output = exchange->output;
    if (output->len == 0)
        return true;

    ssize_t written = stream_write(exchange->stream, output->data, output->len);
    if (written < 0)
        return fail(exchange, stream_error(exchange->stream));
    sodium_memzero(output->data, written);
    g_byte_array_remove_range(output, 0, written);
    if (output->len > 0)
        stream_want(exchange->stream, false, true);
    return output->len == 0;
}

static bool fill(Exchange *exchange, size_t size)
{
    if (exchange->filled >= size)
        return true;

    ssize_t got =
        stream_read(exchange->stream, exchange->input + exchange->filled, size - exchange->filled);
    if (got < 0)
        return fail(exchange, stream_error(exchange->stream));
    exchange->filled += got;
    if (exchange->filled < size)
        stream_want(exchange->stream, true, false);
    return exchange->filled == size;
}

bool exchange_read_header(Exchange *exchange, Bytes *header)
{
    if (!fill(exchange, PROTOCOL_HEADER_SIZE))
        return false;
    *header = (Bytes){exchange->input, PROTOCOL_HEADER_SIZE};
    exchange->filled = 0;
    return true;
}

bool exchange_read_frame(Exchange *exchange, uint64_t expected, WireValue fields[SASL_FIELDS])
{
    uint32_t size;

    if (!fill(exchange, FRAME_HEAD))
        return false;
    memcpy(&size, exchange->input, sizeof size);
    size = GUINT32_FROM_BE(size);
    size_t offset = (size_t)exchange->input[4] * 4;
    if (exchange->input[5] != FRAME_TYPE_SASL)
        return fail(exchange, "the peer sent an AMQP frame before logging in");
    if (size > SASL_FRAME_MAX)
        return fail(exchange, "the peer sent a SASL frame of over 4096 bytes");
    if (offset < FRAME_HEAD || offset >= size)
        return fail(exchange, "the peer sent a malformed SASL frame");
    if (!fill(exchange, size))
        return false;
    exchange->filled = 0;

    Bytes body = {exchange->input + offset, size - offset};
    WireValue performative;
    if (!wire_read(&body, &performative) || wire_check(&performative, SASL_NESTING, false) ||
        !wire_fields(&performative, fields, SASL_FIELDS))
        return fail(exchange, "the peer sent a malformed SASL frame");
    if (!performative.described || performative.descriptor != expected)
        return fail(exchange, "the peer sent a SASL frame out of turn");
    return true;
}

FrameStart exchange_begin(Exchange *exchange, uint8_t performative)
{
    uint8_t type = performative >= AMQP_SASL_MECHANISMS ? FRAME_TYPE_SASL : FRAME_TYPE_AMQP;
    const uint8_t head[FRAME_HEAD] = {[4] = FRAME_HEAD / 4, [5] = type};
    FrameStart start = {.frame = exchange->output->len};

    g_byte_array_append(exchange->output, head, sizeof head);
    wire_put_descriptor(exchange->output, performative);
    start.list = wire_open(exchange->output, WIRE_LIST);
    return start;
}

void exchange_end(Exchange *exchange, FrameStart start, uint32_t fields)
{
    wire_close(exchange->output, start.list, fields);
    uint32_t size = GUINT32_TO_BE(exchange->output->len - start.frame);
    memcpy(exchange->output->data + start.frame, &size, sizeof size);
}
