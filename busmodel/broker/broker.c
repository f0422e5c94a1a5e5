/* The broker's life, and the cycle of its batches. */
#include "busmodel/broker/internal.h"

Broker *broker_new(const Limits *limits, int64_t now)
{
    Broker *broker = g_new(Broker, 1);
    *broker = (Broker){
        .limits = *limits,
        .now = now,
        .topology = topology_new(),
        .generation = 1,
        .buses = name_table_new(NULL, NULL),
        .temporaries = name_table_new(NULL, NULL),
        .queues = g_hash_table_new(g_int64_hash, g_int64_equal),
        .records = name_table_new(g_free, (GDestroyNotify)g_hash_table_unref),
        .batch = batch_new(1),
        .matches = g_ptr_array_new(),
    };
    return broker;
}

void broker_free(Broker *broker)
{
    if (broker == NULL)
        return;
    /* Deleting everything frees it; the batch that would make that last is never committed. */
    broker->hooks = (BrokerHooks){0};
    broker_build(broker, topology_new());

    GQueue *lists[] = {&broker->sealing, &broker->waiting, &broker->committing};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        while (lists[i]->head != NULL)
            waiter_cancel(lists[i]->head->data);
    topology_free(broker->topology);
    g_hash_table_unref(broker->buses);
    g_hash_table_unref(broker->temporaries);
    g_hash_table_unref(broker->queues);
    g_hash_table_unref(broker->records);
    g_clear_pointer(&broker->delayed, g_tree_destroy);
    g_ptr_array_unref(broker->matches);
    batch_free(broker->batch);
    pager_free(broker->pager);
    g_free(broker->identity);
    g_free(broker->incarnation);
    g_free(broker);
}

Bus *broker_bus(const Broker *broker, const char *name)
{
    return g_hash_table_lookup(broker->buses, name);
}

Destination *bus_destination(const Bus *bus, const char *name)
{
    return g_hash_table_lookup(bus->destinations, name);
}

ForeignBus *bus_foreign(const Bus *bus, const char *name)
{
    return g_hash_table_lookup(bus->foreign_buses, name);
}

Queue *broker_queue(const Broker *broker, uint64_t id)
{
    return g_hash_table_lookup(broker->queues, &id);
}

size_t broker_cached_bytes(const Broker *broker)
{
    size_t held = message_memory(), unsynced = broker->batch->bytes + broker->sealed_bytes;
    return held - MIN(held, unsynced);
}

void waiter_cancel(Waiter *waiter)
{
    if (waiter->list != NULL)
        list_leave(waiter->list, &waiter->node);
    waiter->list = NULL;
}

static void waiter_join(Waiter *waiter, GQueue *list)
{
    if (waiter->list == list)
        return;
    waiter_cancel(waiter);
    waiter->list = list;
    list_join(list, &waiter->node, waiter);
}

static void wake_all(GQueue *list)
{
    while (list->head != NULL) {
        Waiter *waiter = list->head->data;
        waiter_cancel(waiter);
        waiter->wake(waiter);
    }
}

void broker_after_commit(Broker *broker, Waiter *waiter)
{
    waiter_join(waiter, &broker->waiting);
    broker->batch->urgent = true;
}

void broker_before_commit(Broker *broker, Waiter *waiter)
{
    waiter_join(waiter, &broker->sealing);
}

bool broker_has_batch(const Broker *broker)
{
    return broker->waiting.length > 0 || broker->sealing.length > 0 ||
           !batch_is_empty(broker->batch);
}

Batch *broker_seal(Broker *broker)
{
    wake_all(&broker->sealing);
    while (broker->waiting.head != NULL)
        waiter_join(broker->waiting.head->data, &broker->committing);
    Batch *batch = broker->batch;
    broker->batch = batch_new(batch->number + 1);
    broker->sealed_segment = broker->next_id;
    broker->sealed_bytes = batch->bytes;
    return batch;
}

void broker_committed(Broker *broker, Batch *batch)
{
    broker->synced_batch = batch->number;
    broker->synced_segment = broker->sealed_segment;
    broker->sealed_bytes = 0;
    batch_free(batch);
    wake_all(&broker->committing);
}
