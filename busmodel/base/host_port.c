#include "busmodel/base/host_port.h"
#include <arpa/inet.h>

enum { LOOPBACK_NETWORK = 127 };

static const struct {
    const char *name;
    UrlKind kind;
    int port;
    bool tls, websocket;
} SCHEMES[] = {
    {"amqp", URL_AMQP, 5672, false, false}, {"amqps", URL_AMQP, 5671, true, false},
    {"ws", URL_AMQP, 80, false, true},      {"wss", URL_AMQP, 443, true, true},
    {"ldap", URL_LDAP, 389, false, false},  {"ldaps", URL_LDAP, 636, true, false},
    {"http", URL_HTTP, 80, false, false},   {"https", URL_HTTP, 443, true, false},
};

static const char *const EXPECTED[] = {
    [URL_AMQP] = ("amqp://HOST:PORT or amqps://HOST:PORT, with a port from 1 to 65535 and nothing "
                  "after it; or ws:// or wss://, perhaps with a path"),
    [URL_LDAP] = "ldaps://HOST:PORT or ldap://HOST:PORT, with nothing after it",
    [URL_HTTP] = "an https:// or http:// URL",
};

static bool is_made_of(const char *text, const char *punctuation)
{
    while (g_ascii_isalnum(*text) || (*text && strchr(punctuation, *text)))
        text++;
    return *text == '\0';
}

/* Whether `url` has a host and perhaps a port, and after them only what is allowed. An absent port
 * is -1. */
static bool split(const char *url, bool may_have_path, bool may_have_query, HostPort *out)
{
    g_autoptr(GUri) uri =
        g_uri_parse(url, G_URI_FLAGS_ENCODED_PATH | G_URI_FLAGS_ENCODED_QUERY, NULL);
    const char *host = uri ? g_uri_get_host(uri) : NULL;
    if (host == NULL || *host == '\0' || !is_made_of(host, ".-_:%") || g_uri_get_port(uri) == 0 ||
        g_uri_get_userinfo(uri) || g_uri_get_fragment(uri))
        return false;
    const char *query = g_uri_get_query(uri);
    g_autofree char *path = g_strconcat(*g_uri_get_path(uri) ? g_uri_get_path(uri) : "/",
                                        query ? "?" : NULL, query, NULL);
    bool has_path = strlen(path) > 1;
    if ((has_path && !may_have_path) || (query && !may_have_query) ||
        !is_made_of(path, "/?%-._~!$&'()*+,;=:"))
        return false;
    *out = (HostPort){.host = g_strdup(host),
                      .port = g_uri_get_port(uri),
                      .path = has_path ? g_steal_pointer(&path) : NULL};
    return true;
}

bool host_port_parse_as(UrlKind kind, const char *url, HostPort *out, GError **error)
{
    *out = (HostPort){0};
    if (strchr(url, '@'))
        return bus_fail(error, BUS_ERROR_INVALID, "a URL may not hold a user or password%s",
                        kind == URL_AMQP ? "; use user and password_file" : "");
    for (size_t i = 0; i < G_N_ELEMENTS(SCHEMES); i++) {
        if (SCHEMES[i].kind != kind || g_strcmp0(g_uri_peek_scheme(url), SCHEMES[i].name) != 0 ||
            !split(url, kind == URL_HTTP || SCHEMES[i].websocket, kind == URL_HTTP, out))
            continue;
        out->tls = SCHEMES[i].tls;
        out->websocket = SCHEMES[i].websocket;
        if (out->port < 0)
            out->port = SCHEMES[i].port;
        return true;
    }
    return bus_fail(error, BUS_ERROR_INVALID, "expected %s", EXPECTED[kind]);
}

bool host_port_parse_url(const char *url, HostPort *out, GError **error)
{
    return host_port_parse_as(URL_AMQP, url, out, error);
}

bool host_port_parse(const char *text, HostPort *out, GError **error)
{
    *out = (HostPort){0};
    g_autofree char *url = g_strconcat("tcp://", text, NULL);
    if (split(url, false, false, out) && out->port > 0)
        return true;
    host_port_clear(out);
    return bus_fail(error, BUS_ERROR_INVALID, "expected HOST:PORT, such as 127.0.0.1:8672");
}

char *host_port_format(const HostPort *address)
{
    return g_strdup_printf(strchr(address->host, ':') ? "[%s]:%d" : "%s:%d", address->host,
                           address->port);
}

bool host_port_is_loopback(const HostPort *address)
{
    struct in_addr four;
    struct in6_addr six;
    if (inet_pton(AF_INET, address->host, &four) == 1)
        return ntohl(four.s_addr) >> 24 == LOOPBACK_NETWORK;
    if (inet_pton(AF_INET6, address->host, &six) == 1)
        return IN6_IS_ADDR_LOOPBACK(&six);
    return g_ascii_strcasecmp(address->host, "localhost") == 0;
}

bool host_port_is_private(const HostPort *address)
{
    return address->tls || host_port_is_loopback(address);
}

HostPort host_port_copy(const HostPort *address)
{
    HostPort copy = *address;
    copy.host = g_strdup(address->host);
    copy.path = g_strdup(address->path);
    return copy;
}

void host_port_clear(HostPort *address)
{
    g_free(address->host);
    g_free(address->path);
    *address = (HostPort){0};
}

bool url_holds_password(const char *url)
{
    const char *slashes = strstr(url, "://"), *authority = slashes ? slashes + strlen("://") : url;
    const char *end = strrchr(authority, '@');
    g_autofree char *decoded = g_uri_unescape_string(url, NULL);
    return (end && memchr(authority, ':', (size_t)(end - authority))) ||
           strcasestr(decoded ? decoded : url, "password=");
}
