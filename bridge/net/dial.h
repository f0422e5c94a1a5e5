/* bridge/net/dial.h: connects to an AMQP peer and logs in with SASL, without blocking. */
#pragma once
#include "bridge/net/connect.h"

typedef struct Dial Dial;

typedef struct {
    const char *url;
    const char *user; /* NULL logs in by certificate if there is one, else anonymously. */
    const char *password_file;
    TlsSettings tls;
    ProxySettings proxy;
    int timeout_seconds;
} DialRequest;

/* `stream` is ready for the AMQP header, and is the callee's; or it is NULL and `failure` says
 * why in plain words. Called once, never from within dial_start; the Dial is then gone. */
typedef void DialDone(void *context, Stream *stream, const char *failure);

Dial *dial_start(struct event_base *base, const DialRequest *request, DialDone *done,
                 void *context);
void dial_cancel(Dial *dial);
