/* bridge/net/socket.h: makes a stream of a socket. */
#pragma once
#include "bridge/net/stream.h"
#include <event2/event.h>
#include <sys/socket.h>

/* Takes the non-blocking `socket`. */
Stream *stream_new(struct event_base *base, int socket, const struct sockaddr *peer);
int stream_socket(const Stream *stream);

/* As HOST:PORT, for the caller to free. */
char *socket_address_text(const struct sockaddr *address);
