/* bridge/console/console.c: the HTTP listener and its connections. */
#include "bridge/console/console.h"
#include "bridge/console/http_clients.h"
#include "bridge/console/request.h"
#include "bridge/listener/accepting.h"
#include "busmodel/security/login_settings.h"
#include <errno.h>

enum {
    HEADERS_MAX = 32 << 10,
    BODY_MAX = 256 << 10,
    IDLE_SECONDS = 30,
};

struct Console {
    HttpListener http_listener;
    struct evhttp *http;           /* NULL when off. */
    struct evconnlistener *socket; /* It belongs to `http`. */
    HttpClients clients;
};

static void on_accept_failed(struct evconnlistener *socket, void *http)
{
    g_warning("cannot accept HTTP clients: %s", g_strerror(errno));
    accept_pause(socket);
}

static void stop_listening(Console *console)
{
    requests_abandon(&console->http_listener, false);
    accept_cancel_pause(g_steal_pointer(&console->socket));
    g_clear_pointer(&console->http, evhttp_free);
    http_clients_clear(&console->clients);
}

/* A failure leaves it listening where it was. */
static bool listen_on(Console *console, const struct addrinfo *address, GError **error)
{
    struct event_base *base = console->http_listener.runtime->base;
    struct evconnlistener *socket = evconnlistener_new_bind(
        base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_REUSEABLE, -1,
        address->ai_addr, (int)address->ai_addrlen);
    if (socket == NULL)
        return bus_fail(error, BUS_ERROR_SYSTEM, "%s", g_strerror(errno));
    stop_listening(console);
    evconnlistener_set_error_cb(socket, on_accept_failed);
    struct evhttp *http = evhttp_new(base);
    evhttp_bind_listener(http, socket);
    evhttp_set_allowed_methods(http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD | EVHTTP_REQ_POST |
                                         EVHTTP_REQ_PUT | EVHTTP_REQ_DELETE | EVHTTP_REQ_OPTIONS);
    evhttp_set_max_headers_size(http, HEADERS_MAX);
    evhttp_set_max_body_size(http, BODY_MAX);
    evhttp_set_timeout(http, IDLE_SECONDS);
    http_clients_attach(&console->clients, http);
    evhttp_set_gencb(http, request_arrive, &console->http_listener);
    console->http = http;
    console->socket = socket;
    return true;
}

static bool serve_at(Console *console, const Settings *settings, const HostTable *hosts,
                     GError **error)
{
    const HostPort *address = &settings->http;
    HostPort *current = &console->http_listener.address;
    TlsServer *tls = NULL;
    /* A standby cannot see the users yet. Should there be none, it will refuse every login. */
    const Broker *broker = console->http_listener.runtime->broker;
    const struct addrinfo *found = NULL;
    if (!exposure_check(address,
                        broker == NULL || login_settings_would_enforce(broker, settings->login),
                        "add http_tls", error) ||
        !(found = host_table_find(hosts, address, error)) ||
        (address->tls && !(tls = tls_server_new(&settings->http_tls, error))))
        return false;

    bool moves = g_strcmp0(address->host, current->host) != 0 || address->port != current->port;
    if (moves && !listen_on(console, found, error)) {
        tls_server_free(tls);
        return false;
    }
    tls_server_free(console->clients.tls);
    console->clients.tls = tls;
    host_port_clear(current);
    *current = host_port_copy(address);
    return true;
}

static void turn_off(Console *console)
{
    stop_listening(console);
    g_clear_pointer(&console->clients.tls, tls_server_free);
    host_port_clear(&console->http_listener.address);
}

bool console_configure(Console *console, const Settings *settings, const HostTable *hosts,
                       GError **error)
{
    if (settings->http.host == NULL) {
        turn_off(console);
        return true;
    }
    if (serve_at(console, settings, hosts, error))
        return true;
    g_autofree char *address = host_port_format(&settings->http);
    g_prefix_error(error, "cannot serve http on %s: ", address);
    return false;
}

Console *console_new(Runtime *runtime, Admin *admin)
{
    Console *console = g_new0(Console, 1);
    console->http_listener.runtime = runtime;
    console->http_listener.admin = admin;
    return console;
}

void console_interrupt(Console *console)
{
    if (console)
        requests_abandon(&console->http_listener, true);
}

void console_free(Console *console)
{
    if (console == NULL)
        return;
    console_interrupt(console);
    turn_off(console);
    g_free(console);
}
