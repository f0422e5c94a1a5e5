/* bridge/net/connect.h: opens a stream to a server without blocking. */
#pragma once
#include "bridge/net/stream.h"
#include "busmodel/base/host_port.h"
#include <event2/event.h>

typedef struct Connecting Connecting;

/* An HTTP CONNECT proxy. */
typedef struct {
    const char *url; /* NULL for none. */
    const char *user, *password_file, *ca_file;
} ProxySettings;

typedef struct {
    const HostPort *address;
    ProxySettings proxy;
    TlsSettings tls;
    int timeout_seconds; /* For the whole exchange, from the start until connect_free. */
} ConnectRequest;

/* Neither is called from within connect_start. */
typedef struct {
    /* Gives the stream to the callee. The handshakes of its layers have yet to run. */
    void (*connected)(void *context, Stream *stream);
    /* Also comes after `connected`, when the time is up. The callee must call connect_free. */
    void (*failed)(void *context, const char *why);
} ConnectCalls;

/* Copies what it needs of the request. Takes `refusal`, if any, and fails with that instead. */
Connecting *connect_start(struct event_base *base, const ConnectRequest *request, GError *refusal,
                          const ConnectCalls *calls, void *context);
void connect_free(Connecting *connecting);
