/* bridge/net/stream_layer.h: a protocol that carries a stream's bytes over the layer below it. The
 * lowest layer is the socket. A layer's own handshake runs inside its first reads and writes. */
#pragma once
#include "bridge/net/stream.h"

typedef struct StreamLayer StreamLayer;

/* `read` and `write` answer as stream_read and stream_write do, and return 0 only after the layer
 * below did, or after layer_await_input. `has_input` and `close` may be NULL. */
typedef struct {
    ssize_t (*read)(StreamLayer *layer, uint8_t *buffer, size_t size);
    ssize_t (*write)(StreamLayer *layer, const uint8_t *data, size_t size);
    bool (*has_input)(const StreamLayer *layer); /* Bytes that a read gives without the socket. */
    void (*close)(StreamLayer *layer);           /* Writes its closing record, without waiting. */
    void (*clear)(StreamLayer *layer);           /* Frees what the layer owns. */
} StreamLayerCalls;

/* The first member of a layer's own structure. */
struct StreamLayer {
    const StreamLayerCalls *calls;
    Stream *stream;
    StreamLayer *below;
    GByteArray *unread; /* What the layer above read too early, and gave back; or NULL. */
};

/* Takes `layer`, which comes from g_new. */
void stream_push(Stream *stream, StreamLayer *layer, const StreamLayerCalls *calls);
/* The highest layer with these calls, or NULL. */
StreamLayer *stream_find_layer(const Stream *stream, const StreamLayerCalls *calls);

ssize_t layer_read_below(StreamLayer *layer, void *buffer, size_t size);
/* Has layer_read_below give these bytes again. */
void layer_unread_below(StreamLayer *layer, Bytes bytes);
/* For a read that returns 0 although the layer below did not. Returns 0. */
ssize_t layer_await_input(StreamLayer *layer);

static inline ssize_t layer_write_below(StreamLayer *layer, const void *data, size_t size)
{
    return layer->below->calls->write(layer->below, data, size);
}

/* Writes `*output` below, and frees it once all is written. Returns 1 then, else 0 or -1. */
ssize_t layer_flush_below(StreamLayer *layer, GByteArray **output);

/* Ends the stream, and returns -1. The first reason stays; NULL says that the peer closed it. */
ssize_t layer_fail(StreamLayer *layer, const char *why);
