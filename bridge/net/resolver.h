/* bridge/net/resolver.h: finds a host's addresses without blocking, in /etc/hosts and then DNS. */
#pragma once
#include "config/settings.h"
#include <event2/event.h>

typedef struct Lookup Lookup;

/* `addresses` is the callee's, for evutil_freeaddrinfo; or it is NULL and `failure` says why.
 * Called once, never from within lookup_start; the Lookup is then gone. */
typedef void LookupDone(void *context, struct evutil_addrinfo *addresses, const char *failure);

Lookup *lookup_start(struct event_base *base, const HostPort *address, LookupDone *done,
                     void *context);
void lookup_cancel(Lookup *lookup);
