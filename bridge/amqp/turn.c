#include "bridge/amqp/turn.h"

static bool fits(const Network *network, size_t bytes)
{
    return network->turn_holders.length == 0 ||
           network->turn_bytes + bytes <= (size_t)network->limits->total_memory / 4;
}

void turn_end(Network *network, Turn *turn)
{
    if (turn->list == &network->turn_holders)
        network->turn_bytes -= turn->bytes;
    if (turn->list != NULL)
        list_leave(g_steal_pointer(&turn->list), &turn->link);
}

bool turn_take(Network *network, Turn *turn, size_t bytes)
{
    if (bytes <= LARGE_MESSAGE)
        return true;
    turn_end(network, turn);
    bool granted = fits(network, bytes);
    turn->bytes = bytes;
    turn->progressed_at = network->broker->now;
    turn->list = granted ? &network->turn_holders : &network->turn_waiters;
    list_join(turn->list, &turn->link, turn);
    network->turn_bytes += granted ? bytes : 0;
    return granted;
}

static Turn *first_stalled(const Network *network)
{
    for (GList *link = network->turn_holders.head; link != NULL; link = link->next) {
        Turn *turn = link->data;
        if (network->broker->now - turn->progressed_at > network->limits->handshake_seconds * 1000)
            return turn;
    }
    return NULL;
}

void turns_advance(Network *network)
{
    while (network->turn_waiters.head != NULL) {
        Turn *turn = network->turn_waiters.head->data;
        if (fits(network, turn->bytes)) {
            turn_take(network, turn, turn->bytes);
            turn->granted(turn);
        } else if ((turn = first_stalled(network)) != NULL) {
            turn->revoked(turn);
        } else {
            return;
        }
    }
}
