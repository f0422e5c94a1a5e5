/* busmodel/broker/apply.h: the parts of applying a topology that only the model calls. */
#pragma once
#include "busmodel/broker/broker.h"

#define RECORD_DEFINITION "definition"

void broker_store_definition(Broker *broker, const Definition *definition);
/* broker_apply, without writing the definitions. */
void broker_build(Broker *broker, Topology *topology);
/* Deletes the orphans that are drained. */
void broker_release_orphans(Broker *broker);
