/* libevent 2.1 neither bounds nor announces a server's connections. It does ask for each one's
 * bufferevent, and then makes the connection that bufferevent's callback argument. That is not in
 * its interface, so only this file relies on it, and only for the version known to do so. */
#include "bridge/console/http_clients.h"
#include "bridge/listener/accepting.h"
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <event2/event.h>

#if LIBEVENT_VERSION_NUMBER >> 16 != 0x0201
#error "check adopt_client against this version of libevent"
#endif

enum { CLIENTS_MAX = 256 }; /* One more drops the oldest. */

typedef struct {
    HttpClients *clients;
    struct bufferevent *stream;
    struct event *adoption; /* Until then, we hold a reference to the stream. */
    GList node;
} HttpClient;

static void client_free(HttpClient *client)
{
    if (client->adoption) {
        event_free(client->adoption);
        bufferevent_decref(client->stream);
    }
    g_queue_unlink(&client->clients->open, &client->node);
    g_free(client);
}

static void on_client_closed(struct evhttp_connection *connection, void *client)
{
    client_free(client);
}

/* evhttp then closes its connection, which frees it. */
static void drop(HttpClient *client)
{
    bufferevent_trigger_event(client->stream, BEV_EVENT_READING | BEV_EVENT_TIMEOUT, 0);
}

static void adopt_client(evutil_socket_t unused, short what, void *context)
{
    HttpClient *client = context;
    GQueue *clients = &client->clients->open;
    void *connection;
    bufferevent_getcb(client->stream, NULL, NULL, NULL, &connection);
    if (connection == NULL) {
        client_free(client);
        return;
    }
    evhttp_connection_set_closecb(connection, on_client_closed, client);
    g_clear_pointer(&client->adoption, event_free);
    bufferevent_decref(client->stream);

    HttpClient *oldest = g_queue_peek_head(clients);
    if (!accept_has_room(bufferevent_getfd(client->stream), "http"))
        drop(client);
    else if (clients->length > CLIENTS_MAX && oldest->adoption == NULL)
        drop(oldest);
}

static struct bufferevent *new_stream(struct event_base *base, void *context)
{
    HttpClients *clients = context;
    HttpClient *client = g_new(HttpClient, 1);
    *client = (HttpClient){
        .clients = clients,
        .stream = clients->tls ? bufferevent_openssl_socket_new(
                                     base, -1, tls_server_session(clients->tls),
                                     BUFFEREVENT_SSL_ACCEPTING, BEV_OPT_CLOSE_ON_FREE)
                               : bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE),
        .adoption = event_new(base, -1, 0, adopt_client, client),
        .node.data = client,
    };
    bufferevent_incref(client->stream);
    event_active(client->adoption, 0, 0);
    g_queue_push_tail_link(&clients->open, &client->node);
    return client->stream;
}

void http_clients_attach(HttpClients *clients, struct evhttp *http)
{
    evhttp_set_bevcb(http, new_stream, clients);
}

void http_clients_clear(HttpClients *clients)
{
    while (clients->open.length)
        client_free(g_queue_peek_head(&clients->open));
}
