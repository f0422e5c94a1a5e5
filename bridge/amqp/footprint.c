/* Counts a connection's memory in the budget. Most of it is Proton's, so the sizes are measured. */
#include "bridge/amqp/connection_io.h"
#include <event2/buffer.h>

enum {
    CONNECTION_BYTES = 26 << 10,
    TLS_BYTES = 40 << 10,
    SESSION_BYTES = 4352,
    LINK_BYTES = 3584,
    DELIVERY_BYTES = 576,
};

void footprint_add_deliveries(Connection *connection, size_t count)
{
    ConnectionIo *io = connection->io;
    io->deliveries += count * DELIVERY_BYTES;
    io->deliveries_peak = MAX(io->deliveries_peak, io->deliveries);
}

void footprint_remove_deliveries(Connection *connection, size_t count)
{
    connection->io->deliveries -= count * DELIVERY_BYTES;
}

bool footprint_allows_delivery(AmqpLink *link)
{
    ConnectionIo *io = link->connection->io;
    if (!io->frugal || io->deliveries < io->deliveries_peak)
        return true;
    amqp_link_await_room(link);
    return false;
}

static size_t measure(const Connection *connection)
{
    const ConnectionIo *io = connection->io;
    return CONNECTION_BYTES + (stream_is_tls(connection->stream) ? TLS_BYTES : 0) +
           (size_t)io->sessions.length * SESSION_BYTES +
           (size_t)connection->links.length * LINK_BYTES + io->deliveries_peak +
           evbuffer_get_length(io->output) + io->payload_bytes + (io->unread ? io->unread->len : 0);
}

void footprint_update(Connection *connection)
{
    ConnectionIo *io = connection->io;
    if (connection->network->broker == NULL)
        return;
    MemoryBudget *budget = broker_budget(connection->network->broker);
    budget->connections -= io->footprint;
    io->footprint = io->finished ? 0 : measure(connection);
    budget->connections += io->footprint;
    io->frugal = !budget_may_grow(budget, io->footprint);
}

bool footprint_admits(Connection *connection, GError **error)
{
    footprint_update(connection);
    return connection->network->broker == NULL ||
           budget_may_admit(broker_budget(connection->network->broker), error);
}
