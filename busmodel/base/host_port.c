#include "busmodel/base/host_port.h"
#include <arpa/inet.h>

enum { AMQP_PORT = 5672, AMQPS_PORT = 5671, LOOPBACK_NETWORK = 127 };

/* Whether `url` has a host, perhaps a port, and nothing after them. An absent port is -1. */
static bool split(const char *url, HostPort *out)
{
    g_autoptr(GUri) uri = g_uri_parse(url, G_URI_FLAGS_NONE, NULL);
    const char *host = uri ? g_uri_get_host(uri) : NULL;
    if (host == NULL || *host == '\0' || g_uri_get_port(uri) == 0 || g_uri_get_userinfo(uri) ||
        g_uri_get_query(uri) || g_uri_get_fragment(uri) || strlen(g_uri_get_path(uri)) > 1)
        return false;
    for (const char *at = host; *at; at++)
        if (!g_ascii_isalnum(*at) && strchr(".-_:%", *at) == NULL)
            return false;
    *out = (HostPort){.host = g_strdup(host), .port = g_uri_get_port(uri)};
    return true;
}

bool host_port_parse_url(const char *url, HostPort *out, GError **error)
{
    *out = (HostPort){0};
    if (strchr(url, '@'))
        return bus_fail(error, BUS_ERROR_INVALID,
                        "a URL may not hold a user or password; use user and password_file");
    const char *scheme = g_uri_peek_scheme(url);
    bool tls = g_strcmp0(scheme, "amqps") == 0;
    if ((!tls && g_strcmp0(scheme, "amqp") != 0) || !split(url, out))
        return bus_fail(error, BUS_ERROR_INVALID,
                        "expected amqp://HOST:PORT or amqps://HOST:PORT, with a port from 1 to "
                        "65535 and nothing after it");
    out->tls = tls;
    if (out->port < 0)
        out->port = tls ? AMQPS_PORT : AMQP_PORT;
    return true;
}

bool host_port_parse(const char *text, HostPort *out, GError **error)
{
    *out = (HostPort){0};
    g_autofree char *url = g_strconcat("tcp://", text, NULL);
    if (split(url, out) && out->port > 0)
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

HostPort host_port_copy(const HostPort *address)
{
    HostPort copy = *address;
    copy.host = g_strdup(address->host);
    return copy;
}

void host_port_clear(HostPort *address)
{
    g_free(address->host);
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
