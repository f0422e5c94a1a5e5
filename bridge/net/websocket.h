/* bridge/net/websocket.h: WebSocket as a layer of a stream, which carries AMQP in binary messages.
 */
#pragma once
#include "bridge/net/stream.h"
#include "busmodel/base/host_port.h"

void stream_push_websocket_client(Stream *stream, const HostPort *address);
/* `address` is the listener's, and `origins` its array or NULL. */
void stream_push_websocket_server(Stream *stream, const HostPort *address, json_t *origins);
