/* bridge/net/tls_layer.h: TLS as a layer of a stream. */
#pragma once
#include "bridge/net/stream.h"
#include "bridge/net/tls.h"

/* Takes `session`. */
void stream_push_tls(Stream *stream, SSL *session);

/* The common name in the peer's verified certificate, for the caller to free; or NULL. */
char *stream_certified_name(const Stream *stream);
