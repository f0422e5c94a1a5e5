#include "bridge/net/stream.h"
#include "bridge/net/stream_layer.h"
#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

enum { GATHERED_PIECES = 256, JOINED_BYTES = 64 << 10 };

static const char CLOSED_BY_PEER[] = "the peer closed the connection";

struct Stream {
    StreamLayer bottom, *top;
    int socket;
    char *peer, *host;
    char *error; /* Set once it has ended. */
    StreamReady *ready;
    void *context;

    bool want_read, want_write;
    short read_awaits,
        write_awaits; /* EV_READ or EV_WRITE: a layer may need one to do the other. */
    short blocked_on; /* What the socket last had to wait for. */
    short watched;
    bool closed;
    struct event *readable, *writable;
    struct event *again; /* Calls back for buffered input, which the socket does not show. */
};

static char *address_part(const struct sockaddr *address, bool with_port)
{
    char host[NI_MAXHOST] = "?";
    char port[NI_MAXSERV] = "?";
    bool six = address->sa_family == AF_INET6;

    getnameinfo(address, six ? sizeof(struct sockaddr_in6) : sizeof(struct sockaddr_in), host,
                sizeof host, port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
    if (!with_port)
        return g_strdup(host);
    return g_strdup_printf(six ? "[%s]:%s" : "%s:%s", host, port);
}

char *socket_address_text(const struct sockaddr *address)
{
    return address_part(address, true);
}

static bool has_buffered_input(const Stream *stream)
{
    if (!stream->want_read)
        return false;
    for (const StreamLayer *layer = stream->top; layer; layer = layer->below)
        if (layer->unread || (layer->calls->has_input && layer->calls->has_input(layer)))
            return true;
    return stream->error != NULL;
}

static void watch_one(struct event *event, bool wanted)
{
    if (wanted)
        event_add(event, NULL);
    else
        event_del(event);
}

static void watch(Stream *stream)
{
    short wanted = (short)((stream->want_read ? stream->read_awaits : 0) |
                           (stream->want_write ? stream->write_awaits : 0));

    if ((wanted ^ stream->watched) & EV_READ)
        watch_one(stream->readable, wanted & EV_READ);
    if ((wanted ^ stream->watched) & EV_WRITE)
        watch_one(stream->writable, wanted & EV_WRITE);
    stream->watched = wanted;
    /* A timer waits for the next iteration; with event_active, one sender could starve the rest. */
    if (has_buffered_input(stream))
        evtimer_add(stream->again, &(struct timeval){0});
}

static void on_event(evutil_socket_t socket, short what, void *context)
{
    Stream *stream = context;
    bool readable =
        (stream->want_read && (what & stream->read_awaits)) || has_buffered_input(stream);
    bool writable = stream->want_write && (what & stream->write_awaits);

    watch(stream);
    if (readable || writable)
        stream->ready(stream->context, readable, writable);
}

ssize_t layer_fail(StreamLayer *layer, const char *why)
{
    if (layer->stream->error == NULL)
        layer->stream->error = g_strdup(why ? why : CLOSED_BY_PEER);
    return -1;
}

static ssize_t socket_result(StreamLayer *layer, ssize_t moved, short awaited)
{
    if (moved > 0)
        return moved;
    if (moved == 0 || (errno != EAGAIN && errno != EINTR))
        return layer_fail(layer, moved == 0 ? NULL : g_strerror(errno));
    layer->stream->blocked_on = awaited;
    return 0;
}

static ssize_t socket_read(StreamLayer *layer, uint8_t *buffer, size_t size)
{
    return socket_result(layer, recv(layer->stream->socket, buffer, size, 0), EV_READ);
}

static ssize_t socket_write(StreamLayer *layer, const uint8_t *data, size_t size)
{
    return socket_result(layer, send(layer->stream->socket, data, size, MSG_NOSIGNAL), EV_WRITE);
}

static const StreamLayerCalls SOCKET = {.read = socket_read, .write = socket_write};

Stream *stream_new(struct event_base *base, int socket, const struct sockaddr *peer)
{
    Stream *stream = g_new(Stream, 1);

    *stream = (Stream){
        .socket = socket,
        .bottom = {.calls = &SOCKET, .stream = stream},
        .top = &stream->bottom,
        .peer = address_part(peer, true),
        .host = address_part(peer, false),
        .read_awaits = EV_READ,
        .write_awaits = EV_WRITE,
        .readable = event_new(base, socket, EV_READ | EV_PERSIST, on_event, stream),
        .writable = event_new(base, socket, EV_WRITE | EV_PERSIST, on_event, stream),
        .again = evtimer_new(base, on_event, stream),
    };
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));

    return stream;
}

void stream_set_callback(Stream *stream, StreamReady *ready, void *context)
{
    stream->ready = ready;
    stream->context = context;
}

void stream_want(Stream *stream, bool read, bool write)
{
    if (read == stream->want_read && write == stream->want_write)
        return;
    stream->want_read = read;
    stream->want_write = write;
    watch(stream);
}

void stream_push(Stream *stream, StreamLayer *layer, const StreamLayerCalls *calls)
{
    *layer = (StreamLayer){.calls = calls, .stream = stream, .below = stream->top};
    stream->top = layer;
}

StreamLayer *stream_find_layer(const Stream *stream, const StreamLayerCalls *calls)
{
    StreamLayer *layer = stream->top;

    while (layer && layer->calls != calls)
        layer = layer->below;
    return layer;
}

ssize_t layer_read_below(StreamLayer *layer, void *buffer, size_t size)
{
    StreamLayer *below = layer->below;
    if (below->unread == NULL)
        return below->calls->read(below, buffer, size);

    size = MIN(size, below->unread->len);
    memcpy(buffer, below->unread->data, size);
    if (g_byte_array_remove_range(below->unread, 0, (guint)size)->len == 0)
        g_clear_pointer(&below->unread, g_byte_array_unref);
    return (ssize_t)size;
}

void layer_unread_below(StreamLayer *layer, Bytes bytes)
{
    GByteArray **unread = &layer->below->unread;

    if (bytes.size > 0)
        *unread = g_byte_array_prepend(*unread ? *unread : g_byte_array_new(), bytes.data,
                                       (guint)bytes.size);
}

ssize_t layer_await_input(StreamLayer *layer)
{
    layer->stream->blocked_on = EV_READ;
    return 0;
}

ssize_t layer_flush_below(StreamLayer *layer, GByteArray **output)
{
    while (*output) {
        ssize_t written = layer_write_below(layer, (*output)->data, (*output)->len);
        if (written <= 0)
            return written;
        if ((size_t)written == (*output)->len)
            g_clear_pointer(output, g_byte_array_unref);
        else
            g_byte_array_remove_range(*output, 0, (guint)written);
    }
    return 1;
}

ssize_t stream_read(Stream *stream, void *buffer, size_t size)
{
    if (stream->error || size == 0)
        return stream->error ? -1 : 0;
    ssize_t moved = stream->top->calls->read(stream->top, buffer, size);
    stream->read_awaits = (short)(moved == 0 ? stream->blocked_on : EV_READ);
    watch(stream);
    return moved;
}

static ssize_t after_write(Stream *stream, ssize_t moved)
{
    stream->write_awaits = (short)(moved == 0 ? stream->blocked_on : EV_WRITE);
    watch(stream);
    return moved;
}

ssize_t stream_write(Stream *stream, const void *data, size_t size)
{
    if (stream->error || size == 0)
        return stream->error ? -1 : 0;
    return after_write(stream, stream->top->calls->write(stream->top, data, size));
}

static ssize_t write_gathered(Stream *stream, struct evbuffer *buffer)
{
    struct iovec pieces[GATHERED_PIECES];
    size_t count = (size_t)evbuffer_peek(buffer, -1, NULL, pieces, GATHERED_PIECES);
    struct msghdr message = {.msg_iov = pieces, .msg_iovlen = MIN(count, GATHERED_PIECES)};
    return after_write(
        stream,
        socket_result(&stream->bottom, sendmsg(stream->socket, &message, MSG_NOSIGNAL), EV_WRITE));
}

/* A layer makes a record of each write, so small pieces are joined for it. */
static ssize_t write_joined(Stream *stream, struct evbuffer *buffer)
{
    size_t size = evbuffer_get_contiguous_space(buffer);
    if (size < JOINED_BYTES)
        size = MIN(evbuffer_get_length(buffer), JOINED_BYTES);
    return stream_write(stream, evbuffer_pullup(buffer, (ssize_t)size), size);
}

ssize_t stream_write_buffer(Stream *stream, struct evbuffer *buffer)
{
    bool is_bare = stream->top == &stream->bottom && stream->error == NULL;
    ssize_t moved = is_bare ? write_gathered(stream, buffer) : write_joined(stream, buffer);
    if (moved > 0)
        evbuffer_drain(buffer, (size_t)moved);
    return moved;
}

const char *stream_error(const Stream *stream)
{
    return stream->error ? stream->error : "the connection is open";
}

bool stream_ended_quietly(const Stream *stream)
{
    return g_strcmp0(stream->error, CLOSED_BY_PEER) == 0 ||
           g_strcmp0(stream->error, g_strerror(ECONNRESET)) == 0;
}

const char *stream_peer(const Stream *stream)
{
    return stream->peer;
}

const char *stream_host(const Stream *stream)
{
    return stream->host;
}

int stream_socket(const Stream *stream)
{
    return stream->socket;
}

void stream_shutdown(Stream *stream)
{
    if (stream->closed)
        return;
    stream->closed = true;
    for (StreamLayer *layer = stream->top; layer; layer = layer->below)
        if (layer->calls->close)
            layer->calls->close(layer);
    shutdown(stream->socket, SHUT_WR);
}

void stream_free(Stream *stream)
{
    if (stream == NULL)
        return;
    event_free(stream->readable);
    event_free(stream->writable);
    event_free(stream->again);
    stream_shutdown(stream);
    for (StreamLayer *layer; (layer = stream->top)->below;) {
        stream->top = layer->below;
        g_clear_pointer(&layer->below->unread, g_byte_array_unref);
        layer->calls->clear(layer);
        g_free(layer);
    }
    close(stream->socket);
    g_free(stream->peer);
    g_free(stream->host);
    g_free(stream->error);
    g_free(stream);
}
