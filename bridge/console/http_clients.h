/* bridge/console/http_clients.h: bounds the connections of an evhttp server, and gives them TLS. */
#pragma once
#include "bridge/net/tls.h"
#include <event2/http.h>

typedef struct {
    TlsServer *tls; /* For new connections; or NULL. The caller's. */
    GQueue open;    /* Oldest first. */
} HttpClients;

void http_clients_attach(HttpClients *clients, struct evhttp *http);
/* Call it after evhttp_free. */
void http_clients_clear(HttpClients *clients);
