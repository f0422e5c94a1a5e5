/* bridge/net/stream_setup.h: making streams, for the acceptor and for dialling. */
#pragma once
#include "bridge/net/stream.h"
#include <event2/event.h>
#include <openssl/types.h>
#include <sys/socket.h>

/* Takes the non-blocking `socket`, which may still be connecting, and `tls`, which may be NULL.
 * The TLS handshake runs inside the first reads and writes. */
Stream *stream_new(struct event_base *base, int socket, const struct sockaddr *peer, SSL *tls);

/* The other end's IP address alone. */
const char *stream_host(const Stream *stream);
/* The name in the other end's verified certificate, for the caller to free; or NULL. */
char *stream_certified_name(const Stream *stream);

/* Whether it ended with the peer simply going away. */
bool stream_ended_quietly(const Stream *stream);

/* As HOST:PORT, for the caller to free. */
char *socket_address_text(const struct sockaddr *address);
