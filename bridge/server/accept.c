#include "bridge/server/accept.h"
#include "bridge/base/log.h"
#include "bridge/client/client.h"

typedef struct {
    Server *server;
    bool mqlight;
} Unopened;

static void on_opened(Connection *connection, const Open *open)
{
    g_autofree Unopened *unopened = connection->owner;
    Server *server = unopened->server;
    Bus *named = open->hostname ? broker_bus(server->runtime.broker, open->hostname) : NULL;
    if (named != NULL)
        connection->bus = named;

    if (!foreign_links_adopt(server->runtime.foreign_links, connection, open))
        client_adopt(connection, open, server->clients, unopened->mqlight);
}

static void on_closed(Connection *connection, const char *why)
{
    log_connection(G_LOG_LEVEL_DEBUG, connection->id, NULL, "ended: %s", why);
    g_free(connection->owner);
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
    *unopened = (Unopened){server, listener->mqlight};
    Connection *connection = connection_new(&server->runtime.network, accepted->stream,
                                            accepted->unread, &CALLS, unopened);
    connection->bus = bus;
    connection->role = listener->mqlight ? "mqlight" : "client";
    connection->identity.user = g_strdup(accepted->user);
    connection->may_be_anonymous = listener->anonymous;
}
