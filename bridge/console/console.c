/* bridge/console/console.c: the HTTP listener and its connections. */
#include "bridge/console/console.h"
#include "bridge/console/request.h"
#include "bridge/net/tls.h"
#include "busmodel/security/access.h"
#include <errno.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>

enum {
    CLIENTS_MAX = 256, /* One more drops the oldest. */
    HEADERS_MAX = 32 << 10,
    BODY_MAX = 256 << 10,
    IDLE_SECONDS = 30,
};

struct Console {
    HttpListener http_listener;
    struct evhttp *http; /* NULL when off. */
    TlsServer *tls;      /* Or NULL. */
    GQueue clients;
};

/* libevent 2.1 neither bounds nor announces a server's connections. It does ask for each one's
 * stream, and then makes the connection that stream's callback argument. */
typedef struct {
    Console *console;
    struct bufferevent *stream;
    struct event *adoption; /* Until then, we hold a reference to the stream. */
    GList node;
} Client;

static void client_free(Client *client)
{
    if (client->adoption) {
        event_free(client->adoption);
        bufferevent_decref(client->stream);
    }
    g_queue_unlink(&client->console->clients, &client->node);
    g_free(client);
}

static void on_client_closed(struct evhttp_connection *connection, void *client)
{
    client_free(client);
}

static void adopt_client(evutil_socket_t unused, short what, void *context)
{
    Client *client = context;
    GQueue *clients = &client->console->clients;
    void *connection;
    bufferevent_getcb(client->stream, NULL, NULL, NULL, &connection);
    if (connection == NULL) {
        client_free(client);
        return;
    }
    evhttp_connection_set_closecb(connection, on_client_closed, client);
    g_clear_pointer(&client->adoption, event_free);
    bufferevent_decref(client->stream);

    Client *oldest = g_queue_peek_head(clients);
    if (clients->length > CLIENTS_MAX && oldest->adoption == NULL)
        bufferevent_trigger_event(oldest->stream, BEV_EVENT_READING | BEV_EVENT_TIMEOUT, 0);
}

static struct bufferevent *new_stream(struct event_base *base, void *context)
{
    Console *console = context;
    Client *client = g_new(Client, 1);
    *client = (Client){
        .console = console,
        .stream = console->tls ? bufferevent_openssl_socket_new(
                                     base, -1, tls_server_session(console->tls),
                                     BUFFEREVENT_SSL_ACCEPTING, BEV_OPT_CLOSE_ON_FREE)
                               : bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE),
        .adoption = event_new(base, -1, 0, adopt_client, client),
        .node.data = client,
    };
    bufferevent_incref(client->stream);
    event_active(client->adoption, 0, 0);
    g_queue_push_tail_link(&console->clients, &client->node);
    return client->stream;
}

static struct evhttp *listen_on(Console *console, const HostPort *address, GError **error)
{
    struct evhttp *http = evhttp_new(console->http_listener.runtime->base);
    errno = 0;
    if (evhttp_bind_socket(http, address->host, address->port) != 0) {
        bus_fail(error, BUS_ERROR_SYSTEM, "%s", errno ? g_strerror(errno) : "no such host");
        evhttp_free(http);
        return NULL;
    }
    evhttp_set_allowed_methods(http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD | EVHTTP_REQ_POST |
                                         EVHTTP_REQ_PUT | EVHTTP_REQ_DELETE | EVHTTP_REQ_OPTIONS);
    evhttp_set_max_headers_size(http, HEADERS_MAX);
    evhttp_set_max_body_size(http, BODY_MAX);
    evhttp_set_timeout(http, IDLE_SECONDS);
    evhttp_set_bevcb(http, new_stream, console);
    evhttp_set_gencb(http, request_arrive, &console->http_listener);
    return http;
}

static void stop_listening(Console *console)
{
    requests_abandon(&console->http_listener, false);
    g_clear_pointer(&console->http, evhttp_free);
    while (console->clients.length)
        client_free(g_queue_peek_head(&console->clients));
}

/* A standby cannot see the users yet. Should there be none, it will refuse every login. */
static bool check_exposure(const Runtime *runtime, const HostPort *address, GError **error)
{
    if (host_port_is_loopback(address))
        return true;
    if (!address->tls)
        return bus_fail(error, BUS_ERROR_NOT_ALLOWED,
                        "off loopback it needs login, and login needs TLS: add http_tls, or listen "
                        "on 127.0.0.1");
    if (runtime->broker && !access_enforced(runtime->broker))
        return bus_fail(error, BUS_ERROR_NOT_ALLOWED,
                        "off loopback it needs login, and no user exists: run 'busbridge user add "
                        "NAME', or listen on 127.0.0.1");
    return true;
}

static bool serve_at(Console *console, const Settings *settings, GError **error)
{
    const HostPort *address = &settings->http;
    HostPort *current = &console->http_listener.address;
    TlsServer *tls = NULL;
    if (!check_exposure(console->http_listener.runtime, address, error) ||
        (address->tls && !(tls = tls_server_new(&settings->http_tls, error))))
        return false;

    if (g_strcmp0(address->host, current->host) != 0 || address->port != current->port) {
        struct evhttp *http = listen_on(console, address, error);
        if (http == NULL) {
            tls_server_free(tls);
            return false;
        }
        stop_listening(console);
        console->http = http;
    }
    tls_server_free(console->tls);
    console->tls = tls;
    host_port_clear(current);
    *current = (HostPort){g_strdup(address->host), address->port, address->tls};
    return true;
}

static void turn_off(Console *console)
{
    stop_listening(console);
    g_clear_pointer(&console->tls, tls_server_free);
    host_port_clear(&console->http_listener.address);
}

bool console_configure(Console *console, const Settings *settings, GError **error)
{
    if (settings->http.host == NULL) {
        turn_off(console);
        return true;
    }
    if (serve_at(console, settings, error))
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
