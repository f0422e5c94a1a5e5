#include "busmodel/broker/restore.h"
#include "busmodel/broker/apply.h"
#include "busmodel/bus/state.h"
#include "busmodel/foreign/local_forwarder.h"
#include "busmodel/mapping/mapping.h"
#include "busmodel/mapping/proxy.h"
#include "busmodel/migration/move.h"
#include "busmodel/paging/spool.h"
#include "busmodel/queue/outstanding.h"
#include "busmodel/routing/overflow.h"
#include "busmodel/routing/subscription.h"
#include "busmodel/routing/transmission_queue.h"
#include "busmodel/transaction/branch.h"

static bool definition_restore(Broker *broker, json_t *record)
{
    Definition *definition = definition_from_json(record, NULL);
    if (definition != NULL)
        topology_put(broker->topology, definition);
    return definition != NULL;
}

static bool restore_subscription(Broker *broker, json_t *record)
{
    if (!subscription_restore(broker, record))
        return false;
    proxy_upgrade_record(broker, record);
    return true;
}

bool broker_restore_objects(Broker *broker, GError **error)
{
    broker_begin_incarnation(broker);
    spool_restore(broker->spool);
    if (!broker_restore_kind(broker, RECORD_DEFINITION, definition_restore, error))
        return false;
    EACH_VALUE (Definition, definition, broker->topology->definitions)
        if (!topology_find(broker->topology, DEFINITION_BUS, definition->bus, NULL,
                           definition->bus))
            return bus_fail(error, BUS_ERROR_SYSTEM, "the record of bus '%s' is missing",
                            definition->bus);
    broker_build(broker, topology_copy(broker->topology));
    return broker_restore_kind(broker, RECORD_SUBSCRIPTION, restore_subscription, error) &&
           broker_restore_kind(broker, RECORD_PROXY_PATTERN, proxy_restore_pattern, error) &&
           broker_restore_kind(broker, RECORD_OVERFLOW, overflow_restore, error) &&
           broker_restore_kind(broker, RECORD_MOVE, move_restore, error) &&
           broker_restore_kind(broker, RECORD_XMITQ, xmitq_restore, error) &&
           broker_restore_kind(broker, RECORD_BRANCH, branch_restore, error);
}

void broker_start(Broker *broker)
{
    broker_begin_incarnation(broker);
    spool_start(broker->spool);
    branches_start(broker);
    queues_prune_annotations(broker);
    outstanding_recover(broker);
    moves_refresh(broker);
    forwarders_start(broker);
    mappings_start(broker);
    overflows_start(broker);
}
