/* bridge/net/stream.h: a connected, non-blocking socket, under any layers such as TLS. */
#pragma once
#include "busmodel/base/base.h"
#include <event2/buffer.h>
#include <event2/event.h>
#include <sys/socket.h>

typedef struct Stream Stream;

/* Takes the non-blocking `socket`. */
Stream *stream_new(struct event_base *base, int socket, const struct sockaddr *peer);
int stream_socket(const Stream *stream);

/* As HOST:PORT, for the caller to free. */
char *socket_address_text(const struct sockaddr *address);

/* Level-triggered, counting what the layers have buffered. The callback may free the stream. */
typedef void StreamReady(void *context, bool readable, bool writable);
void stream_set_callback(Stream *stream, StreamReady *ready, void *context);
/* Cheap when nothing changes. */
void stream_want(Stream *stream, bool read, bool write);

/* These return the bytes moved, 0 if it would block, or -1 once the stream has ended. After a
 * short write, the rest must be offered again, perhaps from another address and with more behind
 * it. */
ssize_t stream_read(Stream *stream, void *buffer, size_t size);
ssize_t stream_write(Stream *stream, const void *data, size_t size);
/* Writes from the front of `buffer`, which is not empty, and drains what was written. */
ssize_t stream_write_buffer(Stream *stream, struct evbuffer *buffer);

/* Why it ended, in plain words. */
const char *stream_error(const Stream *stream);
/* Whether it ended with the peer simply going away. */
bool stream_ended_quietly(const Stream *stream);

/* The other end, as HOST:PORT, and its IP address alone. */
const char *stream_peer(const Stream *stream);
const char *stream_host(const Stream *stream);
bool stream_is_tls(const Stream *stream);

/* Ends our direction only. Reading on until the peer closes keeps a reset from destroying the last
 * bytes written. */
void stream_shutdown(Stream *stream);

void stream_free(Stream *stream);
