#include "bridge/amqp/user_usage.h"
#include "busmodel/security/login_settings.h"

UserUsage user_usage(const Network *network, const char *user)
{
    UserUsage usage = {0};
    for (GList *node = network->connections.head; node != NULL; node = node->next) {
        const Connection *connection = node->data;
        if (g_strcmp0(connection->identity.user, user) == 0) {
            usage.connections++;
            usage.links += connection->links.length;
        }
    }
    return usage;
}

bool user_may_attach(const Connection *connection, GError **error)
{
    const Identity *who = &connection->identity;
    int64_t limit = user_limit(connection->network->broker, who, "links");
    return limit == 0 || (int64_t)user_usage(connection->network, who->user).links < limit ||
           user_limit_refuse(who, "links", limit, error);
}
