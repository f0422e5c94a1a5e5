#include "bridge/listener/acceptor.h"
#include "bridge/listener/accepting.h"
#include "bridge/listener/handshake.h"
#include "bridge/net/tls_layer.h"
#include "bridge/net/websocket.h"
#include "busmodel/security/login_settings.h"
#include <errno.h>

#include <openssl/ssl.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    BACKLOG = 4096,
    HANDSHAKES_MAX = 1024,
    HANDSHAKE_GRACE = 2 * G_USEC_PER_SEC, /* Before one may be dropped for a newcomer. */
};

/* One listening socket, counted so that it passes from one configuration to the next. */
typedef struct {
    Acceptor *acceptor;
    struct evconnlistener *socket;
    const ListenerSettings *listener;
    TlsServer *tls; /* Or NULL. */
} ListenSocket;

/* What a socket becomes if the whole configuration succeeds. */
typedef struct {
    ListenSocket *listening;
    const ListenerSettings *listener;
    TlsServer *tls;
} SocketPlan;

struct Acceptor {
    PendingLogins pending;
    GPtrArray *listeners;
    GHashTable *sockets; /* By socket address. */
};

static void listen_socket_clear(gpointer data)
{
    ListenSocket *listening = data;

    accept_cancel_pause(listening->socket);
    g_clear_pointer(&listening->socket, evconnlistener_free);
    tls_server_free(listening->tls);
}

static void listen_socket_unref(gpointer listening)
{
    g_rc_box_release_full(listening, listen_socket_clear);
}

static void plan_free(gpointer data)
{
    SocketPlan *plan = data;

    listen_socket_unref(plan->listening);
    tls_server_free(plan->tls);
    g_free(plan);
}

/* Drops a client that is slow to log in, or else leaves newcomers in the backlog for a moment. */
static void make_room(ListenSocket *listening)
{
    if (!handshake_drop_oldest(&listening->acceptor->pending, HANDSHAKE_GRACE))
        accept_pause(listening->socket);
}

static void on_accept(struct evconnlistener *source, evutil_socket_t socket, struct sockaddr *peer,
                      int size, void *context)
{
    ListenSocket *listening = context;
    Acceptor *acceptor = listening->acceptor;

    if (!accept_has_room(socket, listening->listener->url)) {
        close(socket);
        make_room(listening);
        return;
    }
    Stream *stream = stream_new(acceptor->pending.base, socket, peer);
    SSL *tls = listening->tls ? tls_server_session(listening->tls) : NULL;

    if (tls && listening->listener->dialect->tls_1_2_only)
        SSL_set_max_proto_version(tls, TLS1_2_VERSION);
    if (tls)
        stream_push_tls(stream, tls);
    if (listening->listener->address.websocket)
        stream_push_websocket_server(stream, &listening->listener->address,
                                     listening->listener->origins);
    handshake_start(&acceptor->pending, stream, acceptor->listeners, listening->listener);
    if (acceptor->pending.handshakes.length >= HANDSHAKES_MAX)
        make_room(listening);
}

static void on_accept_error(struct evconnlistener *source, void *context)
{
    ListenSocket *listening = context;

    g_warning("cannot accept clients on %s: %s", listening->listener->url, g_strerror(errno));
    make_room(listening);
}

static void raise_descriptor_limit(void)
{
    struct rlimit limit;

    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

Acceptor *acceptor_new(struct event_base *base, Broker *broker, const AcceptorCalls *calls)
{
    Acceptor *acceptor = g_new(Acceptor, 1);

    *acceptor = (Acceptor){
        .pending = {.base = base,
                    .broker = broker,
                    .logins = logins_new(base, broker),
                    .calls = *calls},
        .listeners = g_ptr_array_new(),
        .sockets = name_table_new(g_free, listen_socket_unref),
    };
    raise_descriptor_limit();
    return acceptor;
}

void acceptor_free(Acceptor *acceptor)
{
    if (acceptor == NULL)
        return;
    while (handshake_drop_oldest(&acceptor->pending, 0))
        continue;
    g_hash_table_unref(acceptor->sockets);
    g_ptr_array_unref(acceptor->listeners);
    logins_free(acceptor->pending.logins);
    g_free(acceptor);
}

Logins *acceptor_logins(const Acceptor *acceptor)
{
    return acceptor->pending.logins;
}

bool acceptor_check_listener(const ListenerSettings *listener, bool login_is_on, GError **error)
{
    if (listener->anonymous && !host_port_is_loopback(&listener->address))
        return bus_fail(error, BUS_ERROR_NOT_ALLOWED,
                        "a listener that is not on loopback needs login: remove 'anonymous'");
    return exposure_check(&listener->address, login_is_on,
                          "use amqps:// or wss:// with certificate_file and key_file", error);
}

/* A reference to the socket at `address`, opened if need be; or NULL with errno set. */
static ListenSocket *socket_at(Acceptor *acceptor, const char *key, const struct addrinfo *address)
{
    ListenSocket *listening = g_hash_table_lookup(acceptor->sockets, key);
    if (listening)
        return g_rc_box_acquire(listening);

    listening = g_rc_box_new0(ListenSocket);
    listening->acceptor = acceptor;
    listening->socket =
        evconnlistener_new_bind(acceptor->pending.base, on_accept, listening,
                                LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE,
                                BACKLOG, address->ai_addr, (int)address->ai_addrlen);
    if (listening->socket == NULL) {
        int cause = errno;
        listen_socket_unref(listening);
        errno = cause;
        return NULL;
    }
    evconnlistener_set_error_cb(listening->socket, on_accept_error);
    return listening;
}

/* A name may have addresses that this machine lacks, as localhost has without IPv6. */
static bool plan_sockets(Acceptor *acceptor, const ListenerSettings *listener,
                         const struct addrinfo *addresses, GHashTable *plans, GError **error)
{
    guint before = g_hash_table_size(plans);
    int cause = 0;

    for (const struct addrinfo *address = addresses; address; address = address->ai_next) {
        g_autofree char *key = socket_address_text(address->ai_addr);
        const SocketPlan *earlier = g_hash_table_lookup(plans, key);
        if (earlier && earlier->listener == listener)
            continue;
        if (earlier)
            return bus_fail(error, BUS_ERROR_IN_USE, "another listener has %s", key);

        ListenSocket *listening = socket_at(acceptor, key, address);
        if (listening == NULL) {
            cause = errno;
            if (cause == EADDRNOTAVAIL || cause == EAFNOSUPPORT)
                continue;
            return bus_fail(error, BUS_ERROR_SYSTEM, "%s", g_strerror(cause));
        }
        SocketPlan *plan = g_memdup2(&(SocketPlan){listening, listener, NULL}, sizeof *plan);
        g_hash_table_insert(plans, g_steal_pointer(&key), plan);
        if (listener->address.tls && !(plan->tls = tls_server_new(&listener->tls, error)))
            return false;
    }
    return g_hash_table_size(plans) > before ||
           bus_fail(error, BUS_ERROR_SYSTEM, "%s", g_strerror(cause));
}

static bool plan_listener(Acceptor *acceptor, const ListenerSettings *listener,
                          const HostTable *hosts, GHashTable *plans, GError **error)
{
    const struct addrinfo *addresses = host_table_find(hosts, &listener->address, error);

    return addresses && plan_sockets(acceptor, listener, addresses, plans, error);
}

bool acceptor_configure(Acceptor *acceptor, const Settings *settings, const HostTable *hosts,
                        GError **error)
{
    GPtrArray *listeners = settings->listeners;
    bool login_is_on = login_settings_would_enforce(acceptor->pending.broker, settings->login);
    g_autoptr(GHashTable) plans = name_table_new(g_free, plan_free);

    for (guint i = 0; i < listeners->len; i++) {
        const ListenerSettings *listener = listeners->pdata[i];
        if (!acceptor_check_listener(listener, login_is_on, error) ||
            !plan_listener(acceptor, listener, hosts, plans, error)) {
            g_prefix_error(error, "cannot listen on %s: ", listener->url);
            return false;
        }
    }

    if (!logins_configure(acceptor->pending.logins, settings->login, error))
        return false;

    GHashTableIter at;
    gpointer key;
    gpointer value;
    g_hash_table_remove_all(acceptor->sockets);
    for (g_hash_table_iter_init(&at, plans); g_hash_table_iter_next(&at, &key, &value);) {
        SocketPlan *plan = value;
        tls_server_free(plan->listening->tls);
        plan->listening->tls = g_steal_pointer(&plan->tls);
        plan->listening->listener = plan->listener;
        g_hash_table_insert(acceptor->sockets, g_strdup(key), g_rc_box_acquire(plan->listening));
    }
    g_ptr_array_ref(listeners);
    g_ptr_array_unref(acceptor->listeners);
    acceptor->listeners = listeners;
    return true;
}
