/* bridge/admin/lookup.h: finds what a call names, and checks that its caller may touch it. */
#pragma once
#include "bridge/admin/call.h"
#include "busmodel/queue/queue.h"
#include "busmodel/routing/subscription.h"

/* ROLE_CONNECT stands for seeing names and statistics, which an administrator may too.
 * `definition` may be NULL, for a role on the bus itself. */
bool call_may(const AdminCall *call, const Bus *bus, Role role, Definition *definition,
              GError **error);
/* For the messages on a queue. Subscriptions, transmission queues and temporary queues have no
 * definition, and are for administrators. */
bool call_may_reach(const AdminCall *call, const Bus *bus, Role role, Definition *definition,
                    GError **error);
/* For what concerns the whole process: the caller must administer every bus. */
bool call_may_administer_all(const AdminCall *call, GError **error);

/* The bus that the argument `key` names, or the only one. */
Bus *lookup_bus(const AdminCall *call, const char *key, GError **error);
/* The bus that "bus" names, or the only one, if the caller holds `role` on it. */
Bus *call_bus(const AdminCall *call, Role role, GError **error);
/* The bus that "bus" names, or all on which the caller holds `role`; sorted by name. */
GPtrArray *call_buses(const AdminCall *call, Role role, GError **error);

/* A queue, topic space or alias, temporary ones included. */
Destination *lookup_destination(const Bus *bus, const char *name, GError **error);
ForeignBus *lookup_foreign_bus(const Bus *bus, const char *name, GError **error);
/* By its id, or by its name where no other has the same. */
Subscription *lookup_subscription(const Bus *bus, const char *name, GError **error);

/* Compiles the argument "selector", if there is one. */
bool call_selector(const AdminCall *call, Selector **selector, GError **error);

/* Fails with "no WHAT 'NAME'", the bus if there is one, and the nearest key of `known`. */
bool fail_unknown(GError **error, const char *what, const char *name, const Bus *bus,
                  GHashTable *known);

/* The values of a table of names, by name. `table` may be NULL. */
GPtrArray *values_by_name(GHashTable *table);
