#include "busmodel/routing/destination.h"
#include "busmodel/bus/state.h"
#include "busmodel/routing/subscription.h"

#define RECORD_QUEUE "queue" /* By bus and name: the id that its messages are held under. */

/* No address with this prefix leads anywhere, so only the name that was chosen reaches the queue.
 */
#define NAMED_TEMPORARY_PREFIX "#P2P/NAMED/"

Destination *destination_new(Bus *bus, DefinitionKind kind, const char *name, bool durable)
{
    Destination *destination = g_new(Destination, 1);
    *destination =
        (Destination){.bus = bus, .name = g_strdup(name), .kind = kind, .policy = POLICY_UNSET};
    if (kind == DEFINITION_TOPIC_SPACE)
        destination->topics = topic_tree_new();
    if (kind != DEFINITION_QUEUE)
        return destination;

    g_autofree char *key = bus_record_key(destination->bus, destination->name);
    uint64_t id = (uint64_t)json_integer_value(broker_record(bus->broker, RECORD_QUEUE, key));
    destination->queue = queue_new(bus, id, g_strdup_printf("queue '%s'", name), durable);
    destination->queue->destination = destination;
    if (durable && id == 0)
        broker_put_record(bus->broker, RECORD_QUEUE, key,
                          json_integer((json_int_t)destination->queue->id));
    return destination;
}

void destination_delete(Destination *destination)
{
    Broker *broker = destination->bus->broker;
    g_autofree char *reason = g_strdup_printf(
        "%s '%s' was deleted", definition_kind_name(destination->kind), destination->name);
    if (destination->definition != NULL)
        broker->generation++;
    else
        broker->deletions++;
    while (destination->subscriptions.head != NULL)
        subscription_delete(destination->subscriptions.head->data, reason);
    if (destination->queue != NULL) {
        g_autofree char *key = bus_record_key(destination->bus, destination->name);
        if (destination->queue->durable)
            broker_put_record(broker, RECORD_QUEUE, key, NULL);
        queue_delete(destination->queue, reason);
    }
    g_clear_pointer(&destination->topics, topic_tree_free);
    g_clear_pointer(&destination->definition, definition_unref);
    g_free(destination->name);
    g_free(destination);
}

static Destination *temporary_new(Bus *bus, DefinitionKind kind, const char *name,
                                  const void *creator, GError **error)
{
    Broker *broker = bus->broker;
    if (g_hash_table_size(broker->temporaries) >= broker->limits.subscriptions) {
        bus_fail(error, BUS_ERROR_LIMIT,
                 "there are %" G_GINT64_FORMAT
                 " temporary destinations already (limits.subscriptions)",
                 broker->limits.subscriptions);
        return NULL;
    }
    Destination *temporary = destination_new(bus, kind, name, false);
    temporary->creator = creator;
    g_hash_table_insert(broker->temporaries, temporary->name, temporary);
    return temporary;
}

Destination *temporary_create(Bus *bus, DefinitionKind kind, const void *creator, GError **error)
{
    g_autofree char *random = g_uuid_string_random();
    g_autofree char *name = g_strconcat(
        kind == DEFINITION_QUEUE ? TEMPORARY_QUEUE_PREFIX : TEMPORARY_TOPIC_PREFIX, random, NULL);
    return temporary_new(bus, kind, name, creator, error);
}

static char *qualified(const Bus *bus, const char *name)
{
    g_autofree char *escaped = g_uri_escape_string(bus->name, NULL, TRUE);
    return g_strconcat(NAMED_TEMPORARY_PREFIX, escaped, "/", name, NULL);
}

Destination *temporary_named(const Bus *bus, const char *name)
{
    g_autofree char *whole = qualified(bus, name);
    return g_hash_table_lookup(bus->broker->temporaries, whole);
}

Destination *temporary_create_named(Bus *bus, const char *name, const void *creator, GError **error)
{
    g_autofree char *whole = qualified(bus, name);
    return temporary_new(bus, DEFINITION_QUEUE, whole, creator, error);
}

void temporary_delete(Destination *temporary)
{
    g_hash_table_remove(temporary->bus->broker->temporaries, temporary->name);
    destination_delete(temporary);
}

static void add_owned(GPtrArray *queues, Queue *queue)
{
    if (queue->overflow != NULL)
        g_ptr_array_add(queues, queue->overflow);
    if (queue_for_new_messages(queue) != queue)
        g_ptr_array_add(queues, queue_for_new_messages(queue));
    g_ptr_array_add(queues, queue);
}

GPtrArray *subscription_queues(const Subscription *subscription)
{
    GPtrArray *queues = g_ptr_array_new();
    add_owned(queues, subscription->queue);
    return queues;
}

GPtrArray *destination_queues(const Destination *destination)
{
    GPtrArray *queues = g_ptr_array_new();
    if (destination->queue != NULL)
        add_owned(queues, destination->queue);
    for (GList *node = destination->subscriptions.head; node != NULL; node = node->next)
        add_owned(queues, ((Subscription *)node->data)->queue);
    return queues;
}

uint64_t queues_depth(const GPtrArray *queues)
{
    uint64_t depth = 0;
    for (guint i = 0; i < queues->len; i++)
        depth += queue_depth(queues->pdata[i]);
    return depth;
}

uint64_t destination_depth(const Destination *destination)
{
    g_autoptr(GPtrArray) queues = destination_queues(destination);
    return queues_depth(queues);
}
