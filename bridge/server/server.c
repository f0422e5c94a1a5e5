/* The process: start-up, standby, reload and shutdown. */
#include "bridge/admin/admin.h"
#include "bridge/amqp/user_usage.h"
#include "bridge/base/clock.h"
#include "bridge/base/line_writer.h"
#include "bridge/base/log.h"
#include "bridge/client/client.h"
#include "bridge/console/console.h"
#include "bridge/foreign/foreign_links.h"
#include "bridge/operations/operations.h"
#include "bridge/server/accept.h"
#include "bridge/server/config_file.h"
#include "bridge/server/loop.h"
#include "bridge/server/offline_log.h"
#include <signal.h>

#include <sys/prctl.h>
#include <sys/un.h>
#include <unistd.h>

/* Set for the process that an owner becomes once another has taken its store. */
#define FENCED_VARIABLE "BUSBRIDGE_FENCED"

/* It may share a stalled pipe with the log. */
static LineWriter standard_output = LINE_WRITER_INIT(STDOUT_FILENO);

static void notify_systemd(const char *state)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const char *path = g_getenv("NOTIFY_SOCKET");
    if (path == NULL ||
        g_strlcpy(address.sun_path, path, sizeof address.sun_path) >= sizeof address.sun_path)
        return;
    if (path[0] == '@')
        address.sun_path[0] = '\0';
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd >= 0) {
        sendto(fd, state, strlen(state), MSG_DONTWAIT, (struct sockaddr *)&address,
               offsetof(struct sockaddr_un, sun_path) + strlen(path));
        close(fd);
    }
}

static void on_xmitq_added(void *server, TransmissionQueue *xmitq)
{
    foreign_links_xmitq_added(((Server *)server)->runtime.foreign_links, xmitq);
}

static void on_foreign_bus_removed(void *server, ForeignBus *foreign)
{
    foreign_links_bus_removed(((Server *)server)->runtime.foreign_links, foreign);
}

static void on_interest_changed(void *server, ForeignBus *foreign)
{
    foreign_links_interest_changed(((Server *)server)->runtime.foreign_links, foreign);
}

static void on_topology_changed(void *server)
{
    clients_review(&((Server *)server)->runtime.network);
    foreign_links_topology_changed(((Server *)server)->runtime.foreign_links);
}

/* Those of one bus, or with NULL all. */
static void close_connections(Server *server, const Bus *bus, const char *why)
{
    /* Closed connections stay allocated until the next flush. */
    g_autoptr(GList) connections = g_list_copy(server->runtime.network.connections.head);
    for (GList *node = connections; node != NULL; node = node->next)
        if (bus == NULL || ((Connection *)node->data)->bus == bus)
            connection_close(node->data, "amqp:connection:forced", why);
}

static void on_bus_removed(void *server, Bus *bus)
{
    close_connections(server, bus, "its bus was deleted");
}

static void on_client_accepted(void *server, const AcceptedClient *accepted)
{
    server_accept(server, accepted);
}

static size_t count_connections(void *server, const char *user)
{
    const Network *network = &((Server *)server)->runtime.network;
    return user ? user_usage(network, user).connections : network->connections.length;
}

static void on_signal(evutil_socket_t number, short what, void *context)
{
    Server *server = context;
    if (number == SIGHUP)
        config_file_reload(server);
    else
        server->loop->stopping = true;
}

static Server *server_new(Settings *settings, ServerMode mode, GError **error)
{
    StoreOptions options = {.data_dir = settings->data_dir,
                            .url = settings->store,
                            .free_disk = settings->limits.free_disk,
                            .only_reads = mode == SERVER_OFFLINE_READ,
                            .wait_for_database = g_getenv(FENCED_VARIABLE) != NULL};
    Store *store = store_open(&options, error);
    if (store == NULL) {
        settings_free(settings);
        return NULL;
    }
    Server *server = g_new(Server, 1);
    *server = (Server){.runtime = {.base = event_base_new(),
                                   .settings = settings,
                                   .store = store,
                                   .started = epoch_ms(),
                                   .apply = config_file_apply},
                       .mode = mode,
                       /* A former owner has read a file that nobody asked it to apply. */
                       .stood_by = options.wait_for_database,
                       .file_serial = -1,
                       .clients = name_table_new(NULL, NULL)};
    server->runtime.network = (Network){.base = server->runtime.base};
    server_loop_start(server);
    return server;
}

static bool flush(Server *server, Broker *broker, GError **error)
{
    return server->mode == SERVER_OFFLINE_READ || store_flush(server->runtime.store, broker, error);
}

static bool load(Server *server, GError **error)
{
    g_autoptr(Broker) broker = broker_new(&server->runtime.settings->limits, clock_now());
    if (!store_load(server->runtime.store, broker, error))
        return false;
    if (server->mode == SERVER_SERVING)
        offline_log_replay(broker);
    if (!config_file_apply_at_start(server, broker, error) || !flush(server, broker, error))
        return false;
    server->runtime.network.limits = broker_limits(broker);
    server->runtime.network.broker = broker;
    server->runtime.broker = g_steal_pointer(&broker);
    server->loop->busy = true;
    server_watch_store(server);
    return true;
}

Server *server_open_offline(Settings *settings, ServerMode mode, GError **error)
{
    if (mode == SERVER_OFFLINE_CHANGE) {
        log_configure(G_LOG_LEVEL_MESSAGE, false);
        log_start_copying();
    }
    Server *server = server_new(settings, mode, error);
    if (server == NULL)
        return NULL;
    StoreClaim claim = store_claim(server->runtime.store, error);
    if (claim == STORE_STANDBY)
        bus_fail(error, BUS_ERROR_IN_USE,
                 "another process owns the store; run the command where that one runs");
    if (claim == STORE_OWNED && load(server, error) &&
        (server->admin = admin_new(&server->runtime, admin_operation, false, error)) != NULL)
        return server;
    server_close(server, NULL);
    return NULL;
}

/* Commits and answers what has arrived, then closes connections so that clients fail over. */
static bool stop_serving(Server *server, GError **error)
{
    bool safe = server->loop->failure == NULL;
    if (server->console != NULL)
        console_interrupt(server->console);
    g_clear_pointer(&server->runtime.acceptor, acceptor_free);
    safe = safe && flush(server, server->runtime.broker, error);
    if (server->admin != NULL)
        admin_interrupt(server->admin);
    network_flush(&server->runtime.network);

    offline_log_save(server->runtime.broker);
    broker_set_hooks(server->runtime.broker, (BrokerHooks){0});
    g_clear_pointer(&server->runtime.foreign_links, foreign_links_free);
    close_connections(server, NULL, "the bridge is stopping");
    safe = safe && flush(server, server->runtime.broker, error);
    network_flush(&server->runtime.network);
    network_clear(&server->runtime.network);
    return safe || server->loop->failure != NULL;
}

bool server_close(Server *server, GError **error)
{
    bool closed = server->runtime.broker == NULL || stop_serving(server, error);
    g_clear_pointer(&server->console, console_free);
    g_clear_pointer(&server->admin, admin_free);
    config_file_cancel_reload(server);
    g_clear_pointer(&server->token_timer, event_free);
    g_clear_pointer(&server->hosts, host_table_unref);
    server_loop_free(server->loop);
    store_close(server->runtime.store);
    broker_free(server->runtime.broker);
    g_hash_table_unref(server->clients);
    event_base_free(server->runtime.base);
    settings_free(server->runtime.settings);
    g_free(server);
    return closed;
}

/* False on failure. Also returns, without the store, when told to stop. */
static bool wait_for_store(Server *server, GError **error)
{
    for (bool announced = false; !server->loop->stopping; announced = true) {
        StoreClaim claim = store_claim(server->runtime.store, error);
        if (claim != STORE_STANDBY)
            return claim == STORE_OWNED;
        if (!announced) {
            config_file_stand_by(server);
            g_message("standing by: another process owns the store");
            notify_systemd("READY=1\nSTATUS=standby");
        }
        server_wake_in(server, STORE_CLAIM_MS);
        event_base_loop(server->runtime.base, EVLOOP_ONCE);
    }
    return true;
}

void server_start_links(Server *server)
{
    server->runtime.foreign_links = foreign_links_new(&server->runtime.network);
    broker_set_hooks(server->runtime.broker, (BrokerHooks){
                                                 .xmitq_added = on_xmitq_added,
                                                 .foreign_bus_removed = on_foreign_bus_removed,
                                                 .bus_removed = on_bus_removed,
                                                 .topology_changed = on_topology_changed,
                                                 .interest_changed = on_interest_changed,
                                                 .context = server,
                                             });
}

static bool start_serving(Server *server, GError **error)
{
    if (!load(server, error))
        return false;
    server->runtime.acceptor =
        acceptor_new(server->runtime.base, server->runtime.broker,
                     &(AcceptorCalls){on_client_accepted, count_connections, server});
    const HostTable *hosts = config_file_resolve_now(server);
    if (!acceptor_configure(server->runtime.acceptor, server->runtime.settings, hosts, error) ||
        !console_configure(server->console, server->runtime.settings, hosts, error))
        return false;
    server_start_links(server);
    config_file_log_orphans(server->runtime.broker);

    for (guint i = 0; i < server->runtime.settings->listeners->len; i++) {
        const ListenerSettings *listener = server->runtime.settings->listeners->pdata[i];
        g_message("listening on %s for bus '%s'", listener->url, listener->bus);
    }
    line_writer_put(&standard_output, "busbridge ready\n");
    notify_systemd("READY=1\nSTATUS=active");
    return true;
}

static bool serve(Server *server, GError **error)
{
    static const int SIGNALS[] = {SIGTERM, SIGINT, SIGHUP};
    for (size_t i = 0; i < G_N_ELEMENTS(SIGNALS); i++) {
        server->loop->signals[i] =
            evsignal_new(server->runtime.base, SIGNALS[i], on_signal, server);
        event_add(server->loop->signals[i], NULL);
    }
    if ((server->admin = admin_new(&server->runtime, admin_operation, true, error)) == NULL)
        return false;
    server->console = console_new(&server->runtime, server->admin);
    if (!console_configure(server->console, server->runtime.settings,
                           config_file_resolve_now(server), error) ||
        !wait_for_store(server, error))
        return false;
    if (!server->loop->stopping && !start_serving(server, error))
        return false;
    while (!server->loop->stopping)
        if (!server_iterate(server, error))
            return false;
    g_message("stopping");
    notify_systemd("STOPPING=1");
    return true;
}

bool server_run(Settings *settings, GError **error)
{
    prctl(PR_SET_NAME, "busbridge"); /* It would be "exe" after starting afresh. */
    log_configure(settings->log_level, settings->log_json);
    log_never_block();
    config_file_log_warnings(settings);
    g_autofree char *path = g_strdup(settings->path);
    Server *server = server_new(settings, SERVER_SERVING, error);
    if (server == NULL)
        return false;
    g_autoptr(GError) failure = NULL;
    bool served = serve(server, &failure);
    bool fenced = server->loop->fenced || store_was_lost(server->runtime.store);
    fenced = fenced && !served && !server->loop->stopping;
    bool closed = server_close(server, served ? &failure : NULL);

    /* The model ran ahead of a store that is now another's, so start afresh, as a standby. */
    if (fenced) {
        g_warning("%s", failure->message);
        g_setenv(FENCED_VARIABLE, "1", TRUE);
        log_flush();
        execl("/proc/self/exe", "busbridge", "serve", "-c", path, (char *)NULL);
    }
    /* The caller would print the failure, and wait for a reader that has stopped. */
    if (!log_flush() && failure != NULL)
        _exit(2);
    if (failure != NULL)
        g_propagate_error(error, g_steal_pointer(&failure));
    return served && closed;
}
