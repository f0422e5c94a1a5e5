/* Writes settings and a topology as the YAML that loads back to them. */
#include "busmodel/topology/topology_walk.h"
#include "config/layout.h"
#include "config/settings.h"
#include "config/yaml_tree.h"

enum { INDENT = 2 };

static void put_key(GString *out, int indent, const char *key)
{
    g_string_append_printf(out, "%*s%s: ", indent, "", key);
}

static void put_text(GString *out, int indent, const char *key, const char *text)
{
    if (text == NULL)
        return;
    put_key(out, indent, key);
    yaml_append_text(out, text);
    g_string_append_c(out, '\n');
}

/* The first key of a list's entry, whose other keys stand at `indent`. */
static void put_first(GString *out, int indent, const char *key, const char *text)
{
    g_string_append_printf(out, "%*s- ", indent - INDENT, "");
    put_text(out, 0, key, text);
}

static void put_value(GString *out, int indent, const Attribute *attribute, const json_t *value)
{
    put_key(out, indent, attribute->name);
    if (json_is_string(value)) {
        yaml_append_text(out, json_string_value(value));
    } else if (json_is_array(value)) {
        g_string_append_c(out, '[');
        for (size_t i = 0; i < json_array_size(value); i++) {
            g_string_append(out, i ? ", " : "");
            yaml_append_text(out, json_string_value(json_array_get(value, i)));
        }
        g_string_append_c(out, ']');
    } else {
        g_autofree char *text = attribute_format(attribute, value);
        g_string_append(out, text);
    }
    g_string_append_c(out, '\n');
}

/* Names the list that holds these definitions. Entries that carry their scope share one list. */
static char *list_key(const LayoutSection *section, const char *bus, const char *scope)
{
    return definition_key(section->kind, section->kind == DEFINITION_BUS ? "" : bus,
                          section->scope_key ? NULL : scope, section->key);
}

static const LayoutSection *section_of(DefinitionKind kind)
{
    const LayoutSection *section = SECTIONS;
    while (section->kind != kind)
        section++;
    return section;
}

static GHashTable *group_into_lists(const Topology *topology)
{
    GHashTable *lists = name_table_new(g_free, (GDestroyNotify)g_ptr_array_unref);
    g_autoptr(GPtrArray) sorted = topology_sorted(topology);
    for (guint i = 0; i < sorted->len; i++) {
        Definition *definition = sorted->pdata[i];
        g_autofree char *key =
            list_key(section_of(definition->kind), definition->bus, definition->scope);
        GPtrArray *list = g_hash_table_lookup(lists, key);
        if (list == NULL) {
            list = g_ptr_array_new();
            g_hash_table_insert(lists, g_steal_pointer(&key), list);
        }
        g_ptr_array_add(list, definition);
    }
    return lists;
}

static const GPtrArray *children_of(GHashTable *lists, const LayoutSection *section,
                                    const Definition *parent)
{
    const char *scope = parent && parent->kind != DEFINITION_BUS ? parent->name : NULL;
    g_autofree char *key = list_key(section, parent ? parent->bus : "", scope);
    return g_hash_table_lookup(lists, key);
}

static bool goes_without_saying(GHashTable *lists, const Definition *definition)
{
    return definition->origin == ORIGIN_SYSTEM && json_object_size(definition->attributes) == 0 &&
           children_of(lists, section_of(DEFINITION_TOPIC), definition) == NULL;
}

// NOLINTNEXTLINE(misc-no-recursion): sections nest three deep.
static void put_section(GString *out, int indent, GHashTable *lists, const LayoutSection *section,
                        const Definition *parent)
{
    const GPtrArray *list = children_of(lists, section, parent);
    int inner = indent + 2 * INDENT;
    bool started = false;
    for (guint i = 0; list && i < list->len; i++) {
        const Definition *definition = list->pdata[i];
        if (goes_without_saying(lists, definition))
            continue;
        if (!started)
            g_string_append_printf(out, "%*s%s:\n", indent, "", section->key);
        started = true;
        put_first(out, inner, section->name_key, definition->name);
        if (section->scope_key)
            put_text(out, inner, section->scope_key, definition->scope);
        for (const Attribute *attribute = ATTRIBUTES; attribute->name; attribute++) {
            const json_t *value = json_object_get(definition->attributes, attribute->name);
            if (value)
                put_value(out, inner, attribute, value);
        }
        for (const LayoutSection *child = SECTIONS; child->key; child++)
            if (child->parent == section->kind)
                put_section(out, inner, lists, child, definition);
    }
}

char *settings_export_buses(const Topology *topology)
{
    g_autoptr(Topology) wanted = topology_new();
    EACH_VALUE (Definition, definition, topology->definitions)
        if (!definition->orphaned && definition->origin != ORIGIN_SYSTEM)
            topology_add_needed(wanted, topology, definition, false);
    g_autoptr(GHashTable) lists = group_into_lists(wanted);
    GString *out = g_string_new(NULL);
    put_section(out, 0, lists, &SECTIONS[0], NULL);
    return g_string_free(out, false);
}

static void put_tls(GString *out, int indent, const TlsSettings *tls)
{
    put_text(out, indent, "certificate_file", tls->certificate_file);
    put_text(out, indent, "key_file", tls->key_file);
    put_text(out, indent, "ca_file", tls->ca_file);
}

static void put_listeners(GString *out, const GPtrArray *listeners)
{
    g_string_append(out, listeners->len ? "listeners:\n" : "listeners: []\n");
    for (guint i = 0; i < listeners->len; i++) {
        const ListenerSettings *listener = listeners->pdata[i];
        put_first(out, 2 * INDENT, "url", listener->url);
        put_text(out, 2 * INDENT, "bus", listener->bus);
        put_text(out, 2 * INDENT, "dialect", listener->mqlight ? "mqlight" : NULL);
        if (listener->anonymous)
            g_string_append_printf(out, "%*sanonymous: true\n", 2 * INDENT, "");
        put_tls(out, 2 * INDENT, &listener->tls);
    }
}

static void put_limits(GString *out, Limits limits)
{
    Limits defaults = LIMITS_DEFAULT;
    if (memcmp(&limits, &defaults, sizeof limits) != 0)
        g_string_append(out, "limits:\n");
    for (const Attribute *key = LIMIT_KEYS; key->name; key++) {
        json_auto_t *value = json_integer(*limit_member(&limits, key));
        if (json_integer_value(value) != *limit_member(&defaults, key))
            put_value(out, INDENT, key, value);
    }
}

char *settings_export(const Settings *settings, const Topology *topology)
{
    GString *out = g_string_new(NULL);
    g_autofree char *http = settings->http.host ? host_port_format(&settings->http) : NULL;
    put_text(out, 0, "data_dir", settings->data_dir);
    put_text(out, 0, "store", settings->store);
    put_text(out, 0, "http", http);
    if (settings->http_tls.certificate_file)
        g_string_append(out, "http_tls:\n");
    put_tls(out, INDENT, &settings->http_tls);
    if (settings->log_level != log_level_from_key(NULL))
        put_text(out, 0, "log_level", log_level_to_key(settings->log_level));
    put_text(out, 0, "log_format", settings->log_json ? "json" : NULL);
    put_limits(out, settings->limits);
    put_listeners(out, settings->listeners);
    g_autofree char *buses = settings_export_buses(topology);
    return g_string_free(g_string_append(out, buses), false);
}
