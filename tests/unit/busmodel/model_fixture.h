/* A broker without a store, for the tests of the model. */
#pragma once
#include "busmodel/broker/broker.h"
#include "busmodel/broker/restore.h"
#include "busmodel/bus/state.h"
#include "busmodel/topology/attributes.h"
#include <criterion/criterion.h>

#define START_TIME INT64_C(1800000000000)

/* Attribute names and texts follow, ended by NULL. */
static inline void define(Topology *topology, DefinitionKind kind, const char *bus,
                          const char *scope, const char *name, ...)
{
    Definition *definition = definition_new(kind, bus, scope ? scope : "", name, ORIGIN_FILE);
    va_list pairs;
    va_start(pairs, name);
    for (const char *attribute; (attribute = va_arg(pairs, const char *)) != NULL;) {
        json_t *text = json_string(va_arg(pairs, const char *));
        cr_assert(definition_set(definition, attribute, text, NULL), "%s", attribute);
        json_decref(text);
    }
    va_end(pairs);
    topology_put(topology, definition);
}

static inline Broker *broker_with(Topology *topology)
{
    Broker *broker = broker_new(&LIMITS_DEFAULT, (Clock){.wall = START_TIME});
    broker_start(broker);
    broker_apply(broker, topology);
    return broker;
}

static inline void work_until_idle(Broker *broker)
{
    while (broker_work(broker) == 0)
        continue;
}
