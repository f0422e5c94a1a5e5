/* busmodel/routing/destination.h: making and deleting queues, topic spaces and aliases. */
#pragma once
#include "busmodel/bus/bus.h"

/* A durable queue finds its stored messages again by its name. */
Destination *destination_new(Bus *bus, DefinitionKind kind, const char *name, bool durable);
/* With its messages and subscriptions. Its consumers are evicted. */
void destination_delete(Destination *destination);

/* Every queue that holds its messages. An overflow, or the queue of a move, comes before the one
 * that it empties into. */
GPtrArray *destination_queues(const Destination *destination);
GPtrArray *subscription_queues(const Subscription *subscription);
uint64_t queues_depth(const GPtrArray *queues);
uint64_t destination_depth(const Destination *destination);

/* A queue or topic space with a generated name, until temporary_delete. */
Destination *temporary_create(Bus *bus, DefinitionKind kind, const void *creator, GError **error);
/* The same for a queue with a name that a client chose, which must not be in use on `bus`. */
Destination *temporary_create_named(Bus *bus, const char *name, const void *creator,
                                    GError **error);
Destination *temporary_named(const Bus *bus, const char *name); /* Or NULL. */
void temporary_delete(Destination *temporary);
