/* bridge/net/tls.h: TLS 1.2 and 1.3, set up one way for listeners, links and HTTP. */
#pragma once
#include "busmodel/base/host_port.h"
#include <openssl/types.h>

typedef struct TlsServer TlsServer;

/* Reads the files now. With a ca_file, clients may present a certificate of that authority. */
TlsServer *tls_server_new(const TlsSettings *settings, GError **error);
void tls_server_free(TlsServer *server); /* Its sessions may outlive it. */

/* A session for one accepted connection, for the caller to SSL_free. Files that have changed are
 * read again first; if they are bad, it warns and uses the last good ones. */
SSL *tls_server_session(TlsServer *server);

/* A session that accepts only a certificate for `host`, a name or an IP address. */
SSL *tls_client_session(const TlsSettings *settings, const char *host, GError **error);

/* Why the session's last call failed, in plain words, for the caller to free. */
char *tls_failure(const SSL *session);
