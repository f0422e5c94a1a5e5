/* bridge/amqp/user_usage.h: what one user has open. Each call looks at every connection, so it is
 * made only for users who have a limit. */
#pragma once
#include "bridge/amqp/connection.h"

typedef struct {
    size_t connections, links;
} UserUsage;

UserUsage user_usage(const Network *network, const char *user);

/* Refuses a link that would take the connection's user past its limit. */
bool user_may_attach(const Connection *connection, GError **error);
