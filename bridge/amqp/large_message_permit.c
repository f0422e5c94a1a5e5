#include "bridge/amqp/large_message_permit.h"

static bool fits(const Network *network, size_t bytes)
{
    return budget_may_send_large(broker_budget(network->broker), bytes);
}

void permit_release(Network *network, LargeMessagePermit *permit)
{
    if (permit->list == &network->permit_holders)
        broker_budget(network->broker)->leaving -= permit->bytes;
    if (permit->list != NULL)
        list_leave(g_steal_pointer(&permit->list), &permit->node);
}

bool permit_acquire(Network *network, LargeMessagePermit *permit, size_t bytes)
{
    if (bytes <= LARGE_MESSAGE)
        return true;
    permit_release(network, permit);
    bool granted = fits(network, bytes);
    permit->bytes = bytes;
    permit->progressed_at = broker_monotonic(network->broker);
    permit->list = granted ? &network->permit_holders : &network->permit_waiters;
    list_join(permit->list, &permit->node, permit);
    broker_budget(network->broker)->leaving += granted ? bytes : 0;
    return granted;
}

static LargeMessagePermit *first_stalled(const Network *network)
{
    for (GList *node = network->permit_holders.head; node != NULL; node = node->next) {
        LargeMessagePermit *permit = node->data;
        if (broker_monotonic(network->broker) - permit->progressed_at >
            network->limits->handshake_seconds * 1000)
            return permit;
    }
    return NULL;
}

void permits_grant(Network *network)
{
    while (network->permit_waiters.head != NULL) {
        LargeMessagePermit *permit = network->permit_waiters.head->data;
        if (fits(network, permit->bytes)) {
            permit_acquire(network, permit, permit->bytes);
            permit->granted(permit);
        } else if ((permit = first_stalled(network)) != NULL) {
            permit->revoked(permit);
        } else {
            return;
        }
    }
}
