/* Writes settings and a topology as the YAML that loads back to them. */
#include "busmodel/topology/topology_walk.h"
#include "config/layout.h"
#include "config/settings.h"
#include "config/yaml_emit.h"

static void put_text(json_t *map, const char *key, const char *text)
{
    g_autofree char *valid = text ? g_utf8_make_valid(text, -1) : NULL;
    if (valid)
        json_object_set_new(map, key, json_string(valid));
}

/* Takes `value`, a map or a list, and leaves it out if it is empty. */
static void put_unless_empty(json_t *map, const char *key, json_t *value)
{
    if (json_object_size(value) + json_array_size(value) > 0)
        json_object_set(map, key, value);
    json_decref(value);
}

/* A size is written with its unit, if it has one. */
static void put_value(json_t *map, const Attribute *attribute, json_t *value)
{
    g_autofree char *size =
        attribute->type == ATTRIBUTE_SIZE ? attribute_format(attribute, value) : NULL;
    if (size && g_str_has_suffix(size, "B"))
        put_text(map, attribute->name, size);
    else
        json_object_set(map, attribute->name, value);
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

static bool is_implicit(GHashTable *lists, const Definition *definition)
{
    return definition->origin == ORIGIN_SYSTEM && json_object_size(definition->attributes) == 0 &&
           children_of(lists, section_of(DEFINITION_TOPIC), definition) == NULL;
}

// NOLINTNEXTLINE(misc-no-recursion): sections nest three deep.
static void put_section(json_t *map, GHashTable *lists, const LayoutSection *section,
                        const Definition *parent)
{
    const GPtrArray *list = children_of(lists, section, parent);
    json_t *entries = json_array();
    for (guint i = 0; list && i < list->len; i++) {
        const Definition *definition = list->pdata[i];
        if (is_implicit(lists, definition))
            continue;
        json_t *entry = json_object();
        put_text(entry, section->name_key, definition->name);
        if (section->scope_key)
            put_text(entry, section->scope_key, definition->scope);
        for (const Attribute *attribute = ATTRIBUTES; attribute->name; attribute++) {
            json_t *value = json_object_get(definition->attributes, attribute->name);
            if (value)
                put_value(entry, attribute, value);
        }
        for (const LayoutSection *child = SECTIONS; child->key; child++)
            if (child->parent == section->kind)
                put_section(entry, lists, child, definition);
        json_array_append_new(entries, entry);
    }
    put_unless_empty(map, section->key, entries);
}

char *settings_export_with_buses(json_t *file, const Topology *topology)
{
    g_autoptr(Topology) wanted = topology_new();
    EACH_VALUE (Definition, definition, topology->definitions)
        if (!definition->orphaned && definition->origin != ORIGIN_SYSTEM)
            topology_add_needed(wanted, topology, definition, false);
    g_autoptr(GHashTable) lists = group_into_lists(wanted);
    put_section(file, lists, &SECTIONS[0], NULL);
    return yaml_from_json(file);
}

static json_t *with_tls(json_t *map, const TlsSettings *tls)
{
    put_text(map, "certificate_file", tls->certificate_file);
    put_text(map, "key_file", tls->key_file);
    put_text(map, "ca_file", tls->ca_file);
    return map;
}

static json_t *listeners_to_json(const GPtrArray *listeners)
{
    json_t *entries = json_array();
    for (guint i = 0; i < listeners->len; i++) {
        const ListenerSettings *listener = listeners->pdata[i];
        json_t *entry = json_object();
        put_text(entry, "url", listener->url);
        put_text(entry, "bus", listener->bus);
        put_text(entry, "dialect",
                 listener->dialect == dialect_named(NULL) ? NULL : listener->dialect->name);
        if (listener->anonymous)
            json_object_set_new(entry, "anonymous", json_true());
        if (listener->origins)
            json_object_set(entry, "origins", listener->origins);
        json_array_append_new(entries, with_tls(entry, &listener->tls));
    }
    return entries;
}

/* Only those that differ from their defaults. */
static json_t *limits_to_json(Limits limits)
{
    Limits defaults = LIMITS_DEFAULT;
    json_t *map = json_object();
    for (const Attribute *key = LIMIT_KEYS; key->name; key++) {
        json_auto_t *value = json_integer(*limit_member(&limits, key));
        if (json_integer_value(value) != *limit_member(&defaults, key))
            put_value(map, key, value);
    }
    return map;
}

static json_t *history_to_json(const HistorySettings *history)
{
    json_t *map = json_object(), *names = json_array();
    json_auto_t *size = json_integer(history->max_size);
    if (history->keep_days != HISTORY_DEFAULT.keep_days)
        json_object_set_new(map, "keep_days", json_integer(history->keep_days));
    if (history->max_size != HISTORY_DEFAULT.max_size)
        put_value(map, &(Attribute){.name = "max_size", .type = ATTRIBUTE_SIZE}, size);
    for (char **name = history->properties; name != NULL && *name != NULL; name++)
        json_array_append_new(names, json_string(*name));
    put_unless_empty(map, "properties", names);
    return map;
}

char *settings_export(const Settings *settings, const Topology *topology)
{
    json_auto_t *file = json_object();
    g_autofree char *http = settings->http.host ? host_port_format(&settings->http) : NULL;
    put_text(file, "data_dir", settings->data_dir);
    put_text(file, "store", settings->store);
    put_text(file, "http", http);
    put_unless_empty(file, "http_tls", with_tls(json_object(), &settings->http_tls));
    if (settings->log_level != log_level_from_key(NULL))
        put_text(file, "log_level", log_level_to_key(settings->log_level));
    put_text(file, "log_format", settings->log_json ? "json" : NULL);
    put_unless_empty(file, "limits", limits_to_json(settings->limits));
    put_unless_empty(file, "history", history_to_json(&settings->history));
    put_unless_empty(file, "login", json_incref(settings->login));
    json_object_set_new(file, "listeners", listeners_to_json(settings->listeners));
    return settings_export_with_buses(file, topology);
}
