#include "busmodel/topology/pull_route.h"
#include "busmodel/topology/profile.h"
#include "busmodel/topology/topology_walk.h"

char *pull_target(const Topology *topology, const Definition *pull)
{
    const char *to = definition_text(pull, "to");
    g_auto(Address) from = {0};

    if (g_strcmp0(to, "topic://") != 0 || !address_parse(pull->name, false, &from, NULL) ||
        from.topic_space == NULL)
        return g_strdup(to);
    const Definition *space =
        topology_find(topology, DEFINITION_TOPIC_SPACE, pull->bus, NULL, from.topic_space);
    return space != NULL && space->kind != DEFINITION_QUEUE
               ? address_format(PREFIX_TOPIC, "", NULL, from.topic_space)
               : g_strdup(to);
}

bool pull_keeps_topic(const char *to)
{
    g_auto(Address) address = {0};
    return to != NULL && address_parse(to, false, &address, NULL) &&
           address.prefix == PREFIX_TOPIC && address.name[0] == '\0';
}

static bool is_foreign(const Address *address, const char *bus)
{
    return address->bus != NULL && strcmp(address->bus, bus) != 0;
}

/* Where an alias or a forward routing path sends what is addressed so; or NULL. */
static char *redirection(const Topology *topology, const char *bus, const Address *address)
{
    const char *name = address_destination_name(address);
    const Definition *found =
        is_foreign(address, bus)
            ? topology_find(topology, DEFINITION_FOREIGN_DESTINATION, bus, address->bus, name)
            : topology_find(topology, DEFINITION_QUEUE, bus, NULL, name);
    if (found == NULL)
        return NULL;

    const json_t *path = json_object_get(found->attributes, "forward_routing_path");
    const char *target = definition_text(found, "target");
    const char *target_bus = definition_text(found, "target_bus");
    if (json_array_size(path) > 0)
        return g_strdup(json_string_value(json_array_get(path, json_array_size(path) - 1)));
    if (target == NULL)
        return NULL;
    return address->prefix == PREFIX_TOPIC
               ? address_format(PREFIX_TOPIC, address->name, target_bus, target)
               : address_format(PREFIX_QUEUE, target, target_bus, NULL);
}

/* False if the messages stay on the pull's bus. */
static bool find_foreign_end(const Topology *topology, const Definition *pull, Address *end)
{
    g_autofree char *text = pull_target(topology, pull);

    for (int steps = 0; text != NULL && steps < CHAIN_LENGTH_MAX; steps++) {
        address_clear(end);
        if (!address_parse(text, false, end, NULL))
            return false;
        g_free(text);
        text = redirection(topology, pull->bus, end);
    }
    return text == NULL && is_foreign(end, pull->bus);
}

/* Whether `pull` takes what is sent to `end`, with `topic` where that names none. */
static bool takes(const Topology *topology, const Definition *pull, const Address *end,
                  const char *topic)
{
    const Definition *foreign =
        topology_find(topology, DEFINITION_FOREIGN_BUS, pull->bus, NULL, pull->scope);
    g_auto(Address) from = {0};
    if (foreign == NULL || !address_parse(pull->name, false, &from, NULL))
        return false;
    if (from.prefix != PREFIX_TOPIC && from.prefix != PREFIX_DSUB)
        return end->prefix != PREFIX_TOPIC && strcmp(from.name, end->name) == 0;

    /* Only a JMS provider has topic spaces. */
    const char *space = from.topic_space ? from.topic_space : DEFAULT_TOPIC_SPACE;
    return end->prefix == PREFIX_TOPIC && strcmp(from.name, *end->name ? end->name : topic) == 0 &&
           (!profile_of(foreign)->connector || strcmp(space, address_destination_name(end)) == 0);
}

const Definition *pull_next(const Topology *topology, const Definition *pull)
{
    g_auto(Address) end = {0};
    g_auto(Address) from = {0};

    if (!find_foreign_end(topology, pull, &end) || !address_parse(pull->name, false, &from, NULL))
        return NULL;
    EACH_VALUE (Definition, other, topology->definitions)
        if (other->kind == DEFINITION_PULL && strcmp(other->bus, pull->bus) == 0 &&
            strcmp(other->scope, end.bus) == 0 && takes(topology, other, &end, from.name))
            return other;
    return NULL;
}

const Definition *pull_of_hosted_queue(const Topology *topology, const Definition *queue,
                                       const char *old_bus)
{
    const Definition *pull = NULL;
    for (AddressPrefix prefix = PREFIX_NONE; pull == NULL && prefix <= PREFIX_QUEUE; prefix++) {
        g_autofree char *from = address_format(prefix, queue->name, NULL, NULL);
        pull = topology_find(topology, DEFINITION_PULL, queue->bus, old_bus, from);
    }
    return pull;
}
