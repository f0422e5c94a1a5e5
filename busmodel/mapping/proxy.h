/* busmodel/mapping/proxy.h: the publishing end of a mapping: a proxy subscription, which stands for
 * the subscribers of a topic space on another bus. The JSON is that of docs/link-protocol.md. */
#pragma once
#include "busmodel/routing/subscription.h"

/* Finds or makes the proxy on `bus` through which the space `local` of `peer` receives from
 * `remote`. A consumer that it has is evicted. */
Subscription *proxy_open(Bus *bus, const Identity *who, const char *peer, const char *remote,
                         const char *local, GError **error);

/* After a change of roles: evicts the consumer of each proxy whose owner could not open it now. */
void proxies_review(Bus *bus);

/* Carries out a control message from `peer`. A mapping that cannot be served is left out; its link
 * learns why from proxy_open. */
void proxies_apply(Bus *bus, const Identity *who, const char *peer, json_t *notice);

/* For each subscription that goes. */
void proxy_clear(Subscription *subscription);

#define RECORD_PROXY_PATTERN "proxy-pattern"
bool proxy_restore_pattern(Broker *broker, json_t *record);
/* After subscription_restore. In store format 1, a proxy's record lists its patterns. */
void proxy_upgrade_record(Broker *broker, json_t *record);
