#include "bridge/amqp/connection_io.h"
#include "bridge/base/clock.h"
#include "bridge/base/log.h"
#include "busmodel/paging/budget.h"
#include "busmodel/security/identity.h"
#include <event2/buffer.h>

enum {
    ROOM = 256 << 10,       /* Unwritten bytes at which deliveries wait. */
    FRUGAL_ROOM = 16 << 10, /* The same when memory is short. */
    BACKLOG_MAX = 2 << 20,  /* Unwritten bytes at which we stop reading. */
    HELD_MAX = 16 << 20,    /* Bytes behind shut session windows at which deliveries wait. */
    CLOSING_MS = 2000,
    CHANNEL_MAX = 4095,
};

void connection_touch(Connection *connection)
{
    list_join(&connection->network->unflushed, &connection->io->unflushed_node, connection);
}

const char *connection_condition(const Connection *connection, const GError *error)
{
    return connection->refusal != NULL && error->code != BUS_ERROR_UNAUTHORIZED
               ? connection->refusal
               : condition_of(error);
}

void connection_tell_owner(Connection *connection, DetachCause cause, const Condition *error,
                           const char *why)
{
    ConnectionIo *io = connection->io;
    if (io->closed)
        return;
    io->closed = true;
    io->deadline = monotonic_ms() + CLOSING_MS;
    list_leave(&connection->network->connections, &connection->network_node);
    list_leave(&connection->network->paused, &io->paused_node);
    list_join(&connection->network->leaving, &connection->network_node, connection);
    amqp_links_end(&connection->links, cause, error);
    connection->calls->closed(connection, why);
    connection_touch(connection);
}

void connection_lose(Connection *connection, const char *why)
{
    connection_tell_owner(connection, DETACH_LOST, NULL, why);
    connection->io->finished = true;
    connection_touch(connection);
}

void connection_open(Connection *connection, const char *hostname, const char *offered)
{
    pn_connection_t *amqp = connection->io->driver.connection;
    g_autoptr(GByteArray) capabilities = g_byte_array_new();
    if (offered != NULL)
        wire_put_symbols(capabilities, offered);
    pn_connection_set_container(amqp, connection->container);
    pn_connection_set_hostname(amqp, hostname);
    data_set(pn_connection_offered_capabilities(amqp),
             (Bytes){capabilities->data, capabilities->len});
    data_set(pn_connection_properties(amqp), wire_map_value(&connection->properties).encoded);
    wire_map_clear(&connection->properties);
    pn_connection_open(amqp);
    connection_touch(connection);
}

void connection_request_close(Connection *connection)
{
    pn_connection_t *amqp = connection->io->driver.connection;
    if (pn_connection_state(amqp) & PN_LOCAL_UNINIT)
        connection_open(connection, NULL, NULL);
    pn_connection_close(amqp);
    connection_touch(connection);
}

void connection_close_as(Connection *connection, DetachCause cause, const char *condition,
                         const char *description)
{
    if (connection->io->closed)
        return;
    condition_set(pn_connection_condition(connection->io->driver.connection), condition,
                  description);
    connection_tell_owner(connection, cause, NULL,
                          description ? description : "closed by this side");
    connection_request_close(connection);
}

void connection_close(Connection *connection, const char *condition, const char *description)
{
    connection_close_as(connection, DETACH_ORDERLY, condition, description);
}

void connection_refuse(Connection *connection, const char *condition, const char *description,
                       const char *invalid_field)
{
    g_auto(WireMap) info = {0};
    if (invalid_field != NULL)
        wire_put_symbol(wire_map_add(&info, "invalid-field"), invalid_field);
    data_set(pn_condition_info(pn_connection_condition(connection->io->driver.connection)),
             wire_map_value(&info).encoded);
    wire_put_bool(wire_map_add(&connection->properties, "amqp:connection-establishment-failed"),
                  true);
    connection_close(connection, condition, description);
}

static void committed(Waiter *waiter)
{
    Connection *connection = OWNER_OF(waiter, ConnectionIo, commit)->connection;
    deliveries_finish_after_commit(connection);
    if (pn_connection_state(connection->io->driver.connection) & PN_REMOTE_CLOSED)
        connection_request_close(connection);
    connection_touch(connection);
}

static void stream_ready(void *context, bool readable, bool writable)
{
    Connection *connection = context;
    const ConnectionIo *io = connection->io;
    const Broker *broker = connection->network->broker;
    /* Asked before the read, or each producer that is ready would add one to a full batch. */
    if (readable && io->has_produced && !io->closed && broker != NULL &&
        !budget_may_read(broker_budget(broker)))
        connection_pause(connection);
    else if (readable && !io->finished && !io->deferred)
        connection_read(connection, true);
    connection_touch(connection);
}

static void timer_fired(evutil_socket_t unused, short what, void *context)
{
    Connection *connection = context;
    ConnectionIo *io = connection->io;
    io->timer_at = 0;
    if ((!io->greeted || io->deferred) && !io->finished)
        connection_read(connection, false);
    if (io->deadline != 0 && monotonic_ms() >= io->deadline)
        connection_lose(connection, "no AMQP open in time (limits.handshake_seconds)");
    connection_touch(connection);
}

static void arm_timer(ConnectionIo *io, int64_t at, int64_t now)
{
    if (at == 0 || (io->timer_at != 0 && io->timer_at <= at))
        return;
    int64_t wait = MAX(at - now, 0);
    io->timer_at = at;
    event_add(io->timer, &(struct timeval){wait / 1000, wait % 1000 * 1000});
}

Connection *connection_new(Network *network, Stream *stream, Bytes unread,
                           const ConnectionCalls *calls, void *owner)
{
    Connection *connection = g_new(Connection, 1);
    ConnectionIo *io = g_new(ConnectionIo, 1);
    int64_t now = monotonic_ms();
    *connection = (Connection){.network = network,
                               .calls = calls,
                               .owner = owner,
                               .id = ++network->last_id,
                               .stream = stream,
                               .role = "client",
                               .since = epoch_ms(),
                               .io = io};
    *io = (ConnectionIo){.connection = connection,
                         .limits = *network->limits,
                         .validator = validator_new(&io->limits),
                         .channels = g_hash_table_new(NULL, NULL),
                         .output = evbuffer_new(),
                         .timer = evtimer_new(network->base, timer_fired, connection),
                         .deadline = now + network->limits->handshake_seconds * 1000,
                         .commit.wake = committed};
    if (pn_connection_driver_init(&connection->io->driver, NULL, NULL) != 0)
        g_error("out of memory for a connection");
    pn_transport_t *transport = connection->io->driver.transport;
    pn_transport_set_max_frame(transport, (uint32_t)io->limits.frame_size);
    pn_transport_set_channel_max(transport, CHANNEL_MAX);
    pn_transport_set_idle_timeout(transport, (pn_millis_t)(io->limits.idle_seconds * 1000));
    pn_connection_driver_bind(&connection->io->driver);

    if (unread.size > 0) {
        io->unread = g_byte_array_append(g_byte_array_new(), unread.data, (guint)unread.size);
        arm_timer(io, now, now);
    }
    list_join(&network->connections, &connection->network_node, connection);
    stream_set_callback(stream, stream_ready, connection);
    connection_touch(connection);
    return connection;
}

static void connection_free(Connection *connection)
{
    ConnectionIo *io = connection->io;
    list_leave(&connection->network->leaving, &connection->network_node);
    list_leave(&connection->network->unflushed, &io->unflushed_node);
    io->finished = true;
    footprint_update(connection);
    waiter_cancel(&io->commit);
    pn_connection_driver_destroy(&connection->io->driver);
    stream_free(connection->stream);
    sessions_free(connection);
    validator_free(io->validator);
    evbuffer_free(io->output);
    event_free(io->timer);
    g_clear_pointer(&io->unread, g_byte_array_unref);
    g_clear_pointer(&io->awaiting_commit, g_ptr_array_unref);
    wire_map_clear(&connection->properties);
    g_free(connection->listener);
    g_free(connection->container);
    g_free(connection->remote_container);
    identity_clear(&connection->identity);
    g_free(io);
    g_free(connection);
}

/* Bytes that only wait for the socket. */
static size_t unwritten_bytes(const ConnectionIo *io)
{
    return evbuffer_get_length(io->output) + io->payload_bytes - MIN(io->held, io->payload_bytes);
}

void amqp_link_await_room(AmqpLink *link)
{
    list_join(&link->connection->io->blocked, &link->blocked_node, link);
}

bool amqp_link_has_room(AmqpLink *link)
{
    const ConnectionIo *io = link->connection->io;
    const Session *session = link->session;
    if (io->held < HELD_MAX && unwritten_bytes(io) < (io->frugal ? FRUGAL_ROOM : ROOM) &&
        session->payload_bytes + pn_session_outgoing_bytes(session->proton) < ROOM)
        return true;
    amqp_link_await_room(link);
    return false;
}

void connection_pause(Connection *connection)
{
    if (connection->io->closed)
        return;
    list_join(&connection->network->paused, &connection->io->paused_node, connection);
    connection_touch(connection);
}

void connection_resume(Connection *connection)
{
    list_leave(&connection->network->paused, &connection->io->paused_node);
    connection_feed(connection, 0, (Bytes){0});
    connection_touch(connection);
}

uint64_t connection_output_end(const Connection *connection)
{
    const ConnectionIo *io = connection->io;
    return io->written + unwritten_bytes(io);
}

bool connection_has_written(const Connection *connection, uint64_t position)
{
    return connection->io->written > position || evbuffer_get_length(connection->io->output) == 0;
}

static void write_output(Connection *connection)
{
    struct evbuffer *output = connection->io->output;
    while (evbuffer_get_length(output) > 0) {
        ssize_t written = stream_write_buffer(connection->stream, output);
        if (written < 0)
            connection_lose(connection, stream_error(connection->stream));
        if (written <= 0)
            return;

        connection->io->written += (size_t)written;
    }
}

static void wake_blocked(Connection *connection)
{
    GQueue *blocked = &connection->io->blocked;
    for (guint left = blocked->length; left > 0 && blocked->head != NULL &&
                                       evbuffer_get_length(connection->io->output) < ROOM / 2;
         left--) {
        AmqpLink *link = blocked->head->data;
        list_leave(blocked, &link->blocked_node);
        if (link->calls->flow != NULL)
            link->calls->flow(link);
    }
}

static void flush(Connection *connection, int64_t now)
{
    ConnectionIo *io = connection->io;
    bool paused = io->paused_node.data != NULL;
    /* We are not reading, so the peer must not count as idle. */
    if (paused)
        connection_feed(connection, 0, (Bytes){0});
    amqp_links_end_failed(connection);
    if (io->fault != NULL && !io->closed)
        connection_close_for_fault(connection, io->fault->name, io->fault->description);
    int64_t tick = io->closed ? 0 : pn_transport_tick(connection->io->driver.transport, now);
    connection_frame(connection);
    if (io->owing.length > 0)
        flows_answer(connection);
    connection_handle_events(connection, NULL);
    write_output(connection);
    if (io->finished)
        return;

    footprint_update(connection);
    wake_blocked(connection);

    size_t unwritten = evbuffer_get_length(io->output);
    if (!io->shut && unwritten == 0 && pn_connection_driver_write_closed(&connection->io->driver)) {
        io->shut = true;
        connection_tell_owner(connection, DETACH_LOST, NULL, "the peer broke the protocol");
        io->deadline = now + CLOSING_MS;
        stream_shutdown(connection->stream);
    }
    stream_want(connection->stream, (!paused && !io->deferred && unwritten < BACKLOG_MAX),
                unwritten > 0);
    arm_timer(io, io->deferred ? now : 0, now);
    arm_timer(io, tick, now);
    arm_timer(io, io->deadline, now);
}

void network_flush(Network *network)
{
    int64_t now = network->unflushed.length > 0 ? monotonic_ms() : 0;
    for (guint left = network->unflushed.length; left > 0 && network->unflushed.head != NULL;
         left--) {
        Connection *connection = network->unflushed.head->data;
        list_leave(&network->unflushed, &connection->io->unflushed_node);
        if (!connection->io->finished)
            flush(connection, now);
        if (connection->io->finished)
            connection_free(connection);
    }
}

void network_clear(Network *network)
{
    while (network->connections.head != NULL)
        connection_tell_owner(network->connections.head->data, DETACH_ORDERLY, NULL,
                              "the bridge is stopping");
    while (network->leaving.head != NULL)
        connection_free(network->leaving.head->data);
    g_clear_pointer(&network->named_links, g_hash_table_unref);
    g_clear_pointer(&network->input, g_free);
    network->input_size = 0;
}
