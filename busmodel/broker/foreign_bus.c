#include "busmodel/broker/foreign_bus.h"
#include "busmodel/bus/state.h"
#include "busmodel/foreign/duplicate_filter.h"
#include "busmodel/foreign/engines.h"
#include "busmodel/foreign/forward.h"
#include "busmodel/foreign/high_water_marks.h"
#include "busmodel/foreign/publication_filter.h"
#include "busmodel/foreign/remote_subscriptions.h"
#include "busmodel/foreign/reroute.h"
#include "busmodel/mapping/mapping.h"
#include "busmodel/routing/publish.h"
#include "busmodel/topology/pull_route.h"

static void free_rule(gpointer item)
{
    PullRule *rule = item;
    g_free(rule->from);
    g_free(rule->to);
    g_free(rule->selector);
    g_free(rule->source);
    g_free(rule->seen_as);
    g_free(rule);
}

void foreign_bus_build(Bus *bus, Definition *definition)
{
    Broker *broker = bus->broker;
    ForeignBus *foreign = bus_foreign(bus, definition->name);
    if (foreign == NULL) {
        foreign = g_new(ForeignBus, 1);
        *foreign = (ForeignBus){.bus = bus,
                                .name = g_strdup(definition->name),
                                .key = g_strdup(definition->name),
                                .engines = g_ptr_array_new(),
                                .xmitqs = name_table_new(NULL, NULL),
                                .pulls = name_table_new(NULL, free_rule),
                                .mappings = name_table_new(NULL, NULL)};
        g_autofree char *key = bus_record_key(bus, foreign->name);
        foreign->stopped = broker_record(broker, RECORD_STOPPED_LINK, key) != NULL;
        g_hash_table_insert(bus->foreign_buses, foreign->name, foreign);
    }
    foreign->policy = policy_of(definition);
    reroute_define(foreign, definition);
    foreign->in_process =
        foreign->mode == FOREIGN_IN_PROCESS ? broker_bus(broker, foreign->name) : NULL;
    g_hash_table_remove_all(foreign->pulls);
}

static void add_rule(ForeignBus *foreign, const Definition *pull)
{
    g_autofree char *to = pull_target(foreign->bus->broker->topology, pull);
    foreign_add_pull(foreign, pull->name, to)->selector =
        g_strdup(definition_text(pull, "selector"));
}

/* The old bus's publications come by a pull of all topics. Ours go there when they are published.
 */
static void share(Destination *space)
{
    const char *name = definition_text(space->definition, "shared_with");
    ForeignBus *old_bus = name ? bus_foreign(space->bus, name) : NULL;
    space->shared_with = old_bus ? old_bus->name : NULL;
    if (old_bus == NULL)
        return;
    g_autofree char *from = address_format(PREFIX_TOPIC, "//.", NULL, space->name);
    g_autofree char *to = address_format(PREFIX_TOPIC, "", NULL, space->name);
    foreign_add_pull(old_bus, from, to)->seen_as = publish_seen_name(space, NULL);
}

void foreign_buses_complete(Broker *broker)
{
    EACH_VALUE (Definition, definition, broker->topology->definitions) {
        Bus *bus = broker_bus(broker, definition->bus);
        if (definition->kind == DEFINITION_FOREIGN_BUS) {
            const char *next_hop = definition_text(definition, "next_hop");
            bus_foreign(bus, definition->name)->next_hop =
                next_hop ? bus_foreign(bus, next_hop) : NULL;
        } else if (definition->kind == DEFINITION_PULL && bus_foreign(bus, definition->scope)) {
            add_rule(bus_foreign(bus, definition->scope), definition);
        } else if (definition->kind == DEFINITION_TOPIC_SPACE) {
            share(bus_destination(bus, definition->name));
        }
    }
    mappings_build(broker);
}

void foreign_bus_delete(ForeignBus *foreign)
{
    Broker *broker = foreign->bus->broker;
    if (broker->hooks.foreign_bus_removed != NULL)
        broker->hooks.foreign_bus_removed(broker->hooks.context, foreign);
    engines_delete(foreign);
    g_autoptr(GList) xmitqs = g_hash_table_get_values(foreign->xmitqs);
    for (GList *node = xmitqs; node != NULL; node = node->next)
        xmitq_delete(node->data);
    g_autofree char *key = bus_record_key(foreign->bus, foreign->name);
    if (foreign->stopped)
        broker_put_record(broker, RECORD_STOPPED_LINK, key, NULL);
    g_hash_table_remove(foreign->bus->foreign_buses, foreign->name);
    g_hash_table_unref(foreign->xmitqs);
    g_hash_table_unref(foreign->pulls);
    g_hash_table_unref(foreign->mappings);
    definition_unref(foreign->definition);
    g_clear_pointer(&foreign->former, definition_unref);
    g_free(foreign->name);
    g_free(foreign->key);
    g_free(foreign);
}

/* Each key below starts with a bus, and most go on with a foreign bus. */
static ForeignBus *foreign_of(const Broker *broker, char **key)
{
    const Bus *bus = g_strv_length(key) >= 2 ? broker_bus(broker, key[0]) : NULL;
    return bus ? engine_of_key(bus, key[1]) : NULL;
}

/* A peer may go on sending without a foreign bus entry, so what it has sent stays known. */
static bool has_bus(Broker *broker, char **key, const json_t *value)
{
    return key[0] != NULL && broker_bus(broker, key[0]) != NULL;
}

static bool keeps_marks(Broker *broker, char **key, const json_t *value)
{
    if (g_strv_length(key) != 5 || strcmp(key[2], SOURCE_MAPPING) != 0)
        return has_bus(broker, key, value);
    const ForeignBus *foreign = foreign_of(broker, key);
    g_autofree char *stream = marks_mapping_stream(key[3], key[4]);
    return foreign != NULL && (g_hash_table_contains(foreign->mappings, key[3]) ||
                               remote_subscription_is_left_over(foreign, REMOTE_MAPPING, stream));
}

static bool keeps_sent(Broker *broker, char **key, const json_t *value)
{
    if (foreign_of(broker, key) == NULL)
        counters_retire(broker, value);
    return foreign_of(broker, key) != NULL;
}

static bool keeps_batch(Broker *broker, char **key, const json_t *value)
{
    const ForeignBus *foreign = foreign_of(broker, key);
    return foreign != NULL && key[2] != NULL &&
           (strcmp(key[2], SOURCE_REPLIES) == 0 || g_hash_table_contains(foreign->pulls, key[2]));
}

static bool keeps_publications(Broker *broker, char **key, const json_t *value)
{
    return has_bus(broker, key, value) && key[1] != NULL &&
           bus_destination(broker_bus(broker, key[0]), key[1]) != NULL;
}

static bool keeps_subscriptions(Broker *broker, char **key, const json_t *value)
{
    const ForeignBus *foreign = foreign_of(broker, key);
    if (foreign != NULL && (foreign->mode == FOREIGN_OUTBOUND || foreign->mode == FOREIGN_INBOUND))
        return true;
    g_warning("link from '%s' to '%s': it can no longer remove its subscriptions there; delete "
              "any that are left by hand",
              key[0], key[1]);
    return false;
}

static bool has_foreign_bus(Broker *broker, char **key, const json_t *value)
{
    return has_bus(broker, key, value) && key[1] != NULL &&
           bus_foreign(broker_bus(broker, key[0]), key[1]) != NULL;
}

void foreign_buses_prune_records(Broker *broker)
{
    broker_prune_records(broker, RECORD_ENGINES, has_foreign_bus);
    broker_prune_records(broker, RECORD_FORMER, has_foreign_bus);
    broker_prune_records(broker, RECORD_PULL_SUBSCRIPTIONS, keeps_subscriptions);
    broker_prune_records(broker, RECORD_PROXIES, keeps_subscriptions);
    broker_prune_records(broker, RECORD_MARKS, keeps_marks);
    broker_prune_records(broker, RECORD_TAKEN, has_bus);
    broker_prune_records(broker, RECORD_SENT, keeps_sent);
    broker_prune_records(broker, RECORD_BATCH, keeps_batch);
    broker_prune_records(broker, RECORD_PUBLICATIONS, keeps_publications);
}
