/* bridge/net/sasl_client.h: connects to an AMQP peer and logs in with SASL, without blocking. */
#pragma once
#include "bridge/net/connect.h"

typedef struct SaslClient SaslClient;

typedef struct {
    const char *url;
    const char *user; /* NULL logs in by certificate if there is one, else anonymously. */
    const char *password_file;
    TlsSettings tls;
    ProxySettings proxy;
    int timeout_seconds;
} SaslClientRequest;

/* `stream` is ready for the AMQP header, and is the callee's; or it is NULL and `failure` says
 * why in plain words. Called once, never from within sasl_client_start; the SaslClient is then
 * gone. */
typedef void SaslClientDone(void *context, Stream *stream, const char *failure);

SaslClient *sasl_client_start(struct event_base *base, const SaslClientRequest *request,
                              SaslClientDone *done, void *context);
void sasl_client_cancel(SaslClient *client);
