/* busmodel/base/host_port.h: a network address and its TLS files, as they are configured. */
#pragma once
#include "busmodel/base/base.h"

typedef struct {
    char *host; /* An IPv6 address has no brackets. */
    int port;
    bool tls, websocket;
    char *path; /* Escaped, with any query; NULL if the URL has none. */
} HostPort;

typedef enum { URL_AMQP, URL_LDAP, URL_HTTP } UrlKind;

typedef struct {
    char *certificate_file, *key_file;
    char *ca_file; /* The only authority for the other side's certificate; or NULL. */
} TlsSettings;

/* amqp://HOST[:PORT], amqps://…, or ws:// or wss:// with any path. Credentials in it are refused,
 * and never quoted. */
bool host_port_parse_url(const char *url, HostPort *out, GError **error);
/* The same for any kind of URL. */
bool host_port_parse_as(UrlKind kind, const char *url, HostPort *out, GError **error);
/* HOST:PORT. */
bool host_port_parse(const char *text, HostPort *out, GError **error);
char *host_port_format(const HostPort *address);
bool host_port_is_loopback(const HostPort *address);
HostPort host_port_copy(const HostPort *address);
/* Whether what is sent there crosses only TLS or loopback. */
bool host_port_is_private(const HostPort *address);
void host_port_clear(HostPort *address);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(HostPort, host_port_clear)

/* Whether a database URL has one, after the user or as a parameter, even if badly escaped. */
bool url_holds_password(const char *url);
