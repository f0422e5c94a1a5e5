#include "tests/unit/config/support.h"

Settings *must_load(const char *yaml)
{
    g_autoptr(GError) error = NULL;
    Settings *settings = settings_parse("/etc/bus.yaml", bytes_of(yaml), &error);
    cr_assert_not_null(settings, "%s\nin:\n%s", error ? error->message : "", yaml);
    return settings;
}

char *mistakes_in(const char *yaml)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Settings) settings = settings_parse("bus.yaml", bytes_of(yaml), &error);
    return g_strdup(settings ? "" : error->message);
}

static void list_change(void *lines, Definition *before, Definition *after)
{
    const Definition *definition = after ? after : before;
    const char *sign = before && after ? "~" : after ? "+" : "-";
    g_string_append_printf(lines, "%s%s %s%s\n", sign, definition_kind_name(definition->kind),
                           definition->name, after && after->orphaned ? " (orphan)" : "");
}

char *changes_between(const Topology *before, const Topology *after)
{
    GString *lines = g_string_new(NULL);
    topology_diff(before, after, list_change, lines);
    return g_string_free(lines, false);
}
