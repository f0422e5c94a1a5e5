#include "bridge/server/config_file.h"
#include "bridge/admin/stats.h"
#include "bridge/base/log.h"
#include "bridge/server/accept.h"
#include "busmodel/broker/applied_file.h"
#include "busmodel/history/recorder.h"
#include "busmodel/security/login_settings.h"
#include "store/maintenance/maintenance.h"
#include <errno.h>

void config_file_log_warnings(const Settings *settings)
{
    g_auto(GStrv) lines = g_strsplit(settings->warnings ? settings->warnings : "", "\n", -1);
    for (char **line = lines; *line != NULL; line++)
        if (**line != '\0')
            g_warning("%s", *line);
}

void config_file_log_orphans(const Broker *broker)
{
    EACH_VALUE (Definition, definition, broker_topology(broker)->definitions) {
        g_autofree char *what = definition->orphaned ? definition_describe(definition) : NULL;
        if (what != NULL)
            g_warning("%s is not in the file, and stays as an orphan until it is drained", what);
    }
}

static bool configure_sockets(Server *server, const Settings *settings, HostTable *hosts,
                              GError **error)
{
    if (server->runtime.acceptor == NULL)
        return true;
    if (!acceptor_configure(server->runtime.acceptor, settings, hosts, error))
        return false;
    if (!console_configure(server->console, settings, hosts, error)) {
        acceptor_configure(server->runtime.acceptor, server->runtime.settings, server->hosts, NULL);
        return false;
    }
    host_table_unref(server->hosts);
    server->hosts = host_table_ref(hosts);
    return true;
}

static bool check_same_store(const Settings *running, const Settings *next, GError **error)
{
    return (strcmp(running->data_dir, next->data_dir) == 0 &&
            g_strcmp0(running->store, next->store) == 0) ||
           bus_fail(error, BUS_ERROR_NOT_ALLOWED, "a change of data_dir or store needs a restart");
}

static char *node_name(const Settings *settings)
{
    g_autofree char *name = g_strconcat(g_get_host_name(), ":", settings->data_dir, NULL);
    return g_utf8_make_valid(name, -1);
}

static void apply_topology(Broker *broker, const Settings *file, Topology *merged)
{
    g_autofree char *node = node_name(file);
    broker_apply(broker, merged);
    applied_file_note(broker, file->topology, node);
}

/* So that a takeover can tell whether the owner has applied a file since. */
static bool read_serial(Server *server, GError **error)
{
    json_auto_t *record = NULL;
    if (!store_peek_record(&(StoreOptions){.url = server->runtime.settings->store},
                           RECORD_APPLIED_FILE, "", &record, error))
        return false;
    server->file_serial = applied_file_serial(record);
    return true;
}

void config_file_stand_by(Server *server)
{
    if (!server->stood_by)
        read_serial(server, NULL);
    server->stood_by = true;
}

static void set_history(Server *server, Broker *broker, const Settings *settings)
{
    if (server->mode != SERVER_OFFLINE_READ)
        history_configure(broker, &settings->history);
    /* A command may have been given a file that is half edited, so only a server trims. */
    if (server->mode == SERVER_SERVING)
        store_set_history(server->runtime.store, &settings->history);
}

static void adopt_settings(Server *server, Settings *settings)
{
    store_set_free_disk(server->runtime.store, settings->limits.free_disk);
    if (server->mode == SERVER_SERVING) {
        log_configure(settings->log_level, settings->log_json);
        config_file_log_warnings(settings);
    }
    settings_free(server->runtime.settings);
    server->runtime.settings = settings;
    server_review_listeners(server);
}

bool config_file_apply(Runtime *runtime, Settings *settings, HostTable *hosts, GError **error)
{
    Server *server = OWNER_OF(runtime, Server, runtime);
    g_autoptr(Settings) next = settings;
    if (!check_same_store(runtime->settings, next, error))
        return false;
    if (runtime->broker != NULL) {
        g_autoptr(Topology) merged = broker_merge_file(runtime->broker, next->topology, error);
        if (merged == NULL || !configure_sockets(server, next, hosts, error))
            return false;
        broker_set_limits(runtime->broker, &next->limits);
        set_history(server, runtime->broker, next);
        login_settings_apply(runtime->broker, next->login);
        apply_topology(runtime->broker, next, g_steal_pointer(&merged));
    } else if (!read_serial(server, error)) {
        return false;
    }
    adopt_settings(server, g_steal_pointer(&next));
    if (runtime->acceptor != NULL)
        config_file_log_orphans(runtime->broker);
    return true;
}

const HostTable *config_file_resolve_now(Server *server)
{
    g_clear_pointer(&server->hosts, host_table_unref);
    server->hosts = listener_hosts(server->runtime.settings);
    host_table_resolve_now(server->hosts);
    return server->hosts;
}

static void log_not_applied(const char *why)
{
    g_auto(GStrv) lines = g_strsplit(why, "\n", -1);
    for (char **line = lines; *line != NULL && **line != '\0'; line++)
        g_critical("%s", *line);
    g_critical("the file was not applied, and the running configuration stays");
}

static void finish_reload(void *context, HostTable *hosts)
{
    Server *server = context;
    g_autoptr(GError) error = NULL;
    server->resolving = NULL;
    if (config_file_apply(&server->runtime, g_steal_pointer(&server->reloaded), hosts, &error))
        g_message("applied %s on SIGHUP", server->runtime.settings->path);
    else
        log_not_applied(error->message);
}

void config_file_cancel_reload(Server *server)
{
    g_clear_pointer(&server->resolving, worker_cancel);
    g_clear_pointer(&server->reloaded, settings_free);
}

void config_file_reload(Server *server)
{
    g_autoptr(GError) error = NULL;
    config_file_cancel_reload(server);
    if ((server->reloaded = settings_load(server->runtime.settings->path, &error)) == NULL) {
        log_not_applied(error->message);
        return;
    }
    g_autoptr(HostTable) hosts = listener_hosts(server->reloaded);
    if (!host_table_has_names(hosts)) {
        host_table_resolve_now(hosts);
        finish_reload(server, hosts);
    } else if (!(server->resolving = host_table_resolve(
                     server->runtime.base, g_steal_pointer(&hosts), finish_reload, server))) {
        log_not_applied(g_strerror(errno));
    }
}

/* If the owner's newest file has reached this machine too, its listeners and limits are wanted. */
static void catch_up(Server *server, Broker *broker)
{
    const Settings *settings = server->runtime.settings;
    if (applied_file_is(broker, settings->topology))
        return;
    g_autoptr(Settings) now = settings_load(settings->path, NULL);
    if (now == NULL || !check_same_store(settings, now, NULL) ||
        !applied_file_is(broker, now->topology))
        return;
    broker_set_limits(broker, &now->limits);
    adopt_settings(server, g_steal_pointer(&now));
}

typedef struct {
    unsigned all, removals;
} ChangeCount;

static void count_change(void *context, Definition *before, Definition *after)
{
    ChangeCount *count = context;
    count->all++;
    count->removals += before != NULL && (after == NULL || after->kind != before->kind ||
                                          (after->orphaned && !before->orphaned));
}

static bool keep_stored(const Settings *file, const char *reason)
{
    g_warning("%s was not applied, and the stored buses stay: %s; 'config diff' shows what"
              " 'config apply' would change",
              file->path, reason);
    return true;
}

bool config_file_apply_at_start(Server *server, Broker *broker, GError **error)
{
    if (server->stood_by)
        catch_up(server, broker);
    const Settings *file = server->runtime.settings;
    set_history(server, broker, file);
    if (file->topology == NULL)
        return true;
    login_settings_apply(broker, file->login);
    g_autoptr(GError) conflict = NULL;
    g_autoptr(Topology) merged = broker_merge_file(broker, file->topology, &conflict);
    ChangeCount changes = {0};
    if (merged != NULL)
        topology_diff(broker_topology(broker), merged, count_change, &changes);

    g_autofree char *node = node_name(file);
    LocalFile local = {file->topology, node, server->stood_by, server->file_serial};
    if (file->store != NULL && applied_file_outranks(broker, &local))
        return (merged != NULL && changes.all == 0) ||
               keep_stored(file, "another machine has applied a newer file");
    /* A takeover or a command goes ahead without it. */
    if (merged == NULL && (server->stood_by || server->mode != SERVER_SERVING))
        return keep_stored(file, conflict->message);
    if (merged == NULL) {
        g_propagate_error(error, g_steal_pointer(&conflict));
        return false;
    }
    if (changes.removals > 0 && server->mode != SERVER_SERVING)
        return keep_stored(file, "it removes definitions");

    apply_topology(broker, file, g_steal_pointer(&merged));
    if (changes.all > 0 && server->mode == SERVER_OFFLINE_CHANGE)
        g_message("applied %s: %u change%s", file->path, changes.all, plural(changes.all));
    return true;
}
