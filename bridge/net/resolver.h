/* bridge/net/resolver.h: finds hosts' addresses as the system does, off the event loop. */
#pragma once
#include "bridge/net/worker.h"
#include "busmodel/base/host_port.h"
#include <netdb.h>

/* Some hosts and ports, and once resolved their addresses. */
typedef struct HostTable HostTable;

HostTable *host_table_new(void);
void host_table_add(HostTable *table, const HostPort *address);
HostTable *host_table_ref(HostTable *table);
void host_table_unref(HostTable *table);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HostTable, host_table_unref)

/* Whether any host is a name. If none is, resolving cannot block. */
bool host_table_has_names(const HostTable *table);
/* May block, unless the table has no names. */
void host_table_resolve_now(HostTable *table);

/* Takes `table`, and lends it to `done` once it is resolved. Fails as worker_start does. */
typedef void HostsResolved(void *context, HostTable *table);
Worker *host_table_resolve(struct event_base *base, HostTable *table, HostsResolved *done,
                           void *context);

/* For an address that was added. The result is borrowed from the table. */
const struct addrinfo *host_table_find(const HostTable *table, const HostPort *address,
                                       GError **error);
