/* bridge/operations/configuration.c: compares, applies and exports the configuration file. */
#include "bridge/admin/lookup.h"
#include "bridge/admin/stats.h"
#include "bridge/operations/operations.h"
#include "busmodel/routing/subscription.h"
#include <errno.h>

typedef struct {
    const Broker *broker;
    json_t *rows;
} Changes;

static void put_difference(json_t *differences, const char *name, json_t *from, json_t *to)
{
    if (from != to && !json_equal(from, to))
        json_object_set_new(differences, name, json_pack("{sO? sO?}", "from", from, "to", to));
}

static const char *change_name(const Definition *before, const Definition *after)
{
    if (!before || !after)
        return after ? "add" : "remove";
    return after->orphaned && !before->orphaned ? "orphan" : "update";
}

static void add_change(void *context, Definition *before, Definition *after)
{
    const Changes *changes = context;
    const Definition *subject = after ? after : before;
    json_auto_t *old = before ? json_copy(before->attributes) : json_object();
    json_auto_t *new = after ? json_copy(after->attributes) : json_object();
    json_auto_t *names = json_object();
    json_t *differences = json_object(), *value;
    const char *name;

    if (before && after) {
        row_put_origin(old, before);
        row_put_origin(new, after);
        row_put_text(old, "kind", definition_kind_name(before->kind));
        row_put_text(new, "kind", definition_kind_name(after->kind));
    }
    json_object_update(names, old);
    json_object_update(names, new);
    json_object_foreach (names, name, value)
        put_difference(differences, name, json_object_get(old, name), json_object_get(new, name));

    json_t *row =
        json_pack("{ss ss ss ss ss* so}", "change", change_name(before, after), "bus", subject->bus,
                  "kind", definition_kind_name(subject->kind), "name", subject->name, "scope",
                  *subject->scope ? subject->scope : NULL, "attributes", differences);
    if (after && after->orphaned)
        row_put_number(row, "messages", broker_depth(changes->broker, before));
    json_array_append_new(changes->rows, row);
}

static int compare_subscriptions(gconstpointer a, gconstpointer b)
{
    return strcmp((*(Subscription *const *)a)->key, (*(Subscription *const *)b)->key);
}

static void add_lost_subscriptions(const Changes *changes, const Topology *merged, bool orphans)
{
    g_autoptr(GPtrArray) lost = broker_lost_subscriptions(changes->broker, merged, orphans);
    g_ptr_array_sort(lost, compare_subscriptions);
    for (guint i = 0; i < lost->len; i++) {
        const Subscription *subscription = lost->pdata[i];
        json_array_append_new(
            changes->rows, json_pack("{ss ss ss ss ss ss* sb s{}}", "change", "remove", "bus",
                                     subscription->space->bus->name, "kind", "subscription", "name",
                                     subscription->name, "scope", subscription->space->name,
                                     "client", *subscription->client ? subscription->client : NULL,
                                     "once_drained", orphans, "attributes"));
    }
}

/* The lines of an exported file that has no buses, and so only the process's own settings. */
static json_t *settings_lines(const Settings *settings)
{
    g_autoptr(Topology) none = topology_new();
    g_autofree char *text = settings_export(settings, none);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    json_t *json = json_array();
    for (char **line = lines; *line; line++)
        json_array_append_new(json, json_string(*line));
    return json;
}

/* What applying `file` would change; NULL if it cannot be applied. */
static json_t *changes_for(const AdminCall *call, const Settings *file, GError **error)
{
    g_autoptr(Topology) merged = broker_merge_file(call->broker, file->topology, error);
    if (!merged)
        return NULL;
    Changes changes = {.broker = call->broker, .rows = json_array()};
    json_auto_t *from = settings_lines(call->runtime->settings), *to = settings_lines(file);
    if (!json_equal(from, to))
        json_array_append_new(changes.rows, json_pack("{ss ss sO sO}", "change", "update", "kind",
                                                      "settings", "from", from, "to", to));
    topology_diff(broker_topology(call->broker), merged, add_change, &changes);
    add_lost_subscriptions(&changes, merged, false);
    add_lost_subscriptions(&changes, merged, true);
    return changes.rows;
}

static Settings *load_file(const AdminCall *call, GError **error)
{
    const char *own = call->runtime->settings->path, *path = call_text(call, "file");
    if (path && call->remote) {
        bus_fail(error, BUS_ERROR_UNAUTHORIZED, "only the command line may name a file");
        return NULL;
    }
    Settings *file =
        call_may_administer_all(call, error) ? settings_load(path ? path : own, error) : NULL;
    if (file) {
        /* SIGHUP goes on reading the file that the server was started with. */
        g_free(file->path);
        file->path = g_strdup(own);
    }
    return file;
}

static bool diff_file(AdminCall *call, GError **error)
{
    g_autoptr(Settings) file = load_file(call, error);
    json_t *changes = file ? changes_for(call, file, error) : NULL;
    return changes && call_answer(call, changes);
}

static const Parameter FILE_PARAMETERS[] = {{.name = "file", .type = PARAMETER_PATH}, {0}};

const Operation config_diff_operation = {
    .name = "config diff",
    .summary = "Show what applying the file would change",
    .details = "Exits with 0 when nothing would change, 1 when something would, and 2 on an error.",
    .traits = OPERATION_CONTENT | OPERATION_STORED,
    .parameters = FILE_PARAMETERS,
    .run = diff_file,
};

static bool apply_on_standby(AdminCall *call, GError **error)
{
    Settings *file = load_file(call, error);
    if (!file || !call->runtime->apply(call->runtime, file, NULL, error))
        return false;
    call_answer_summary(call, "This standby applies the file when it takes over, unless the"
                              " store has a newer one by then");
    json_object_set_new(call->result, "changes", json_array());
    return true;
}

/* A file that waits for the addresses of its listeners. */
typedef struct {
    Settings *file;
    HostTable *hosts;
    Worker *resolving;
} PendingFile;

static void pending_file_free(void *pointer)
{
    PendingFile *pending = pointer;
    g_clear_pointer(&pending->resolving, worker_cancel);
    g_clear_pointer(&pending->hosts, host_table_unref);
    settings_free(pending->file);
    g_free(pending);
}

static bool apply_resolved(AdminCall *call, GError **error)
{
    PendingFile *pending = call->state;
    json_auto_t *changes = changes_for(call, pending->file, error);
    if (!changes || !call->runtime->apply(call->runtime, g_steal_pointer(&pending->file),
                                          pending->hosts, error))
        return false;

    size_t count = json_array_size(changes);
    call_answer_summary(call, "Applied %zu change%s", count, plural(count));
    json_object_set(call->result, "changes", changes);
    const char *path = call_text(call, "file");
    if (path && !g_str_equal(path, call->runtime->settings->path))
        call_note(call, "the server was started with another file, which SIGHUP applies");
    return true;
}

static void on_resolved(void *context, HostTable *hosts)
{
    AdminCall *call = context;
    PendingFile *pending = call->state;
    pending->resolving = NULL;
    pending->hosts = host_table_ref(hosts);
    call_continue(call, apply_resolved);
}

static bool apply_file(AdminCall *call, GError **error)
{
    if (!call->broker)
        return apply_on_standby(call, error);
    PendingFile *pending = call->state = g_new0(PendingFile, 1);
    call->free_state = pending_file_free;
    if (!(pending->file = load_file(call, error)))
        return false;
    if (!call->runtime->acceptor)
        return apply_resolved(call, error);
    pending->resolving =
        host_table_resolve(call->runtime->base, listener_hosts(pending->file), on_resolved, call);
    return pending->resolving || bus_fail(error, BUS_ERROR_SYSTEM, "%s", g_strerror(errno));
}

const Operation config_apply_operation = {
    .name = "config apply",
    .summary = "Apply the file, all or nothing",
    .details = "The file's definitions come to match the file, and those made by commands stay.\n"
               "What leaves the file while it holds messages stays, orphaned, until it is drained.",
    .traits = OPERATION_CHANGES | OPERATION_STORED | OPERATION_STANDBY,
    .parameters = FILE_PARAMETERS,
    .run = apply_file,
};

static bool export_topology(AdminCall *call, GError **error)
{
    if (!call_may_administer_all(call, error))
        return false;
    /* A store that no server has used yet holds nothing but what the file will give it. */
    g_autoptr(Settings) file = NULL;
    if (g_hash_table_size(broker_buses(call->broker)) == 0 && !(file = load_file(call, error)))
        return false;
    g_autofree char *yaml = settings_export(call->runtime->settings,
                                            file ? file->topology : broker_topology(call->broker));
    return call_answer(call, json_pack("{ss?}", "yaml", yaml));
}

const Operation config_export_operation = {
    .name = "config export",
    .summary = "Print the stored topology as a configuration file",
    .traits = OPERATION_CONTENT | OPERATION_STORED,
    .run = export_topology,
};
