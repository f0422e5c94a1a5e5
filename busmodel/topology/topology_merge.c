/* Who owns a definition: the file, the command line, or the messages left in it. */
#include "busmodel/topology/attributes.h"
#include "busmodel/topology/topology_walk.h"

typedef struct {
    DefinitionDepth *measure;
    void *context;
} DepthQuery;

static uint64_t depth_of(DepthQuery depth, const Definition *definition)
{
    return depth.measure ? depth.measure(depth.context, definition) : 0;
}

/* Adds to `result` what must outlive its place in the file. */
static void keep_leftovers(Topology *result, const Topology *current, DepthQuery depth)
{
    EACH_VALUE (Definition, old, current->definitions) {
        const Definition *placed = g_hash_table_lookup(result->definitions, old->key);
        if (old->origin == ORIGIN_CLI && (placed == NULL || placed->origin == ORIGIN_SYSTEM))
            topology_put(result, definition_ref(old));
    }
    EACH_VALUE (Definition, old, current->definitions) {
        const Definition *placed = g_hash_table_lookup(result->definitions, old->key);
        if (placed ? placed == old && old->origin == ORIGIN_CLI : depth_of(depth, old) > 0)
            topology_add_needed(result, current, old, true);
    }
    /* An orphaned topic space keeps the roles of its topics. */
    EACH_VALUE (Definition, old, current->definitions) {
        if (old->kind != DEFINITION_TOPIC)
            continue;
        const Definition *space =
            topology_find(result, DEFINITION_TOPIC_SPACE, old->bus, NULL, old->scope);
        if (space && space->orphaned)
            topology_add_needed(result, current, old, true);
    }
}

static bool outranks_file(const Definition *old, const Definition *from_file)
{
    if (old->origin == ORIGIN_FILE)
        return false;
    /* A system destination that the file only implies does not replace the existing one. */
    return from_file->origin == ORIGIN_SYSTEM ||
           (old->origin == ORIGIN_CLI && old->kind == from_file->kind &&
            json_equal(old->attributes, from_file->attributes));
}

static bool check_replaceable(const Definition *old, const Definition *replacement,
                              DepthQuery depth, GError **error)
{
    uint64_t messages = old->kind == replacement->kind ? 0 : depth_of(depth, old);
    if (messages == 0)
        return true;
    g_autofree char *subject = definition_describe(old);
    g_autofree char *bus = text_quote(old->bus);
    return bus_fail(error, BUS_ERROR_IN_USE,
                    "%s on bus %s holds %" G_GUINT64_FORMAT " message%s, so the file cannot change "
                    "its kind to %s; drain, move or purge them first",
                    subject, bus, messages, messages == 1 ? "" : "s",
                    definition_kind_words(replacement->kind));
}

Topology *topology_merge_file(const Topology *current, const Topology *file,
                              DefinitionDepth *measure, void *context, GError **error)
{
    DepthQuery depth = {measure, context};
    g_autoptr(Topology) result = topology_new();
    EACH_VALUE (Definition, definition, file->definitions) {
        Definition *old = g_hash_table_lookup(current->definitions, definition->key);
        if (old && !check_replaceable(old, definition, depth, error))
            return NULL;
        bool keep = old && (definition_equal(old, definition) || outranks_file(old, definition));
        Definition *chosen = definition_ref(keep ? old : definition);
        g_hash_table_insert(result->definitions, chosen->key, chosen);
    }
    keep_leftovers(result, current, depth);
    if (!topology_validate(result, error)) {
        g_prefix_error(error, "the file conflicts with definitions made on the command line:\n");
        return NULL;
    }
    return g_steal_pointer(&result);
}

Topology *topology_sweep_orphans(const Topology *current, DefinitionDepth *measure, void *context)
{
    g_autoptr(Topology) result = topology_new();
    EACH_VALUE (Definition, definition, current->definitions) {
        const Definition *owner = definition;
        if (definition->origin == ORIGIN_SYSTEM)
            owner = topology_find(current, DEFINITION_BUS, definition->bus, NULL, definition->bus);
        if (owner && !owner->orphaned)
            g_hash_table_insert(result->definitions, definition->key, definition_ref(definition));
    }
    keep_leftovers(result, current, (DepthQuery){measure, context});
    if (g_hash_table_size(result->definitions) == g_hash_table_size(current->definitions))
        return NULL;
    return g_steal_pointer(&result);
}
