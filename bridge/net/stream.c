#include "bridge/net/stream_setup.h"
#include "bridge/net/tls.h"
#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <unistd.h>

static const char CLOSED_BY_PEER[] = "the peer closed the connection";

struct Stream {
    int socket;
    SSL *tls;
    char *peer, *host;
    char *error; /* Set once it has ended. */
    StreamReady *ready;
    void *context;

    bool want_read, want_write;
    short read_awaits, write_awaits; /* EV_READ or EV_WRITE: TLS may need one to do the other. */
    short watched;
    struct event *readable, *writable;
    struct event *again; /* Stands in for the socket when the news is not on it. */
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

static bool has_news_to_read(const Stream *stream)
{
    return stream->want_read && (stream->error || (stream->tls && SSL_pending(stream->tls) > 0));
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
    /* A timer waits for the next turn, where event_active would let one sender keep this one. */
    if (has_news_to_read(stream))
        evtimer_add(stream->again, &(struct timeval){0});
}

static void on_event(evutil_socket_t socket, short what, void *context)
{
    Stream *stream = context;
    bool readable = (stream->want_read && (what & stream->read_awaits)) || has_news_to_read(stream);
    bool writable = stream->want_write && (what & stream->write_awaits);

    watch(stream);
    if (readable || writable)
        stream->ready(stream->context, readable, writable);
}

Stream *stream_new(struct event_base *base, int socket, const struct sockaddr *peer, SSL *tls)
{
    Stream *stream = g_new(Stream, 1);

    *stream = (Stream){
        .socket = socket,
        .tls = tls,
        .peer = address_part(peer, true),
        .host = address_part(peer, false),
        .read_awaits = EV_READ,
        .write_awaits = EV_WRITE,
        .readable = event_new(base, socket, EV_READ | EV_PERSIST, on_event, stream),
        .writable = event_new(base, socket, EV_WRITE | EV_PERSIST, on_event, stream),
        .again = evtimer_new(base, on_event, stream),
    };
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (tls)
        SSL_set_fd(tls, socket);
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

static ssize_t plain_result(Stream *stream, ssize_t moved)
{
    if (moved > 0)
        return moved;
    if (moved < 0 && (errno == EAGAIN || errno == EINTR))
        return 0;
    stream->error = g_strdup(moved == 0 ? CLOSED_BY_PEER : g_strerror(errno));
    watch(stream);
    return -1;
}

/* After a TLS call that moved nothing: notes what it waits for, or why the stream has ended. */
static void tls_stalled(Stream *stream, short *awaits)
{
    int cause = errno;

    switch (SSL_get_error(stream->tls, 0)) {
    case SSL_ERROR_WANT_READ:
        *awaits = EV_READ;
        return;
    case SSL_ERROR_WANT_WRITE:
        *awaits = EV_WRITE;
        return;
    case SSL_ERROR_SSL:
        stream->error = tls_failure(stream->tls);
        return;
    case SSL_ERROR_SYSCALL:
        stream->error = g_strdup(cause ? g_strerror(cause) : CLOSED_BY_PEER);
        return;
    default:
        stream->error = g_strdup(CLOSED_BY_PEER);
    }
}

/* OpenSSL moves one record a call. Exactly one of `into` and `from` is set. */
static ssize_t tls_move(Stream *stream, uint8_t *into, const uint8_t *from, size_t size)
{
    short *awaits = into ? &stream->read_awaits : &stream->write_awaits;
    size_t total = 0;

    *awaits = into ? EV_READ : EV_WRITE;
    ERR_clear_error();
    for (size_t moved = 0; total < size; total += moved) {
        errno = 0;
        if (!(into ? SSL_read_ex(stream->tls, into + total, size - total, &moved)
                   : SSL_write_ex(stream->tls, from + total, size - total, &moved))) {
            tls_stalled(stream, awaits);
            break;
        }
    }
    watch(stream);
    return total == 0 && stream->error ? -1 : (ssize_t)total;
}

ssize_t stream_read(Stream *stream, void *buffer, size_t size)
{
    if (stream->error)
        return -1;
    if (stream->tls)
        return tls_move(stream, buffer, NULL, size);
    return size ? plain_result(stream, recv(stream->socket, buffer, size, 0)) : 0;
}

ssize_t stream_write(Stream *stream, const void *data, size_t size)
{
    if (stream->error)
        return -1;
    if (size == 0)
        return 0;
    if (stream->tls)
        return tls_move(stream, NULL, data, size);
    return plain_result(stream, send(stream->socket, data, size, MSG_NOSIGNAL));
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

bool stream_is_tls(const Stream *stream)
{
    return stream->tls != NULL;
}

char *stream_certified_name(const Stream *stream)
{
    return stream->tls ? tls_peer_name(stream->tls) : NULL;
}

void stream_shutdown(Stream *stream)
{
    if (stream->tls && !stream->error && SSL_is_init_finished(stream->tls) &&
        !(SSL_get_shutdown(stream->tls) & SSL_SENT_SHUTDOWN)) {
        SSL_shutdown(stream->tls);
        ERR_clear_error();
    }
    shutdown(stream->socket, SHUT_WR);
}

void stream_free(Stream *stream)
{
    if (stream == NULL)
        return;
    event_free(stream->readable);
    event_free(stream->writable);
    event_free(stream->again);
    if (stream->tls) {
        stream_shutdown(stream);
        SSL_free(stream->tls);
    }
    close(stream->socket);
    g_free(stream->peer);
    g_free(stream->host);
    g_free(stream->error);
    g_free(stream);
}
