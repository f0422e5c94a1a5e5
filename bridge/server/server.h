/* bridge/server/server.h: the running process: the model, its store, and all that serves them. */
#pragma once
#include "bridge/admin/admin.h"
#include "bridge/console/console.h"

typedef struct {
    Runtime runtime;
    GHashTable *clients; /* By bus and container id. */
    Admin *admin;
    Console *console; /* NULL after server_open_offline. */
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
