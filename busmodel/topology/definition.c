/* One definition, and its stored form. */
#include "busmodel/topology/attributes.h"

/* `name` and `key` are in users' stores, so they never change. */
static const struct {
    const char *name, *key, *words;
} KINDS[DEFINITION_KINDS] = {
    [DEFINITION_BUS] = {"bus", "bus", "bus"},
    [DEFINITION_QUEUE] = {"queue", "destination", "queue"},
    [DEFINITION_TOPIC_SPACE] = {"topic-space", "destination", "topic space"},
    [DEFINITION_ALIAS] = {"alias", "destination", "alias"},
    [DEFINITION_FOREIGN_BUS] = {"foreign-bus", "foreign-bus", "foreign bus"},
    [DEFINITION_FOREIGN_DESTINATION] = {"foreign", "foreign", "foreign destination"},
    [DEFINITION_PULL] = {"pull", "pull", "pull"},
    [DEFINITION_MAPPING] = {"mapping", "mapping", "topic space mapping"},
    [DEFINITION_TOPIC] = {"topic", "topic", "topic"},
};

static const char *const ORIGINS[] = {
    [ORIGIN_FILE] = "file", [ORIGIN_CLI] = "cli", [ORIGIN_SYSTEM] = "system"};

char *definition_key(DefinitionKind kind, const char *bus, const char *scope, const char *name)
{
    /* No name holds a tab. */
    return g_strjoin("\t", KINDS[kind].key, bus, scope ? scope : "", name, NULL);
}

Definition *definition_new(DefinitionKind kind, const char *bus, const char *scope,
                           const char *name, Origin origin)
{
    Definition *definition = g_rc_box_new(Definition);
    *definition = (Definition){
        .kind = kind,
        .bus = g_strdup(bus),
        .scope = g_strdup(scope ? scope : ""),
        .name = g_strdup(name),
        .key = definition_key(kind, bus, scope, name),
        .attributes = json_object(),
        .origin = origin,
    };
    return definition;
}

Definition *definition_copy(const Definition *definition)
{
    Definition *copy = definition_new(definition->kind, definition->bus, definition->scope,
                                      definition->name, definition->origin);
    json_decref(copy->attributes);
    copy->attributes = json_deep_copy(definition->attributes);
    copy->orphaned = definition->orphaned;
    return copy;
}

Definition *definition_ref(Definition *definition)
{
    return g_rc_box_acquire(definition);
}

static void definition_clear(void *pointer)
{
    Definition *definition = pointer;
    g_free(definition->bus);
    g_free(definition->scope);
    g_free(definition->name);
    g_free(definition->key);
    json_decref(definition->attributes);
}

void definition_unref(Definition *definition)
{
    if (definition)
        g_rc_box_release_full(definition, definition_clear);
}

void definition_replace(Definition **slot, Definition *definition)
{
    definition_ref(definition);
    definition_unref(*slot);
    *slot = definition;
}

bool definition_equal(const Definition *a, const Definition *b)
{
    return a == b || (a->kind == b->kind && a->origin == b->origin && a->orphaned == b->orphaned &&
                      strcmp(a->key, b->key) == 0 && json_equal(a->attributes, b->attributes));
}

int definition_compare(const Definition *a, const Definition *b)
{
    int order = strcmp(a->bus, b->bus);
    if (order == 0)
        order = (int)a->kind - (int)b->kind;
    if (order == 0)
        order = strcmp(a->scope, b->scope);
    return order ? order : strcmp(a->name, b->name);
}

const char *definition_kind_name(DefinitionKind kind)
{
    return KINDS[kind].name;
}

const char *definition_kind_words(DefinitionKind kind)
{
    return KINDS[kind].words;
}

char *definition_describe(const Definition *definition)
{
    g_autofree char *name = text_quote(definition->name);
    return g_strdup_printf("%s %s", definition_kind_words(definition->kind), name);
}

const char *definition_text(const Definition *definition, const char *attribute)
{
    return json_string_value(json_object_get(definition->attributes, attribute));
}

bool definition_flag(const Definition *definition, const char *attribute)
{
    return json_is_true(json_object_get(definition->attributes, attribute));
}

json_t *definition_to_json(const Definition *definition)
{
    return json_pack("{ss ss ss ss ss sb so}", "kind", KINDS[definition->kind].name, "bus",
                     definition->bus, "scope", definition->scope, "name", definition->name,
                     "origin", ORIGINS[definition->origin], "orphaned", definition->orphaned,
                     "attributes", json_deep_copy(definition->attributes));
}

Definition *definition_from_json(json_t *json, GError **error)
{
    const char *kind_name = NULL, *bus = NULL, *scope = NULL, *name = NULL, *origin_name = NULL;
    int orphaned = 0;
    json_t *attributes = NULL;
    json_unpack(json, "{ss ss ss ss ss sb so}", "kind", &kind_name, "bus", &bus, "scope", &scope,
                "name", &name, "origin", &origin_name, "orphaned", &orphaned, "attributes",
                &attributes);
    size_t kind = 0, origin = 0;
    while (kind < DEFINITION_KINDS && g_strcmp0(kind_name, KINDS[kind].name) != 0)
        kind++;
    while (origin < G_N_ELEMENTS(ORIGINS) && g_strcmp0(origin_name, ORIGINS[origin]) != 0)
        origin++;
    if (!json_is_object(attributes) || kind == DEFINITION_KINDS ||
        origin == G_N_ELEMENTS(ORIGINS)) {
        bus_fail(error, BUS_ERROR_INVALID, "a definition is incomplete or of an unknown kind");
        return NULL;
    }

    g_autoptr(Definition) definition = definition_new(kind, bus, scope, name, origin);
    definition->orphaned = orphaned;
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (attributes, key, value)
        if (!definition_set(definition, key, value, error))
            return NULL;
    return g_steal_pointer(&definition);
}
