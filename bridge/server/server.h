/* bridge/server/server.h: the running process: the model, its store, and all that serves them. */
#pragma once
#include "bridge/admin/admin.h"
#include "bridge/console/console.h"

typedef enum {
    SERVER_SERVING,
    SERVER_OFFLINE_CHANGE, /* For one command, while no server runs. */
    SERVER_OFFLINE_READ,   /* Likewise, and it commits nothing. */
} ServerMode;

typedef struct {
    Runtime runtime;
    ServerMode mode;
    bool stood_by; /* These two are as in LocalFile. */
    int64_t file_serial;
    GHashTable *clients; /* By bus and container id. */
    Admin *admin;
    Console *console; /* NULL after server_open_offline. */
    struct ServerLoop *loop;

    HostTable *hosts;   /* Of the listeners in force. */
    Settings *reloaded; /* Read on SIGHUP, and applied once `resolving` ends. */
    Worker *resolving;

    struct event *token_timer; /* NULL until a client logs in with a token. */
    int64_t next_expiry;       /* Of those tokens; 0 for none. */
} Server;

/* The `serve` command. Takes `settings`. */
bool server_run(Settings *settings, GError **error);

/* The model and the store with nothing listening, for commands that run while no server does.
 * The file is applied unless it removes something. Takes `settings`. Drive it with server_iterate.
 */
Server *server_open_offline(Settings *settings, ServerMode mode, GError **error);
/* Starts the links to foreign buses, and has connections follow changes in the model. */
void server_start_links(Server *server);
/* Waits for events, handles them, commits and dispatches. False once the store has failed. */
bool server_iterate(Server *server, GError **error);
/* Commits what is left, and frees. */
bool server_close(Server *server, GError **error);
