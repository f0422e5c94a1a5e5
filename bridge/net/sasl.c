#include "bridge/net/sasl.h"
#include <sodium.h>

enum { FRAME_HEAD = 8, FRAME_TYPE_AMQP = 0, FRAME_TYPE_SASL = 1, SASL_NESTING = 4 };

void sasl_init(SaslIo *sasl, Stream *stream, size_t frame_max)
{
    *sasl = (SaslIo){.stream = stream,
                     .output = g_byte_array_new(),
                     .frame_max = frame_max,
                     .input = g_malloc(frame_max)};
}

void sasl_clear(SaslIo *sasl)
{
    g_clear_pointer(&sasl->stream, stream_free);
    g_clear_pointer(&sasl->output, g_byte_array_unref);
    if (sasl->input)
        sodium_memzero(sasl->input, sasl->frame_max);
    g_clear_pointer(&sasl->input, g_free);
}

Stream *sasl_take_stream(SaslIo *sasl)
{
    stream_want(sasl->stream, false, false);
    return g_steal_pointer(&sasl->stream);
}

static bool fail(SaslIo *sasl, const char *why)
{
    sasl->failure = why;
    return false;
}

bool sasl_flush(SaslIo *sasl)
{
    GByteArray *output = sasl->output;
    if (output->len == 0)
        return true;

    ssize_t written = stream_write(sasl->stream, output->data, output->len);
    if (written < 0)
        return fail(sasl, stream_error(sasl->stream));
    sodium_memzero(output->data, written);
    g_byte_array_remove_range(output, 0, written);
    if (output->len > 0)
        stream_want(sasl->stream, false, true);
    return output->len == 0;
}

static bool fill(SaslIo *sasl, size_t size)
{
    if (sasl->filled >= size)
        return true;

    ssize_t got = stream_read(sasl->stream, sasl->input + sasl->filled, size - sasl->filled);
    if (got < 0)
        return fail(sasl, stream_error(sasl->stream));
    sasl->filled += got;
    if (sasl->filled < size)
        stream_want(sasl->stream, true, false);
    return sasl->filled == size;
}

bool sasl_read_header(SaslIo *sasl, Bytes *header)
{
    if (!fill(sasl, PROTOCOL_HEADER_SIZE))
        return false;
    *header = (Bytes){sasl->input, PROTOCOL_HEADER_SIZE};
    sasl->filled = 0;
    return true;
}

bool sasl_read_frame(SaslIo *sasl, uint64_t expected, WireValue fields[SASL_FIELDS])
{
    uint32_t size;

    if (!fill(sasl, FRAME_HEAD))
        return false;
    memcpy(&size, sasl->input, sizeof size);
    size = GUINT32_FROM_BE(size);
    size_t offset = (size_t)sasl->input[4] * 4;
    if (sasl->input[5] != FRAME_TYPE_SASL)
        return fail(sasl, "the peer sent an AMQP frame before logging in");
    if (size > sasl->frame_max)
        return fail(sasl, "the peer sent a SASL frame of over 4096 bytes (32768 with tokens)");
    if (offset < FRAME_HEAD || offset >= size)
        return fail(sasl, "the peer sent a malformed SASL frame");
    if (!fill(sasl, size))
        return false;
    sasl->filled = 0;

    Bytes body = {sasl->input + offset, size - offset};
    WireValue performative;
    if (!wire_read(&body, &performative) || wire_check(&performative, SASL_NESTING, false) ||
        !wire_fields(&performative, fields, SASL_FIELDS))
        return fail(sasl, "the peer sent a malformed SASL frame");
    if (!performative.described || performative.descriptor != expected)
        return fail(sasl, "the peer sent a SASL frame out of order");
    return true;
}

FrameStart sasl_begin(SaslIo *sasl, uint8_t performative)
{
    uint8_t type = performative >= AMQP_SASL_MECHANISMS ? FRAME_TYPE_SASL : FRAME_TYPE_AMQP;
    const uint8_t head[FRAME_HEAD] = {[4] = FRAME_HEAD / 4, [5] = type};
    FrameStart start = {.frame = sasl->output->len};

    g_byte_array_append(sasl->output, head, sizeof head);
    wire_put_descriptor(sasl->output, performative);
    start.list = wire_open(sasl->output, WIRE_LIST);
    return start;
}

void sasl_end(SaslIo *sasl, FrameStart start, uint32_t fields)
{
    wire_close(sasl->output, start.list, fields);
    uint32_t size = GUINT32_TO_BE(sasl->output->len - start.frame);
    memcpy(sasl->output->data + start.frame, &size, sizeof size);
}
