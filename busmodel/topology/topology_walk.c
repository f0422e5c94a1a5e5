#include "busmodel/topology/topology_walk.h"
#include "busmodel/topology/attributes.h"

Definition *topology_next_step(const Topology *topology, const Definition *foreign_bus,
                               const char *goal)
{
    const char *next_hop = definition_text(foreign_bus, "next_hop");
    if (next_hop)
        return topology_find(topology, DEFINITION_FOREIGN_BUS, foreign_bus->bus, NULL, next_hop);
    if (strcmp(foreign_bus->name, goal) == 0 || !topology_linked_bus(topology, foreign_bus))
        return NULL;
    return topology_find(topology, DEFINITION_FOREIGN_BUS, foreign_bus->name, NULL, goal);
}

/* Whether the whole way to a foreign bus is in memory. */
static bool is_in_process(const Topology *topology, const Definition *foreign_bus)
{
    const Definition *last = foreign_bus;
    for (int steps = 0; steps < CHAIN_LENGTH_MAX; steps++) {
        const Definition *next = topology_next_step(topology, last, foreign_bus->name);
        if (next == NULL)
            break;
        last = next;
    }
    return strcmp(last->name, foreign_bus->name) == 0 && topology_linked_bus(topology, last);
}

Reference topology_refer(const Topology *topology, const char *bus, const char *target_bus,
                         const char *name)
{
    Reference reference = {.bus = bus};
    if (target_bus && strcmp(target_bus, bus) != 0) {
        reference.foreign = topology_find(topology, DEFINITION_FOREIGN_BUS, bus, NULL, target_bus);
        bool in_process = reference.foreign && is_in_process(topology, reference.foreign);
        reference.bus = in_process ? reference.foreign->name : NULL;
    }
    if (reference.bus && name)
        reference.found = topology_find(topology, DEFINITION_QUEUE, reference.bus, NULL, name);
    return reference;
}

Reference topology_refer_alias(const Topology *topology, const Definition *alias)
{
    return topology_refer(topology, alias->bus, definition_text(alias, "target_bus"),
                          definition_text(alias, "target"));
}

const char *address_destination_name(const Address *address)
{
    if (address->prefix != PREFIX_TOPIC)
        return address->name;
    return address->topic_space ? address->topic_space : DEFAULT_TOPIC_SPACE;
}

Reference topology_refer_address(const Topology *topology, const char *bus, const Address *address)
{
    return topology_refer(topology, bus, address->bus, address_destination_name(address));
}

static void list_reference(GPtrArray *needs, Reference reference)
{
    g_ptr_array_add(needs, reference.foreign);
    g_ptr_array_add(needs, reference.found);
}

static void list_table(GPtrArray *needs, const Topology *topology, const char *bus,
                       const Attribute *table, const json_t *values)
{
    for (const Attribute *attribute = table; attribute->name; attribute++) {
        if (attribute->type != ATTRIBUTE_ADDRESS)
            continue;
        json_t *value = json_object_get(values, attribute->name);
        size_t count = attribute->list ? json_array_size(value) : value != NULL;
        for (size_t i = 0; i < count; i++) {
            const char *text =
                json_string_value(attribute->list ? json_array_get(value, i) : value);
            g_auto(Address) address = {0};
            if (address_parse(text, false, &address, NULL))
                list_reference(needs, topology_refer_address(topology, bus, &address));
        }
    }
}

static void list_addresses(GPtrArray *needs, const Topology *topology, const Definition *definition)
{
    const json_t *rules = json_object_get(definition->attributes, "mediations");
    list_table(needs, topology, definition->bus, ATTRIBUTES, definition->attributes);
    for (size_t i = 0; i < json_array_size(rules); i++)
        list_table(needs, topology, definition->bus, MEDIATION_KEYS, json_array_get(rules, i));
}

/* Appends what `definition` refers to directly, with NULL for what is not there. */
static void list_needs(GPtrArray *needs, const Topology *topology, const Definition *definition)
{
    const char *bus = definition->bus;
    g_ptr_array_add(needs, topology_find(topology, DEFINITION_BUS, bus, NULL, bus));
    if (*definition->scope) {
        bool in_space = definition->kind == DEFINITION_TOPIC;
        DefinitionKind parent = in_space ? DEFINITION_TOPIC_SPACE : DEFINITION_FOREIGN_BUS;
        g_ptr_array_add(needs, topology_find(topology, parent, bus, NULL, definition->scope));
    }
    list_addresses(needs, topology, definition);
    for (const char *const *key = (const char *[]){"hosted_on", "moved_from", "shared_with", NULL};
         *key; key++)
        if (definition_text(definition, *key) != NULL)
            g_ptr_array_add(needs, topology_find(topology, DEFINITION_FOREIGN_BUS, bus, NULL,
                                                 definition_text(definition, *key)));

    if (definition->kind == DEFINITION_BUS) {
        list_reference(needs, topology_refer(topology, bus, NULL, DEFAULT_TOPIC_SPACE));
        list_reference(needs, topology_refer(topology, bus, NULL, SYSTEM_EXCEPTION_DESTINATION));
    } else if (definition->kind == DEFINITION_ALIAS) {
        list_reference(needs, topology_refer_alias(topology, definition));
    } else if (definition->kind == DEFINITION_MAPPING) {
        list_reference(needs,
                       topology_refer(topology, bus, NULL, definition_text(definition, "local")));
    } else if (definition->kind == DEFINITION_FOREIGN_BUS) {
        g_ptr_array_add(needs, topology_linked_bus(topology, definition));
        const Definition *step = definition;
        for (int steps = 0; step && steps < CHAIN_LENGTH_MAX; steps++) {
            Definition *next = topology_next_step(topology, step, definition->name);
            g_ptr_array_add(needs, next);
            step = next;
        }
    }
}

void topology_add_needed(Topology *into, const Topology *from, Definition *definition,
                         bool as_orphans)
{
    g_autoptr(GPtrArray) pending = g_ptr_array_new();
    g_ptr_array_add(pending, definition);
    list_needs(pending, from, definition);
    while (pending->len > 0) {
        Definition *needed = g_ptr_array_remove_index(pending, pending->len - 1);
        if (needed == NULL || g_hash_table_contains(into->definitions, needed->key))
            continue;
        bool mark = as_orphans && needed->origin == ORIGIN_FILE && !needed->orphaned;
        Definition *kept = mark ? definition_copy(needed) : definition_ref(needed);
        if (mark)
            kept->orphaned = true;
        /* Not topology_put: a bus keeps the system destinations that it has. */
        g_hash_table_insert(into->definitions, kept->key, kept);
        list_needs(pending, from, needed);
    }
}
