/* bridge/operations/destinations.c: lists and shows destinations. */
#include "bridge/admin/listing.h"
#include "bridge/admin/lookup.h"
#include "bridge/admin/samples.h"
#include "bridge/admin/stats.h"
#include "bridge/operations/operations.h"
#include "busmodel/foreign/forward.h"

json_t *attributes_shown(const AdminCall *call, const Definition *definition)
{
    json_t *shown = json_object();
    if (definition)
        json_object_update(shown, definition->attributes);
    if (call->who && !call->who->user)
        for (const Attribute *attribute = ATTRIBUTES; attribute->name; attribute++)
            if (attribute->type == ATTRIBUTE_PRINCIPAL)
                json_object_del(shown, attribute->name);
    return shown;
}

Definition *lookup_definition(const AdminCall *call, const Bus *bus, GError **error)
{
    const char *name = call_text(call, "name"), *scope = call_text(call, "foreign_bus");
    const Destination *local = scope ? NULL : bus_destination(bus, name);
    Definition *found = NULL;

    if (local && local->definition)
        return local->definition;
    EACH_VALUE (ForeignBus, foreign, bus->foreign_buses) {
        Definition *match =
            topology_find(broker_topology(call->broker), DEFINITION_FOREIGN_DESTINATION, bus->name,
                          foreign->name, name);
        if (!match || (scope && !g_str_equal(scope, foreign->name)))
            continue;
        if (found) {
            bus_fail(error, BUS_ERROR_INVALID,
                     "'%s' is on several foreign buses, so name one with --foreign-bus", name);
            return NULL;
        }
        found = match;
    }
    if (!found)
        fail_unknown(error, scope ? "foreign destination" : "destination", name, bus,
                     scope ? NULL : bus->destinations);
    return found;
}

static json_t *new_row(const Bus *bus, const char *name, DefinitionKind kind,
                       const Definition *definition, const Stats *stats)
{
    json_t *row =
        json_pack("{ss ss ss}", "bus", bus->name, "name", name, "kind", definition_kind_name(kind));
    row_put_origin(row, definition);
    stats_put(stats, row);
    return row;
}

static json_t *local_row(const Destination *destination)
{
    Stats stats = stats_of_destination(destination);
    const Definition *definition = destination->definition;
    json_t *row =
        new_row(destination->bus, destination->name, destination->kind, definition, &stats);

    json_object_set_new(row, "paused", json_boolean(destination->policy.receive_allowed == 0));
    if (destination->queue)
        row_put_number(row, "queue_id", destination->queue->id);
    if (destination->kind == DEFINITION_TOPIC_SPACE) {
        row_put_number(row, "subscriptions", destination->subscriptions.length);
        row_put_number(row, "published", destination->published);
    }
    if (destination->kind == DEFINITION_ALIAS) {
        row_put_text(row, "target", definition_text(definition, "target"));
        row_put_text(row, "target_bus", definition_text(definition, "target_bus"));
    }
    return row;
}

/* Its statistics are those of the transmission queue that leads to it. */
static json_t *foreign_row(Bus *bus, const Definition *definition)
{
    g_autofree char *address =
        address_format(PREFIX_QUEUE, definition->name, definition->scope, NULL);
    const ForeignBus *hop = bus_foreign(bus, definition->scope);
    while (hop && hop->next_hop)
        hop = hop->next_hop;
    const TransmissionQueue *xmitq = hop ? g_hash_table_lookup(hop->xmitqs, address) : NULL;

    Stats stats = {0};
    if (xmitq)
        stats_add(&stats, xmitq->queue);
    json_t *row = new_row(bus, definition->name, definition->kind, definition, &stats);
    row_put_text(row, "foreign_bus", definition->scope);
    if (xmitq)
        row_put_number(row, "queue_id", xmitq->queue->id);
    return row;
}

/* `key` is a definition's, or the name of a temporary destination. */
static json_t *row_for_key(const AdminCall *call, const char *key)
{
    const Definition *definition =
        g_hash_table_lookup(broker_topology(call->broker)->definitions, key);
    if (!definition) {
        const Destination *temporary = g_hash_table_lookup(broker_temporaries(call->broker), key);
        return temporary ? local_row(temporary) : NULL;
    }
    Bus *bus = broker_bus(call->broker, definition->bus);
    return definition->kind == DEFINITION_FOREIGN_DESTINATION
               ? foreign_row(bus, definition)
               : local_row(bus_destination(bus, definition->name));
}

static bool list_destinations(AdminCall *call, GError **error)
{
    g_autoptr(GPtrArray) buses = call_buses(call, ROLE_CONNECT, error);
    if (!buses)
        return false;
    g_autoptr(GPtrArray) definitions = topology_sorted(broker_topology(call->broker));
    g_autoptr(GPtrArray) temporaries = values_by_name(broker_temporaries(call->broker));
    GPtrArray *keys = g_ptr_array_new_with_free_func(g_free);

    for (guint i = 0; i < definitions->len; i++) {
        const Definition *definition = definitions->pdata[i];
        if (KIND_BIT(definition->kind) & DESTINATION_KINDS &&
            g_ptr_array_find(buses, broker_bus(call->broker, definition->bus), NULL))
            g_ptr_array_add(keys, g_strdup(definition->key));
    }
    for (guint i = 0; i < temporaries->len; i++) {
        const Destination *temporary = temporaries->pdata[i];
        if (g_ptr_array_find(buses, temporary->bus, NULL))
            g_ptr_array_add(keys, g_strdup(temporary->name));
    }
    return listing_start(call, keys, row_for_key);
}

const Operation destination_list_operation = {
    .name = "destination list",
    .summary = "List queues, topic spaces, aliases and foreign destinations",
    .details = "A topic space counts the messages on its subscriptions, and a foreign destination\n"
               "those that wait to be sent to it. DEPTH includes IN-FLIGHT.",
    .parameters = (const Parameter[]){PARAMETER_BUS_FILTER, {0}},
    .columns = (const Column[]){{"bus", "BUS"},
                                {"name", "NAME"},
                                {"kind", "KIND"},
                                STATS_COLUMNS,
                                {"orphaned", NULL},
                                {"paused", NULL},
                                {0}},
    .run = list_destinations,
};

static bool show_destination(AdminCall *call, GError **error)
{
    Bus *bus = call_bus(call, ROLE_CONNECT, error);
    if (!bus)
        return false;
    const Destination *local = call_text(call, "foreign_bus")
                                   ? NULL
                                   : lookup_destination(bus, call_text(call, "name"), NULL);
    const Definition *definition = local ? local->definition : lookup_definition(call, bus, error);
    if (!local && !definition)
        return false;

    json_t *row = local ? local_row(local) : foreign_row(bus, definition);
    json_object_set_new(row, "attributes", attributes_shown(call, definition));
    if (local && local->kind != DEFINITION_ALIAS) {
        Stats stats = stats_of_destination(local);
        Policy policy = local->policy;
        policy_inherit(&policy, policy_defaults());
        json_object_set_new(row, "in_force", policy_to_json(&policy));
        stats_put_priorities(&stats, row);
    }
    if (definition && call_flag(call, "samples"))
        json_object_set_new(
            row, "samples",
            samples_describe(call->admin->samples, (const char *[]){definition->key}, 1));
    return call_answer(call, row);
}

const Operation destination_show_operation = {
    .name = "destination show",
    .summary = "Show a destination's statistics and attributes",
    .parameters = (const Parameter[]){PARAMETERS_DESTINATION, PARAMETER_SAMPLES, {0}},
    .run = show_destination,
};
