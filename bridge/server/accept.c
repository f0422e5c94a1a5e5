#include "bridge/server/accept.h"
#include "bridge/base/clock.h"
#include "bridge/base/log.h"
#include "bridge/client/client.h"

typedef struct {
    Server *server;
    const ListenerDialect *dialect;
} Unopened;

static void on_opened(Connection *connection, const Open *open)
{
    g_autofree Unopened *unopened = connection->owner;
    Server *server = unopened->server;
    Bus *named = open->hostname ? broker_bus(server->runtime.broker, open->hostname) : NULL;
    if (named != NULL)
        connection->bus = named;

    if (!foreign_links_adopt(server->runtime.foreign_links, connection, open))
        client_adopt(connection, open, server->clients, unopened->dialect);
}

static void on_closed(Connection *connection, const char *why)
{
    log_connection(G_LOG_LEVEL_DEBUG, connection->id, NULL, "ended: %s", why);
    g_free(connection->owner);
}

static void watch_expiry(Server *server, int64_t expires);

static void close_expired(evutil_socket_t unused, short what, void *context)
{
    Server *server = context;
    int64_t now = epoch_ms(), due = server->next_expiry;
    server->next_expiry = 0;
    if (now < due) {
        watch_expiry(server, due);
        return;
    }
    /* Closed connections stay allocated until the next flush. */
    g_autoptr(GList) connections = g_list_copy(server->runtime.network.connections.head);
    for (GList *node = connections; node != NULL; node = node->next) {
        Connection *connection = node->data;
        if (connection->identity.expires > now)
            watch_expiry(server, connection->identity.expires);
        else if (connection->identity.expires != 0)
            connection_close(connection, "amqp:unauthorized-access", "its token has expired");
    }
}

/* An expiry is a date, and the clock may be stepped, so the timer looks each second. */
static void watch_expiry(Server *server, int64_t expires)
{
    if (server->next_expiry != 0 && server->next_expiry <= expires)
        return;
    if (server->token_timer == NULL)
        server->token_timer = evtimer_new(server->runtime.base, close_expired, server);
    server->next_expiry = expires;
    int64_t wait = CLAMP(expires - epoch_ms(), 1, 999);
    evtimer_add(server->token_timer, &(struct timeval){.tv_usec = wait * 1000});
}

/* By the settings in force, which may be newer than those that a login began with. */
static bool admits_anonymous(const Server *server, const char *url)
{
    const GPtrArray *listeners = server->runtime.settings->listeners;
    for (guint i = 0; i < listeners->len; i++) {
        const ListenerSettings *listener = listeners->pdata[i];
        if (g_strcmp0(listener->url, url) == 0)
            return listener->anonymous;
    }
    return false;
}

void server_review_listeners(Server *server)
{
    for (GList *node = server->runtime.network.connections.head; node != NULL; node = node->next) {
        Connection *connection = node->data;
        connection->may_be_anonymous = admits_anonymous(server, connection->listener);
    }
    clients_review(&server->runtime.network);
}

void server_accept(Server *server, const AcceptedClient *accepted)
{
    static const ConnectionCalls CALLS = {.opened = on_opened, .closed = on_closed};
    const ListenerSettings *listener = accepted->listener;
    Bus *bus = broker_bus(server->runtime.broker, listener->bus);
    if (bus == NULL) {
        g_warning("%s: refused: its bus '%s' is gone", listener->url, listener->bus);
        stream_free(accepted->stream);
        return;
    }
    Unopened *unopened = g_new(Unopened, 1);
    *unopened = (Unopened){server, listener->dialect};
    Connection *connection = connection_new(&server->runtime.network, accepted->stream,
                                            accepted->unread, &CALLS, unopened);
    connection->bus = bus;
    connection->role = listener->dialect->role;
    connection->identity = identity_copy(accepted->who);
    if (accepted->who->expires != 0)
        watch_expiry(server, accepted->who->expires);
    connection->listener = g_strdup(listener->url);
    connection->may_be_anonymous = admits_anonymous(server, listener->url);
}
