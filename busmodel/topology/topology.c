#include "busmodel/topology/topology.h"

Topology *topology_new(void)
{
    Topology *topology = g_new(Topology, 1);
    topology->definitions = name_table_new(NULL, (GDestroyNotify)definition_unref);
    return topology;
}

Topology *topology_copy(const Topology *topology)
{
    Topology *copy = topology_new();
    EACH_VALUE (Definition, definition, topology->definitions)
        g_hash_table_insert(copy->definitions, definition->key, definition_ref(definition));
    return copy;
}

void topology_free(Topology *topology)
{
    if (topology == NULL)
        return;
    g_hash_table_unref(topology->definitions);
    g_free(topology);
}

static void add_system_destination(Topology *topology, DefinitionKind kind, const char *bus,
                                   const char *name)
{
    if (topology_find(topology, kind, bus, NULL, name))
        return;
    Definition *definition = definition_new(kind, bus, NULL, name, ORIGIN_SYSTEM);
    g_hash_table_insert(topology->definitions, definition->key, definition);
}

void topology_put(Topology *topology, Definition *definition)
{
    g_hash_table_replace(topology->definitions, definition->key, definition);
    if (definition->kind != DEFINITION_BUS)
        return;
    add_system_destination(topology, DEFINITION_TOPIC_SPACE, definition->bus, DEFAULT_TOPIC_SPACE);
    add_system_destination(topology, DEFINITION_QUEUE, definition->bus,
                           SYSTEM_EXCEPTION_DESTINATION);
}

void topology_remove(Topology *topology, const Definition *definition)
{
    g_hash_table_remove(topology->definitions, definition->key);
}

Definition *topology_find(const Topology *topology, DefinitionKind kind, const char *bus,
                          const char *scope, const char *name)
{
    g_autofree char *key = definition_key(kind, bus, scope, name);
    return g_hash_table_lookup(topology->definitions, key);
}

static int compare_elements(const void *a, const void *b)
{
    return definition_compare(*(Definition *const *)a, *(Definition *const *)b);
}

GPtrArray *topology_sorted(const Topology *topology)
{
    GPtrArray *sorted = g_ptr_array_sized_new(g_hash_table_size(topology->definitions));
    EACH_VALUE (Definition, definition, topology->definitions)
        g_ptr_array_add(sorted, definition);
    g_ptr_array_sort(sorted, compare_elements);
    return sorted;
}

void topology_diff(const Topology *before, const Topology *after, TopologyChange *visit,
                   void *context)
{
    g_autoptr(GPtrArray) changed = g_ptr_array_new();
    EACH_VALUE (Definition, old, before->definitions)
        if (!g_hash_table_contains(after->definitions, old->key))
            g_ptr_array_add(changed, old);
    EACH_VALUE (Definition, definition, after->definitions) {
        const Definition *old = g_hash_table_lookup(before->definitions, definition->key);
        if (old == NULL || !definition_equal(old, definition))
            g_ptr_array_add(changed, definition);
    }
    g_ptr_array_sort(changed, compare_elements);
    for (guint i = 0; i < changed->len; i++) {
        const char *key = ((Definition *)changed->pdata[i])->key;
        visit(context, g_hash_table_lookup(before->definitions, key),
              g_hash_table_lookup(after->definitions, key));
    }
}
