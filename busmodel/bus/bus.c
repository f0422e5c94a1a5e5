#include "busmodel/bus/state.h"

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

GHashTable *broker_buses(const Broker *broker)
{
    return broker->buses;
}

GHashTable *broker_temporaries(const Broker *broker)
{
    return broker->temporaries;
}

GHashTable *broker_queues(const Broker *broker)
{
    return broker->queues;
}

const Topology *broker_topology(const Broker *broker)
{
    return broker->topology;
}

int64_t broker_now(const Broker *broker)
{
    return broker->now;
}

int64_t broker_monotonic(const Broker *broker)
{
    return broker->monotonic;
}

CommitPipeline *broker_commits(const Broker *broker)
{
    return broker->commits;
}

MemoryBudget *broker_budget(const Broker *broker)
{
    return broker->budget;
}

const char *broker_identity(const Broker *broker)
{
    return broker->identity;
}

const Limits *broker_limits(const Broker *broker)
{
    return &broker->limits;
}

PullRule *foreign_add_pull(ForeignBus *foreign, const char *from, const char *to)
{
    PullRule *rule = g_new(PullRule, 1);
    *rule = (PullRule){.from = g_strdup(from), .to = g_strdup(to)};
    g_hash_table_replace(foreign->pulls, rule->from, rule);
    return rule;
}

struct Pager *broker_pager(const Broker *broker)
{
    return broker->pager;
}

uint64_t broker_damaged_count(const Broker *broker)
{
    return broker->damaged;
}
