/* busmodel/topology/pull_route.h: where a pull's messages go, as far as the topology shows. */
#pragma once
#include "busmodel/topology/topology.h"

/* Its `to`; NULL if it has none. A bare topic:// keeps the topic space of `from`, if the bus has
 * one of that name. */
char *pull_target(const Topology *topology, const Definition *pull);

/* Whether a pull's `to` is a topic space, which leaves the topic to each message. */
bool pull_keeps_topic(const char *to);

/* The pull that brings this one's messages back from a foreign bus; or NULL. Wildcards are each
 * broker's own, so loops that depend on them are left to limits.hops. */
const Definition *pull_next(const Topology *topology, const Definition *pull);

/* The pull from the queue on `old_bus` that has the name of `queue`; or NULL. */
const Definition *pull_of_hosted_queue(const Topology *topology, const Definition *queue,
                                       const char *old_bus);
