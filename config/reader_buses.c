/* Reads `buses:` into a topology, and puts the topology's problems at their positions in the file.
 */
#include "config/reader.h"

typedef struct {
    Reader *reader;
    Topology *topology;
    GHashTable *entries; /* The YamlNode of each Definition. */
    GPtrArray *bus_names;
} BusReader;

static Shape shape_of(const LayoutSection *section, const char *what)
{
    Shape shape = {.what = what, .tables = {ATTRIBUTES}, .kinds = KIND_BIT(section->kind)};
    size_t count = 0;
    shape.others[count++] = section->name_key;
    if (section->scope_key)
        shape.others[count++] = section->scope_key;
    for (const LayoutSection *child = SECTIONS; child->key; child++)
        if (child->parent == section->kind)
            shape.others[count++] = child->key;
    g_assert(count < SHAPE_OTHERS_MAX);
    return shape;
}

/* A name that is not allowed is still returned, so that references to it raise no second error. */
static const char *read_name(Reader *reader, const YamlNode *entry, const char *key,
                             DefinitionKind kind, const char *what, const json_t *values)
{
    const YamlNode *member = node_member(entry, key);
    if (member == NULL) {
        bool misspelt = json_object_get(values, key) != NULL;
        if (!misspelt)
            report_add(reader->errors, entry->position, NULL, "%s needs the key '%s'", what, key);
        return NULL;
    }
    const char *name = reader_text(reader, member);
    g_autoptr(GError) error = NULL;
    if (name && !name_check(kind, name, &error))
        report_add(reader->errors, member->position, NULL, "%s", error->message);
    return name;
}

static bool add_definition(BusReader *loading, Definition *definition, const YamlNode *entry,
                           const char *name_key)
{
    const Definition *other = g_hash_table_lookup(loading->topology->definitions, definition->key);
    const YamlNode *first = g_hash_table_lookup(loading->entries, other);
    if (first) {
        g_autofree char *subject = definition_describe(definition);
        bool same_kind = other->kind == definition->kind;
        report_add(loading->reader->errors, reader_position(entry, name_key),
                   same_kind ? NULL : "the queues, topic spaces and aliases of a bus share names",
                   "%s is a duplicate: the %s on line %u has the same name", subject,
                   definition_kind_words(other->kind), first->position.line);
        return false;
    }
    topology_put(loading->topology, definition_ref(definition));
    g_hash_table_insert(loading->entries, definition, (void *)entry);
    if (definition->kind == DEFINITION_BUS)
        g_ptr_array_add(loading->bus_names, definition->name);
    return true;
}

static void read_section(BusReader *loading, const YamlNode *list, const LayoutSection *section,
                         const Definition *parent, bool keep);

/* Without `keep`, the entry is only checked: its parent has no usable name. */
// NOLINTNEXTLINE(misc-no-recursion): sections nest three deep.
static void read_entry(BusReader *loading, const YamlNode *entry, const LayoutSection *section,
                       const Definition *parent, bool keep)
{
    Reader *reader = loading->reader;
    const char *words = definition_kind_words(section->kind);
    g_autofree char *what = g_strconcat(strchr("aeiou", *words) ? "an " : "a ", words, NULL);
    if (!reader_expect_map(reader, entry, what, section->name_key))
        return;
    Shape shape = shape_of(section, what);
    json_auto_t *values = reader_map(reader, entry, &shape);
    const char *name = read_name(reader, entry, section->name_key, section->kind, what, values);
    const char *scope = parent && parent->kind != DEFINITION_BUS ? parent->name : "";
    if (section->scope_key)
        scope = read_name(reader, entry, section->scope_key, DEFINITION_BUS, what, values);

    keep = keep && name && scope;
    name = name ? name : "";
    g_autoptr(Definition) definition =
        definition_new(section->kind, parent ? parent->bus : name, scope, name, ORIGIN_FILE);
    json_object_update(definition->attributes, values);
    keep = keep && add_definition(loading, definition, entry, section->name_key);

    for (const LayoutSection *child = SECTIONS; child->key; child++)
        if (child->parent == section->kind)
            read_section(loading, node_member(entry, child->key), child, definition, keep);
}

// NOLINTNEXTLINE(misc-no-recursion)
static void read_section(BusReader *loading, const YamlNode *list, const LayoutSection *section,
                         const Definition *parent, bool keep)
{
    if (list && reader_expect_list(loading->reader, list))
        for (const YamlNode *entry = list->first; entry; entry = entry->next)
            read_entry(loading, entry, section, parent, keep);
}

/* Whether the problem may only follow from a value that has been reported already. */
static bool is_consequence(const BusReader *loading, const Definition *definition,
                           const char *attribute)
{
    static const char *const WAYS[] = {"kind", "url", "next_hop", "inbound"};
    if (attribute && json_is_null(json_object_get(definition->attributes, attribute)))
        return true;
    const Definition *foreign = definition;
    if (definition->kind == DEFINITION_PULL || definition->kind == DEFINITION_MAPPING)
        foreign = attribute ? NULL
                            : topology_find(loading->topology, DEFINITION_FOREIGN_BUS,
                                            definition->bus, NULL, definition->scope);
    for (size_t i = 0; foreign && i < G_N_ELEMENTS(WAYS); i++)
        if (json_is_null(json_object_get(foreign->attributes, WAYS[i])))
            return true;
    return definition->kind == DEFINITION_ALIAS &&
           json_is_null(json_object_get(definition->attributes, "target_bus"));
}

static void locate_problem(void *context, const Definition *definition, const char *attribute,
                           const char *message, const char *hint)
{
    BusReader *loading = context;
    const YamlNode *entry = g_hash_table_lookup(loading->entries, definition);
    if (entry && !is_consequence(loading, definition, attribute))
        report_add(loading->reader->errors, reader_position(entry, attribute), hint, "%s", message);
}

Topology *reader_buses(Reader *reader, const YamlNode *buses, GPtrArray *names)
{
    g_autoptr(GHashTable) entries = g_hash_table_new(NULL, NULL);
    BusReader loading = {reader, topology_new(), entries, names};
    read_section(&loading, buses, &SECTIONS[0], NULL, true);
    topology_check(loading.topology, locate_problem, &loading);
    return loading.topology;
}
