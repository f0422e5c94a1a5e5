/* bridge/net/tunnel.h: a layer that asks an HTTP proxy to CONNECT, and then only passes bytes. */
#pragma once
#include "bridge/net/stream.h"
#include "busmodel/base/host_port.h"

/* `credentials` is USER:PASSWORD, or NULL. Another layer may go on top. */
void stream_push_tunnel(Stream *stream, const HostPort *target, const char *credentials);
