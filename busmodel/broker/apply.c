/* Makes the running buses, destinations and foreign buses match a topology. */
#include "busmodel/broker/apply.h"
#include "busmodel/broker/foreign_bus.h"
#include "busmodel/bus/state.h"
#include "busmodel/foreign/engines.h"
#include "busmodel/foreign/forward.h"
#include "busmodel/foreign/local_forwarder.h"
#include "busmodel/foreign/remote_subscriptions.h"
#include "busmodel/mapping/mapping.h"
#include "busmodel/migration/move.h"
#include "busmodel/routing/destination.h"
#include "busmodel/routing/overflow.h"
#include "busmodel/routing/subscription.h"
#include "busmodel/transaction/branch.h"

/* Whether `topology` has a definition of the same kind in this one's place. */
static bool stays(const Topology *topology, const Definition *definition)
{
    const Definition *next = g_hash_table_lookup(topology->definitions, definition->key);
    return next != NULL && next->kind == definition->kind;
}

static void prune_bus(Bus *bus, const Topology *topology)
{
    Broker *broker = bus->broker;
    bool bus_stays = stays(topology, bus->definition);
    if (!bus_stays && broker->hooks.bus_removed != NULL)
        broker->hooks.bus_removed(broker->hooks.context, bus);

    g_autoptr(GList) foreign_buses = g_hash_table_get_values(bus->foreign_buses);
    for (GList *node = foreign_buses; node != NULL; node = node->next)
        if (!bus_stays || !stays(topology, ((ForeignBus *)node->data)->definition))
            foreign_bus_delete(node->data);
    g_autoptr(GList) destinations = g_hash_table_get_values(bus->destinations);
    for (GList *node = destinations; node != NULL; node = node->next) {
        Destination *destination = node->data;
        if (!bus_stays || !stays(topology, destination->definition)) {
            g_hash_table_remove(bus->destinations, destination->name);
            destination_delete(destination);
        }
    }
    if (bus_stays)
        return;

    g_autoptr(GList) temporaries = g_hash_table_get_values(broker->temporaries);
    for (GList *node = temporaries; node != NULL; node = node->next)
        if (((Destination *)node->data)->bus == bus)
            temporary_delete(node->data);
    branches_drop_bus(bus);
    g_hash_table_remove(broker->buses, bus->name);
    g_hash_table_unref(bus->destinations);
    g_hash_table_unref(bus->foreign_buses);
    g_hash_table_unref(bus->subscriptions);
    definition_unref(bus->definition);
    g_free(bus->name);
    g_free(bus);
}

static void build_bus(Broker *broker, Definition *definition)
{
    Bus *bus = broker_bus(broker, definition->name);
    if (bus == NULL) {
        bus = g_new(Bus, 1);
        *bus = (Bus){.broker = broker,
                     .name = g_strdup(definition->name),
                     .destinations = name_table_new(NULL, NULL),
                     .foreign_buses = name_table_new(NULL, NULL),
                     .subscriptions = name_table_new(NULL, NULL)};
        g_hash_table_insert(broker->buses, bus->name, bus);
    }
    definition_replace(&bus->definition, definition);
}

static void set_policy(Queue *queue, Policy policy)
{
    queue_set_policy(queue, policy);
    overflow_follow_policy(queue);
}

static void build_destination(Bus *bus, Definition *definition)
{
    Destination *destination = bus_destination(bus, definition->name);
    if (destination == NULL) {
        destination = destination_new(bus, definition->kind, definition->name, true);
        g_hash_table_insert(bus->destinations, destination->name, destination);
    }
    if (destination->definition == definition)
        return;
    definition_replace(&destination->definition, definition);
    destination->policy = policy_of(definition);
    if (destination->queue != NULL)
        set_policy(destination->queue, destination->policy);
    for (GList *node = destination->subscriptions.head; node != NULL; node = node->next)
        set_policy(((Subscription *)node->data)->queue, destination->policy);
}

void broker_build(Broker *broker, Topology *topology)
{
    forwarders_stop(broker);
    mappings_prune(broker, topology);
    g_autoptr(GList) buses = g_hash_table_get_values(broker->buses);
    for (GList *node = buses; node != NULL; node = node->next)
        prune_bus(node->data, topology);

    topology_free(broker->topology);
    broker->topology = topology;
    broker->generation++;
    g_ptr_array_set_size(broker->orphans, 0);
    g_array_set_size(broker->orphan_was_empty, 0);
    EACH_VALUE (Definition, definition, topology->definitions) {
        if (definition->orphaned)
            g_ptr_array_add(broker->orphans, definition);
        if (definition->kind == DEFINITION_BUS)
            build_bus(broker, definition);
    }
    EACH_VALUE (Definition, definition, topology->definitions) {
        if (definition->kind >= DEFINITION_QUEUE && definition->kind <= DEFINITION_ALIAS)
            build_destination(broker_bus(broker, definition->bus), definition);
        else if (definition->kind == DEFINITION_FOREIGN_BUS)
            foreign_bus_build(broker_bus(broker, definition->bus), definition);
    }
    foreign_buses_complete(broker);
    EACH_VALUE (Queue, queue, broker->queues)
        queue_wake_room_waiters(queue);
}

static bool is_lost(const Topology *topology, const Definition *space, bool orphans)
{
    const Definition *next = g_hash_table_lookup(topology->definitions, space->key);
    if (!stays(topology, space))
        return !orphans;
    return orphans && next->orphaned && !space->orphaned;
}

GPtrArray *broker_lost_subscriptions(const Broker *broker, const Topology *topology, bool orphans)
{
    GPtrArray *lost = g_ptr_array_new();
    EACH_VALUE (Definition, space, broker->topology->definitions) {
        if (space->kind != DEFINITION_TOPIC_SPACE || !is_lost(topology, space, orphans))
            continue;
        const Destination *running = bus_destination(broker_bus(broker, space->bus), space->name);
        for (GList *node = running->subscriptions.head; node != NULL; node = node->next)
            if (((Subscription *)node->data)->queue->durable)
                g_ptr_array_add(lost, node->data);
    }
    return lost;
}

static void log_lost_subscriptions(const Broker *broker, const Topology *topology)
{
    g_autoptr(GPtrArray) lost = broker_lost_subscriptions(broker, topology, false);
    for (guint i = 0; i < lost->len; i++) {
        const Subscription *subscription = lost->pdata[i];
        g_warning("bus '%s': deleted durable subscription '%s'%s%s%s with topic space '%s'",
                  subscription->space->bus->name, subscription->name,
                  *subscription->client ? " of client '" : "", subscription->client,
                  *subscription->client ? "'" : "", subscription->space->name);
    }
}

void broker_store_definition(Broker *broker, const Definition *definition)
{
    json_auto_t *record = definition_to_json(definition);
    batch_put_record(broker_batch(broker), RECORD_DEFINITION, definition->key, record);
}

void broker_apply(Broker *broker, Topology *topology)
{
    log_lost_subscriptions(broker, topology);
    EACH_VALUE (Definition, before, broker->topology->definitions)
        if (!g_hash_table_contains(topology->definitions, before->key))
            batch_put_record(broker_batch(broker), RECORD_DEFINITION, before->key, NULL);
    EACH_VALUE (Definition, after, topology->definitions) {
        const Definition *before = g_hash_table_lookup(broker->topology->definitions, after->key);
        if (before == NULL || !definition_equal(before, after))
            broker_store_definition(broker, after);
    }
    broker_build(broker, topology);
    moves_refresh(broker);
    broker_topology_changed(broker);
    foreign_buses_prune_records(broker);
    forwarders_start(broker);
    mappings_start(broker);
}

static uint64_t foreign_depth(const ForeignBus *foreign)
{
    uint64_t depth = 0;
    g_autoptr(GPtrArray) xmitqs = engines_xmitqs(foreign);
    for (guint i = 0; i < xmitqs->len; i++)
        depth += queue_depth(((TransmissionQueue *)xmitqs->pdata[i])->queue);
    return depth;
}

uint64_t broker_depth(const Broker *broker, const Definition *definition)
{
    const Bus *bus = broker_bus(broker, definition->bus);
    uint64_t depth = 0;
    if (bus == NULL)
        return 0;
    if (definition->kind == DEFINITION_BUS) {
        EACH_VALUE (Destination, destination, bus->destinations)
            depth += destination_depth(destination);
        EACH_VALUE (ForeignBus, foreign, bus->foreign_buses)
            depth += foreign_depth(foreign);
    } else if (definition->kind == DEFINITION_FOREIGN_BUS) {
        const ForeignBus *foreign = bus_foreign(bus, definition->name);
        depth = foreign ? foreign_depth(foreign) : 0;
    } else if (definition->kind <= DEFINITION_TOPIC_SPACE) {
        const Destination *destination = bus_destination(bus, definition->name);
        depth = destination ? destination_depth(destination) : 0;
    }
    return depth;
}

/* What keeps a definition that has left the file. */
static uint64_t depth_callback(void *broker, const Definition *definition)
{
    const Bus *bus =
        definition->kind == DEFINITION_FOREIGN_BUS ? broker_bus(broker, definition->bus) : NULL;
    const ForeignBus *foreign = bus ? bus_foreign(bus, definition->name) : NULL;
    return broker_depth(broker, definition) +
           (foreign != NULL && remote_subscriptions_keep_link(foreign));
}

Topology *broker_merge_file(Broker *broker, const Topology *file, GError **error)
{
    return topology_merge_file(broker->topology, file, depth_callback, broker, error);
}

static bool orphan_has_drained(Broker *broker)
{
    bool drained = false;
    g_array_set_size(broker->orphan_was_empty, broker->orphans->len);
    for (guint i = 0; i < broker->orphans->len; i++) {
        bool *was_empty = &g_array_index(broker->orphan_was_empty, bool, i);
        bool empty = depth_callback(broker, broker->orphans->pdata[i]) == 0;
        drained |= empty && !*was_empty;
        *was_empty = empty;
    }
    return drained;
}

void broker_release_orphans(Broker *broker)
{
    /* Finding what can go takes a pass over the whole topology. */
    if (!orphan_has_drained(broker))
        return;
    Topology *next = topology_sweep_orphans(broker->topology, depth_callback, broker);
    if (next != NULL)
        broker_apply(broker, next);
}
