/* bridge/server/server.h: the running process: the model, its store, and all that serves them. */
#pragma once
#include "bridge/amqp/connection.h"
#include "config/settings.h"
#include "store/store.h"

typedef struct Admin Admin;
typedef struct Console Console;
typedef struct Acceptor Acceptor;
typedef struct ForeignLinks ForeignLinks;

typedef struct {
    struct event_base *base;
    Settings *settings;
    Store *store;
    Broker *broker;  /* NULL while a standby. */
    int64_t started; /* Epoch milliseconds. */

    /* NULL or empty in a standby (but for the last two) and after server_open_offline. */
    Network network;
    Acceptor *acceptor;
    ForeignLinks *foreign_links;
    GHashTable *clients; /* By bus and container id. */
    Admin *admin;
    Console *console;

    struct ServerLoop *loop;
} Server;

/* The `serve` command. Takes `settings`. */
bool server_run(Settings *settings, GError **error);

/* The model and the store with the file applied and nothing listening, for commands that run
 * while no server does. Takes `settings`. Drive it with server_iterate. */
Server *server_open_offline(Settings *settings, GError **error);
/* Waits for events, handles them, commits and dispatches. False once the store has failed. */
bool server_iterate(Server *server, GError **error);
/* Commits what is left, and frees. */
bool server_close(Server *server, GError **error);

/* Applies a newly loaded file, all or nothing. Takes `settings`. */
bool server_apply(Server *server, Settings *settings, GError **error);
