/* bridge/listener/exposure.h: what any listener needs, for AMQP or HTTP, before it may be bound. */
#pragma once
#include "bridge/net/resolver.h"
#include "config/settings.h"

/* Refuses an address that the network could reach without TLS and login. `tls_hint` says how this
 * kind of listener is given TLS. */
bool exposure_check(const HostPort *address, bool login_is_on, const char *tls_hint,
                    GError **error);

/* The hosts that the file listens on, for the caller to resolve. */
HostTable *listener_hosts(const Settings *settings);
