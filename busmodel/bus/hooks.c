#include "busmodel/bus/state.h"

void broker_set_store(Broker *broker, StoreHooks store)
{
    broker->store = store;
}

void broker_set_hooks(Broker *broker, BrokerHooks hooks)
{
    broker->hooks = hooks;
}

void broker_set_trace(Broker *broker, TraceHook *trace, void *context)
{
    broker->trace = trace;
    broker->trace_context = context;
}

void broker_topology_changed(Broker *broker)
{
    if (broker->hooks.topology_changed != NULL)
        broker->hooks.topology_changed(broker->hooks.context);
}

Actor broker_set_actor(Broker *broker, Actor actor)
{
    Actor before = broker->actor;
    broker->actor = actor;
    return before;
}
