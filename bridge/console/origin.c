/* bridge/console/origin.c: keeps other sites' pages out, whether they send a browser here
 * directly (Origin) or by pointing their own name at this machine (Host). */
#include "bridge/console/request.h"
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <netdb.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

static bool is_local_address(struct bufferevent *stream, const char *host)
{
    struct sockaddr_storage local;
    socklen_t size = sizeof local;
    char text[NI_MAXHOST];
    return getsockname(bufferevent_getfd(stream), (struct sockaddr *)&local, &size) == 0 &&
           getnameinfo((struct sockaddr *)&local, size, text, sizeof text, NULL, 0,
                       NI_NUMERICHOST) == 0 &&
           strcmp(text, host) == 0;
}

static bool is_certified_name(const SSL *tls, const char *host)
{
    X509 *certificate = tls ? SSL_get_certificate(tls) : NULL;
    return certificate && (X509_check_host(certificate, host, 0, 0, NULL) == 1 ||
                           X509_check_ip_asc(certificate, host, 0) == 1);
}

/* Any port will do, as a tunnel may change it. */
static bool is_own_url(const HttpListener *http_listener, struct bufferevent *stream,
                       const char *url)
{
    g_autoptr(GUri) uri = g_uri_parse(url, G_URI_FLAGS_NONE, NULL);
    if (uri == NULL || !g_uri_get_host(uri) || g_uri_get_userinfo(uri) || *g_uri_get_path(uri))
        return false;
    HostPort named = {.host = (char *)g_uri_get_host(uri)};
    return host_port_is_loopback(&named) ||
           g_ascii_strcasecmp(named.host, http_listener->address.host) == 0 ||
           is_local_address(stream, named.host) ||
           is_certified_name(bufferevent_openssl_get_ssl(stream), named.host);
}

const char *request_check_origin(const Request *request)
{
    struct bufferevent *stream =
        evhttp_connection_get_bufferevent(evhttp_request_get_connection(request->http));
    /* A health check may send no Host. A browser always does. */
    const char *host = request_header(request, "Host"), *origin = request_header(request, "Origin");
    g_autofree char *url =
        g_strconcat(request->http_listener->address.tls ? "https://" : "http://", host, NULL);
    if (host && !is_own_url(request->http_listener, stream, url))
        return "the Host header is not localhost, this server's address or a name in its "
               "certificate";
    if (origin && g_ascii_strcasecmp(origin, url) != 0)
        return "the Origin header names another site";
    return NULL;
}
