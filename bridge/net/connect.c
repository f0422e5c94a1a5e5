#include "bridge/net/connect.h"
#include "bridge/base/secret.h"
#include "bridge/net/resolver.h"
#include "bridge/net/tls_layer.h"
#include "bridge/net/tunnel.h"
#include "bridge/net/websocket.h"
#include <errno.h>
#include <openssl/ssl.h>
#include <unistd.h>

struct Connecting {
    struct event_base *base;
    const ConnectCalls *calls;
    void *context;
    HostPort address, proxy; /* The proxy has no host if there is none. */
    Secret *proxy_credentials;
    SSL *tls, *proxy_tls; /* Until the stream has them. */
    int timeout_seconds;
    struct event *deadline;
    GError *refusal; /* Of a request that is bad in itself; reported by the deadline. */

    Worker *resolving;
    HostTable *hosts;
    const struct addrinfo *trying;
    int socket;
    struct event *writable;
};

static void abandon_socket(Connecting *connecting)
{
    g_clear_pointer(&connecting->writable, event_free);
    if (connecting->socket >= 0)
        close(connecting->socket);
    connecting->socket = -1;
}

void connect_free(Connecting *connecting)
{
    g_clear_pointer(&connecting->resolving, worker_cancel);
    g_clear_pointer(&connecting->hosts, host_table_unref);
    abandon_socket(connecting);
    event_free(connecting->deadline);
    SSL_free(connecting->tls);
    SSL_free(connecting->proxy_tls);
    secret_free(connecting->proxy_credentials);
    host_port_clear(&connecting->proxy);
    g_clear_error(&connecting->refusal);
    host_port_clear(&connecting->address);
    g_free(connecting);
}

static const HostPort *first_hop(const Connecting *connecting)
{
    return connecting->proxy.host ? &connecting->proxy : &connecting->address;
}

static void hand_over(Connecting *connecting)
{
    Stream *stream = stream_new(connecting->base, connecting->socket, connecting->trying->ai_addr);

    connecting->socket = -1;
    if (connecting->proxy_tls)
        stream_push_tls(stream, g_steal_pointer(&connecting->proxy_tls));
    if (connecting->proxy.host)
        stream_push_tunnel(stream, &connecting->address, connecting->proxy_credentials);
    if (connecting->tls)
        stream_push_tls(stream, g_steal_pointer(&connecting->tls));
    if (connecting->address.websocket)
        stream_push_websocket_client(stream, &connecting->address);
    connecting->calls->connected(connecting->context, stream);
}

static void try_addresses(Connecting *connecting, int last_failure);

static void on_writable(evutil_socket_t socket, short what, void *context)
{
    Connecting *connecting = context;
    int failure = ETIMEDOUT;

    if (what & EV_WRITE)
        getsockopt(socket, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    if (failure) {
        connecting->trying = connecting->trying->ai_next;
        try_addresses(connecting, failure);
    } else {
        hand_over(connecting);
    }
}

static void try_addresses(Connecting *connecting, int last_failure)
{
    for (; connecting->trying; connecting->trying = connecting->trying->ai_next) {
        const struct addrinfo *address = connecting->trying;
        abandon_socket(connecting);
        int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        connecting->socket = fd;
        if (fd >= 0 &&
            (connect(fd, address->ai_addr, address->ai_addrlen) == 0 || errno == EINPROGRESS)) {
            /* A silent address must leave time for the next. */
            struct timeval share = {.tv_sec = MAX(1, connecting->timeout_seconds / 3)};
            connecting->writable =
                event_new(connecting->base, fd, EV_WRITE, on_writable, connecting);
            event_add(connecting->writable, address->ai_next ? &share : NULL);
            return;
        }
        last_failure = errno;
    }
    g_autofree char *why = g_strconcat(connecting->proxy.host ? "cannot reach the proxy: " : "",
                                       g_strerror(last_failure), NULL);
    connecting->calls->failed(connecting->context, why);
}

static void on_resolved(void *context, HostTable *hosts)
{
    Connecting *connecting = context;
    g_autoptr(GError) error = NULL;

    connecting->resolving = NULL;
    connecting->hosts = host_table_ref(hosts);
    connecting->trying = host_table_find(hosts, first_hop(connecting), &error);
    if (connecting->trying)
        try_addresses(connecting, 0);
    else
        connecting->calls->failed(connecting->context, error->message);
}

static void on_deadline(evutil_socket_t unused, short what, void *context)
{
    Connecting *connecting = context;
    g_autofree char *why = connecting->refusal
                               ? g_strdup(connecting->refusal->message)
                               : g_strdup_printf("no answer from %s within %d s",
                                                 connecting->resolving    ? "DNS"
                                                 : connecting->proxy.host ? "the proxy or the peer"
                                                                          : "the peer",
                                                 connecting->timeout_seconds);

    connecting->calls->failed(connecting->context, why);
}

static bool prepare_proxy(Connecting *connecting, const ProxySettings *settings, GError **error)
{
    HostPort *proxy = &connecting->proxy;

    if (!host_port_parse_as(URL_HTTP, settings->url, proxy, error))
        return false;
    if (settings->password_file) {
        g_autoptr(Secret) password = secret_read(settings->password_file, error);
        if (password == NULL)
            return false;
        connecting->proxy_credentials = g_strconcat(settings->user, ":", password, NULL);
    }
    return !proxy->tls ||
           (connecting->proxy_tls = tls_client_session(
                &(TlsSettings){.ca_file = (char *)settings->ca_file}, proxy->host, error));
}

static bool begin(Connecting *connecting, const ConnectRequest *request, GError **error)
{
    const HostPort *address = request->address;

    connecting->address = host_port_copy(address);
    if (address->tls &&
        !(connecting->tls = tls_client_session(&request->tls, address->host, error)))
        return false;
    if (request->proxy.url && !prepare_proxy(connecting, &request->proxy, error))
        return false;
    HostTable *hosts = host_table_new();
    host_table_add(hosts, first_hop(connecting));
    connecting->resolving = host_table_resolve(connecting->base, hosts, on_resolved, connecting);
    return connecting->resolving || bus_fail(error, BUS_ERROR_SYSTEM, "%s", g_strerror(errno));
}

Connecting *connect_start(struct event_base *base, const ConnectRequest *request, GError *refusal,
                          const ConnectCalls *calls, void *context)
{
    Connecting *connecting = g_new(Connecting, 1);

    *connecting = (Connecting){
        .base = base,
        .calls = calls,
        .context = context,
        .timeout_seconds = request->timeout_seconds,
        .deadline = evtimer_new(base, on_deadline, connecting),
        .refusal = refusal,
        .socket = -1,
    };
    bool begun = refusal == NULL && begin(connecting, request, &connecting->refusal);
    evtimer_add(connecting->deadline,
                &(struct timeval){.tv_sec = begun ? request->timeout_seconds : 0});
    return connecting;
}
