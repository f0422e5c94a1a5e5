/* busmodel/topology/topology_walk.h: follows one definition's references to others. */
#pragma once
#include "busmodel/topology/address.h"

typedef struct {
    Definition *foreign; /* The entry for the bus, when it is another one and has an entry. */
    const char
        *bus; /* The bus of this topology to look in; NULL when it is outside this process. */
    Definition *found; /* The destination there; or NULL. */
} Reference;

/* Where `name` on `target_bus` is, as seen from `bus`. `target_bus` may be NULL. */
Reference topology_refer(const Topology *topology, const char *bus, const char *target_bus,
                         const char *name);
Reference topology_refer_alias(const Topology *topology, const Definition *alias);
/* To the address's queue, or its topic's space. */
Reference topology_refer_address(const Topology *topology, const char *bus, const Address *address);
const char *address_destination_name(const Address *address);

/* The next foreign bus on the way to the bus named `goal`: the next hop, or the entry for `goal`
 * on a bus that is linked in memory. NULL where the way ends, breaks or leaves the process. */
Definition *topology_next_step(const Topology *topology, const Definition *foreign_bus,
                               const char *goal);

/* Puts into `into` whatever of `from` it lacks and `definition` refers to, directly or not. With
 * `as_orphans`, those that the file made are marked so. */
void topology_add_needed(Topology *into, const Topology *from, Definition *definition,
                         bool as_orphans);
