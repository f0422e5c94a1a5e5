/* busmodel/broker/foreign_bus.h: the part of applying a topology that concerns foreign buses. */
#pragma once
#include "busmodel/bus/bus.h"

/* Makes or updates one. The broker has the new topology, and the bus exists. */
void foreign_bus_build(Bus *bus, Definition *definition);
/* Once all of them and all destinations exist: next hops, pulls and mappings. */
void foreign_buses_complete(Broker *broker);
void foreign_bus_delete(ForeignBus *foreign);

/* Deletes what is stored about links that are gone. */
void foreign_buses_prune_records(Broker *broker);
