/* busmodel/foreign/interest.h: which topics a bus wants from a foreign topic space, and the proxy
 * subscriptions that collect them there. The JSON is that of docs/link-protocol.md. */
#pragma once
#include "busmodel/routing/subscription.h"

/* One item of "mappings": what the subscribers of `local` want from the space `remote` on
 * `target_bus`. It is equal for equal interest. */
json_t *interest_collect(const Destination *local, const char *target_bus, const char *remote);

/* Finds or makes the proxy on `bus` through which the space `local` of `peer` receives from
 * `remote`. A consumer that it has is evicted. */
Subscription *interest_open_proxy(Bus *bus, const Identity *who, const char *peer,
                                  const char *remote, const char *local, GError **error);

/* Makes the proxies of `peer` match `mappings`. A mapping that cannot be served is left out; its
 * link learns why from interest_open_proxy. */
void interest_apply(Bus *bus, const Identity *who, const char *peer, const json_t *mappings);

/* The address of a whole topic space. */
char *interest_space_address(const char *space);
