#include "bridge/admin/publish.h"
#include "busmodel/routing/publish.h"

Route *admin_publish_route(const AdminCall *call, Bus *bus, const char *address, GError **error)
{
    return route_resolve(bus, call->who, &(RouteRequest){.role = ROLE_SEND, .address = address},
                         error);
}

static bool check_subscribed(Route *route, Message *message, GError **error)
{
    g_autoptr(GPtrArray) queues = g_ptr_array_new();
    bool reserved = publish_reserve(route, message, NULL, queues, error);
    publish_release(queues);
    if (!reserved || queues->len > 0)
        return reserved;
    return bus_fail(error, BUS_ERROR_NOT_FOUND,
                    "no subscription to topic '%s' takes the message, so it would be lost",
                    route->topic);
}

bool admin_publish(Route *route, Message *message, GError **error)
{
    return (!route->topic || check_subscribed(route, message, error)) &&
           publish(route, message, &(Publication){0}, error);
}

bool admin_check_size(const Broker *broker, uint64_t size, GError **error)
{
    int64_t most = broker_limits(broker)->message_size;
    return size <= (uint64_t)most || bus_fail(error, BUS_ERROR_LIMIT,
                                              "the message is larger than the limit of %" PRId64
                                              " bytes (limits.message_size)",
                                              most);
}

Message *admin_parse_message(const Broker *broker, Bytes encoded, GError **error)
{
    if (!admin_check_size(broker, encoded.size, error))
        return NULL;
    return message_parse(encoded, broker_now(broker), (int)broker_limits(broker)->nesting, error);
}
