/* bridge/cli/config_commands.c: the commands on the configuration file. */
#include "bridge/admin/stats.h"
#include "bridge/cli/channel.h"
#include "bridge/cli/output.h"
#include "bridge/operations/operations.h"
#include "config/websphere/import.h"

/* Mistakes are reported from here, under the file's name as the user gave it. */
static Settings *load_and_warn(const Invocation *invocation, GError **error)
{
    Settings *settings = settings_load(invocation->config, error);
    if (settings && *settings->warnings)
        print_lines(stderr, settings->warnings);
    return settings;
}

static bool check_file(Invocation *invocation, GError **error)
{
    g_autoptr(Settings) settings = load_and_warn(invocation, error);
    if (!settings)
        return false;
    json_int_t buses = 0, destinations = 0, listeners = settings->listeners->len;
    EACH_VALUE (Definition, definition, settings->topology->definitions) {
        buses += definition->kind == DEFINITION_BUS;
        destinations +=
            definition->origin == ORIGIN_FILE && KIND_BIT(definition->kind) & DESTINATION_KINDS;
    }
    json_auto_t *result = json_pack("{sI sI sI}", "listeners", listeners, "buses", buses,
                                    "destinations", destinations);
    if (invocation->json)
        print_json(result, false);
    else
        print_line(stdout, "%s: ok: %lld listener%s, %lld bus%s, %lld destination%s",
                   invocation->config, listeners, plural(listeners), buses, buses == 1 ? "" : "es",
                   destinations, plural(destinations));
    return true;
}

const Command config_check_command = {
    .operation =
        &(const Operation){.name = "config check",
                           .summary = "Report every mistake in the file",
                           .details = "It reads only the file, and needs no server or store."},
    .run = check_file,
};

static void print_lines_missing(char mark, const json_t *lines, const json_t *other)
{
    size_t index, position;
    json_t *line, *candidate;
    json_array_foreach (lines, index, line) {
        bool found = false;
        json_array_foreach (other, position, candidate)
            found |= json_equal(line, candidate);
        if (!found)
            print_line(stdout, "    %c %s", mark, json_string_value(line));
    }
}

static void print_change(const json_t *change)
{
    const char *what = text_at(change, "change"), *scope = text_at(change, "scope"), *name;
    json_t *difference;

    if (!text_at(change, "name")) {
        puts("update settings");
        print_lines_missing('-', json_object_get(change, "from"), json_object_get(change, "to"));
        print_lines_missing('+', json_object_get(change, "to"), json_object_get(change, "from"));
        return;
    }
    g_autoptr(GString) line = g_string_new(NULL);
    g_string_printf(line, "%s %s '%s'", what, text_at(change, "kind"), text_at(change, "name"));
    if (scope)
        g_string_append_printf(line, " of '%s'", scope);
    if (!g_str_equal(text_at(change, "kind"), definition_kind_name(DEFINITION_BUS)))
        g_string_append_printf(line, " on bus '%s'", text_at(change, "bus"));
    if (text_at(change, "client"))
        g_string_append_printf(line, ", for client '%s'", text_at(change, "client"));
    if (json_is_true(json_object_get(change, "once_drained")))
        g_string_append(line, ", once its topic space is drained");
    if (g_str_equal(what, "orphan") && number_at(change, "messages") == 0)
        g_string_append(line, ", which stays while it is needed, or has subscriptions to remove");
    else if (g_str_equal(what, "orphan"))
        g_string_append_printf(line, ", which stays for its messages (%lld)",
                               number_at(change, "messages"));
    print_line(stdout, "%s", line->str);

    if (g_str_equal(what, "remove") || g_str_equal(what, "orphan"))
        return;
    json_object_foreach (json_object_get(change, "attributes"), name, difference) {
        g_autofree char *from = format_value("", json_object_get(difference, "from"));
        g_autofree char *to = format_value("", json_object_get(difference, "to"));
        if (g_str_equal(what, "add"))
            printf("    %s: %s\n", name, to);
        else
            printf("    %s: %s -> %s\n", name, from, to);
    }
}

static void print_changes(const json_t *changes)
{
    size_t index;
    json_t *change;
    json_array_foreach (changes, index, change)
        print_change(change);
}

static json_t *invoke_with_file(Invocation *invocation, GError **error)
{
    g_autoptr(Settings) settings = load_and_warn(invocation, error);
    g_autofree char *path = g_canonicalize_filename(invocation->config, NULL);
    if (!settings)
        return NULL;
    if (json_object_set_new(invocation->arguments, "file", json_string(path)) != 0) {
        bus_fail(error, BUS_ERROR_INVALID, "the file's path is not valid UTF-8");
        return NULL;
    }
    return invoke(invocation, NULL, NULL, error);
}

static bool diff_file(Invocation *invocation, GError **error)
{
    json_auto_t *changes = invoke_with_file(invocation, error);
    if (!changes)
        return false;
    if (invocation->json)
        print_json(changes, false);
    else
        print_changes(changes);
    invocation->status = json_array_size(changes) ? EXIT_DIFFERENT : EXIT_SUCCESS;
    return true;
}

const Command config_diff_command = {.operation = &config_diff_operation, .run = diff_file};

static bool apply_file(Invocation *invocation, GError **error)
{
    json_auto_t *result = invoke_with_file(invocation, error);
    if (!result)
        return false;
    if (!invocation->json)
        print_changes(json_object_get(result, "changes"));
    print_result(invocation, result);
    return true;
}

const Command config_apply_command = {.operation = &config_apply_operation, .run = apply_file};

static bool export_file(Invocation *invocation, GError **error)
{
    json_auto_t *result = invoke(invocation, NULL, NULL, error);
    if (result && invocation->json)
        print_json(result, false);
    else if (result)
        fputs(text_at(result, "yaml"), stdout);
    return result != NULL;
}

const Command config_export_command = {.operation = &config_export_operation, .run = export_file};

static bool print_schema(Invocation *invocation, GError **error)
{
    json_auto_t *schema = settings_schema();
    print_json(schema, false);
    return true;
}

const Command config_schema_command = {
    .operation = &(const Operation){.name = "config schema",
                                    .summary = "Print a JSON Schema of the file, for editors"},
    .run = print_schema,
};

/* Into the current folder. `text` may be NULL. A file that is there may have been edited. */
static bool write_beside(const char *name, const char *text, GError **error)
{
    if (text == NULL)
        return true;
    bool exists = g_file_test(name, G_FILE_TEST_EXISTS);
    if (!exists && !g_file_set_contents(name, text, -1, error))
        return false;
    print_line(stderr,
               exists ? "kept %s, which exists already; remove it to get a new one" : "wrote %s",
               name);
    return true;
}

static bool import_files(Invocation *invocation, GError **error)
{
    const char *jndi = given_text(invocation, "jndi");
    g_autoptr(Import) import =
        import_websphere(given_text(invocation, "path"), given_text(invocation, "bus"),
                         given_text(invocation, "side_by_side"), error);
    if (!import || (jndi && !g_file_set_contents(jndi, import->jndi, -1, error)))
        return false;
    const char *adapter = given_text(invocation, "adapter");
    if (adapter && !import->adapter)
        return bus_fail(error, BUS_ERROR_INVALID, "--adapter is for a Liberty server, not a cell");
    if (adapter && !g_file_set_contents(adapter, import->adapter, -1, error))
        return false;
    const char *file;
    json_t *settings;
    json_object_foreach (import->connector_settings, file, settings)
        if (!write_beside(file, json_string_value(settings), error))
            return false;
    if (!write_beside("busbridge-connector.xml", import->connector_xml, error))
        return false;
    fputs(import->yaml, stdout);
    fputs(import->notes, stderr);
    return true;
}

const Command config_import_command = {
    .operation =
        &(const Operation){
            .name = "config import",
            .summary = "Print a configuration file made from WebSphere's",
            .details = "Notes on what was not carried over go to standard error.",
            .parameters =
                (const Parameter[]){
                    PARAMETER_WORD("path", "PATH", "A Liberty server.xml, or a cell's folder"),
                    {.name = "bus",
                     .placeholder = "NAME",
                     .help = "The name for Liberty's bus (default defaultBus)"},
                    {.name = "side_by_side",
                     .placeholder = "NAME",
                     .help = "Leave the destinations on the old bus NAME, and write the "
                             "connector's files"},
                    {.name = "jndi",
                     .placeholder = "FILE",
                     .help = "Also write a jndi.properties for Qpid JMS"},
                    {.name = "adapter",
                     .placeholder = "FILE",
                     .help = "Also write Liberty XML that points its JMS resources at the adapter"},
                    {0}}},
    .run = import_files,
    .without_json = true,
};
