#include "bridge/amqp/connection_io.h"
#include "bridge/base/clock.h"
#include "bridge/base/log.h"
#include "busmodel/queue/budget.h"
#include "busmodel/security/identity.h"
#include <event2/buffer.h>

enum {
    READ_SIZE = 256 << 10,
    ROOM = 256 << 10,       /* Unwritten bytes at which deliveries wait. */
    FRUGAL_ROOM = 16 << 10, /* The same when memory is short. */
    BACKLOG_MAX = 2 << 20,  /* Unwritten bytes at which we stop reading. */
    HELD_MAX = 16 << 20,    /* Bytes behind shut session windows at which deliveries wait. */
    CLOSING_MS = 2000,
    /* Proton searches a session's links for each of these, so other connections get a turn. */
    LINK_FRAMES_AT_ONCE = 32,
    CHANNEL_MAX = 4095,
};

static const uint8_t PROTOCOL_HEADER[] = {'A', 'M', 'Q', 'P', 0, 1, 0, 0};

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

static void tell_owner(Connection *connection, DetachCause cause, const Condition *error,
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

static void lose(Connection *connection, const char *why)
{
    tell_owner(connection, DETACH_LOST, NULL, why);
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

static void close_as(Connection *connection, DetachCause cause, const char *condition,
                     const char *description)
{
    if (connection->io->closed)
        return;
    condition_set(pn_connection_condition(connection->io->driver.connection), condition,
                  description);
    tell_owner(connection, cause, NULL, description ? description : "closed by this side");
    connection_request_close(connection);
}

void connection_close(Connection *connection, const char *condition, const char *description)
{
    close_as(connection, DETACH_ORDERLY, condition, description);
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

/* Our answer waits for the commit, so that a clean close means the acknowledgements are safe. */
static void peer_closed(Connection *connection)
{
    const Condition *error = condition_get(
        pn_connection_remote_condition(connection->io->driver.connection), &(Condition){0});
    g_autofree char *why =
        error ? condition_text(error->name, error->description) : g_strdup("closed by the peer");
    tell_owner(connection, error ? DETACH_LOST : DETACH_ORDERLY, error, why);
    if (connection->network->broker != NULL) {
        connection->io->deadline = monotonic_ms() + connection->io->limits.idle_seconds * 1000;
        commit_after(broker_commits(connection->network->broker), &connection->io->commit);
    } else {
        connection_request_close(connection);
    }
}

static void transport_failed(Connection *connection)
{
    const Condition *error =
        condition_get(pn_transport_condition(connection->io->driver.transport), &(Condition){0});
    g_autofree char *why = error ? condition_text(error->name, error->description) : NULL;
    bool silent = error && g_strcmp0(error->description, "local-idle-timeout expired") == 0;
    tell_owner(connection, DETACH_LOST, NULL,
               silent ? "the peer fell silent (limits.idle_seconds)"
               : why  ? why
                      : "the peer broke the protocol");
}

static void peer_opened(Connection *connection, const Frame *frame)
{
    g_autofree char *hostname = field_text(&frame->fields[OPEN_HOSTNAME]);
    connection->remote_container = field_text(&frame->fields[OPEN_CONTAINER]);
    connection->io->deadline = 0;
    g_autoptr(GError) error = NULL;
    if (!footprint_admits(connection, &error)) {
        log_connection(G_LOG_LEVEL_WARNING, connection->id, NULL, "refused: %s", error->message);
        connection_refuse(connection, condition_of(error), error->message, NULL);
        return;
    }
    connection->calls->opened(connection, &(Open){.container = connection->remote_container,
                                                  .hostname = hostname,
                                                  .offered = frame->fields[OPEN_OFFERED],
                                                  .desired = frame->fields[OPEN_DESIRED],
                                                  .properties = frame->fields[OPEN_PROPERTIES]});
}

static void handle_frame_event(Connection *connection, pn_event_t *event, const Frame *frame)
{
    switch (pn_event_type(event)) {
    case PN_DELIVERY:
        delivery_changed(pn_event_delivery(event), frame);
        break;
    case PN_LINK_FLOW: {
        AmqpLink *link = pn_link_get_context(pn_event_link(event));
        if (link != NULL && link->calls->flow != NULL)
            link->calls->flow(link);
        break;
    }
    case PN_LINK_REMOTE_OPEN:
        amqp_link_attached(connection, pn_event_link(event), frame);
        break;
    case PN_LINK_REMOTE_DETACH:
    case PN_LINK_REMOTE_CLOSE:
        amqp_link_detached(connection, pn_event_link(event),
                           pn_event_type(event) == PN_LINK_REMOTE_CLOSE);
        break;
    case PN_SESSION_REMOTE_OPEN:
        session_begun(connection, pn_event_session(event), frame);
        break;
    case PN_SESSION_REMOTE_CLOSE:
        session_ended(pn_session_get_context(pn_event_session(event)));
        break;
    case PN_CONNECTION_REMOTE_OPEN:
        peer_opened(connection, frame);
        break;
    default:
        break;
    }
}

/* `frame` is the one that Proton was just given; or NULL. */
static void handle_events(Connection *connection, const Frame *frame)
{
    for (pn_event_t *event;
         (event = pn_connection_driver_next_event(&connection->io->driver)) != NULL;) {
        pn_event_type_t type = pn_event_type(event);
        if (type == PN_CONNECTION_REMOTE_CLOSE) {
            peer_closed(connection);
        } else if (connection->io->closed) {
            continue;

        } else if (type == PN_TRANSPORT_ERROR || type == PN_TRANSPORT_TAIL_CLOSED) {
            transport_failed(connection);
        } else if (frame != NULL) {
            handle_frame_event(connection, event, frame);
        }
    }
}

static void close_for_fault(Connection *connection, const char *condition, const char *description)
{
    /* Proton holds back our close until it has seen an open. */
    static const uint8_t EMPTY_OPEN[] = {0, 0x53, AMQP_OPEN, 0xc0, 3, 1, 0xa1, 0};
    if (pn_connection_state(connection->io->driver.connection) & PN_REMOTE_UNINIT)
        connection_feed(connection, 0, (Bytes){EMPTY_OPEN, sizeof EMPTY_OPEN});
    log_connection(G_LOG_LEVEL_WARNING, connection->id, NULL, "closed: %s", description);
    close_as(connection, DETACH_LOST, condition, description);
}

/* Proton is told that the peer ended the session, so it answers at once and forgets it. */
static void end_session(Connection *connection, const Frame *frame, const char *description)
{
    static const uint8_t END[] = {0, 0x53, AMQP_END, 0x45};
    log_connection(G_LOG_LEVEL_WARNING, connection->id, NULL, "ended a session: %s", description);
    condition_set(pn_session_condition(session_at(connection, frame->channel)->proton),
                  frame->condition, description);
    connection_feed(connection, frame->channel, (Bytes){END, sizeof END});
    handle_events(connection, &(Frame){.code = AMQP_END});
}

static void handle_frame(Connection *connection, const Frame *frame)
{
    uint64_t applied = connection->io->outcomes_applied;
    Actor before = connection_begin_acting(connection);
    if (frame->code == AMQP_FLOW)
        flow_feed(connection, frame);
    else if (frame->code == AMQP_BEGIN)
        session_feed_begin(connection, frame);
    else if (frame->code == AMQP_ATTACH)
        amqp_link_feed_attach(connection, frame);
    else
        connection_feed(connection, frame->channel, frame->performative);
    handle_events(connection, frame);
    if (frame->code == AMQP_DISPOSITION && connection->io->took_back && !connection->io->closed)
        disposition_check(connection, frame, connection->io->outcomes_applied - applied);
    connection_end_acting(connection, before);
}

/* Returns what is left for later. */
static Bytes handle_input(Connection *connection, Bytes input)
{
    ConnectionIo *io = connection->io;
    if (!io->greeted) {
        if (input.size < sizeof PROTOCOL_HEADER)
            return input;
        io->greeted = true;
        pn_transport_push(io->driver.transport, (const char *)PROTOCOL_HEADER,
                          sizeof PROTOCOL_HEADER);
        if (memcmp(input.data, PROTOCOL_HEADER, sizeof PROTOCOL_HEADER) != 0)
            close_for_fault(connection, FRAMING_ERROR, "the peer did not send the AMQP 1.0 header");
        input = (Bytes){input.data + sizeof PROTOCOL_HEADER, input.size - sizeof PROTOCOL_HEADER};
    }
    /* Events of our own making must not be taken for those of the next frame. */
    handle_events(connection, NULL);
    io->reading = true;
    for (unsigned link_frames = 0; !io->closed && !io->deferred;) {
        Frame frame;
        g_autoptr(GError) error = NULL;
        FrameResult result = validator_read_frame(io->validator, input, &frame, &error);
        if (result == FRAME_INCOMPLETE)
            break;
        if (result != FRAME_VALID || frame.code != AMQP_TRANSFER)
            deliveries_settle_accepted(connection);
        if (result == FRAME_ENDS_CONNECTION) {
            close_for_fault(connection, frame.condition, error->message);
            break;
        }
        if (result == FRAME_ENDS_SESSION)
            end_session(connection, &frame, error->message);
        else
            handle_frame(connection, &frame);
        input = (Bytes){input.data + frame.size, input.size - frame.size};
        if (frame.code == AMQP_ATTACH || frame.code == AMQP_DETACH || frame.code == AMQP_END)
            io->deferred = ++link_frames == LINK_FRAMES_AT_ONCE;
    }
    io->reading = false;
    deliveries_settle_accepted(connection);
    return io->closed ? (Bytes){0} : input;
}

static void read_input(Connection *connection, bool from_stream)
{
    Network *network = connection->network;
    ConnectionIo *io = connection->io;
    size_t held = io->unread ? io->unread->len : 0;
    if (network->input_size < held + READ_SIZE) {
        network->input_size = held + READ_SIZE + (size_t)io->limits.frame_size;
        network->input = g_realloc(network->input, network->input_size);
    }
    ssize_t size =
        from_stream ? stream_read(connection->stream, network->input + held, READ_SIZE) : 0;
    if (size < 0) {
        lose(connection, stream_error(connection->stream));
        return;
    }
    io->deferred = false;
    if (io->closed)
        return;
    if (held > 0)
        memcpy(network->input, io->unread->data, held);
    g_clear_pointer(&io->unread, g_byte_array_unref);
    if (network->broker != NULL)
        broker_set_time(network->broker, clock_now());
    Bytes rest = handle_input(connection, (Bytes){network->input, held + (size_t)size});
    if (rest.size > 0)
        io->unread = g_byte_array_append(g_byte_array_sized_new((guint)rest.size), rest.data,
                                         (guint)rest.size);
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
        read_input(connection, true);
    connection_touch(connection);
}

static void timer_fired(evutil_socket_t unused, short what, void *context)
{
    Connection *connection = context;
    ConnectionIo *io = connection->io;
    io->timer_at = 0;
    if ((!io->greeted || io->deferred) && !io->finished)
        read_input(connection, false);
    if (io->deadline != 0 && monotonic_ms() >= io->deadline)
        lose(connection, "no AMQP open in time (limits.handshake_seconds)");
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

bool amqp_link_has_room(AmqpLink *link)
{
    ConnectionIo *io = link->connection->io;
    if (!io->window_blocked &&
        evbuffer_get_length(io->output) + io->unframed < (io->frugal ? FRUGAL_ROOM : ROOM) &&
        pn_session_outgoing_bytes(link->session->proton) < ROOM)
        return true;
    list_join(&io->blocked, &link->blocked_node, link);
    return false;
}

/* Counting takes a walk over the sessions, so it waits until the estimate is high. */
static void count_held(Connection *connection)
{
    ConnectionIo *io = connection->io;
    if (io->held < HELD_MAX)
        return;
    io->held = 0;
    for (GList *node = io->sessions.head; node != NULL; node = node->next)
        io->held += pn_session_outgoing_bytes(((Session *)node->data)->proton);
    io->window_blocked = io->held >= HELD_MAX;
}

void connection_wrote(Connection *connection, size_t size, bool now)
{
    connection->io->unframed += size;
    connection->io->held += size;
    if (now) {
        /* More will follow in this loop iteration, and should land in the same chain. */
        if (evbuffer_get_length(connection->io->output) == 0)
            evbuffer_expand(connection->io->output, ROOM + ROOM / 4);
        connection_frame(connection);
    }
    count_held(connection);
    connection_touch(connection);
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
    return io->written + evbuffer_get_length(io->output) + io->unframed;
}

bool connection_has_written(const Connection *connection, uint64_t position)
{
    return connection->io->written > position || evbuffer_get_length(connection->io->output) == 0;
}

static void write_output(Connection *connection)
{
    struct evbuffer *output = connection->io->output;
    while (evbuffer_get_length(output) > 0) {
        size_t size = evbuffer_get_contiguous_space(output);
        if (size < ROOM / 4)
            size = MIN(evbuffer_get_length(output), ROOM);
        ssize_t written =
            stream_write(connection->stream, evbuffer_pullup(output, (ssize_t)size), size);
        if (written < 0)
            lose(connection, stream_error(connection->stream));
        if (written <= 0)
            return;
        evbuffer_drain(output, (size_t)written);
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
        close_for_fault(connection, io->fault->name, io->fault->description);
    int64_t tick = io->closed ? 0 : pn_transport_tick(connection->io->driver.transport, now);
    connection_frame(connection);
    if (io->owing.length > 0)
        flows_answer(connection);
    handle_events(connection, NULL);
    write_output(connection);
    if (io->finished)
        return;
    count_held(connection);
    footprint_update(connection);
    wake_blocked(connection);

    size_t unwritten = evbuffer_get_length(io->output);
    if (!io->shut && unwritten == 0 && pn_connection_driver_write_closed(&connection->io->driver)) {
        io->shut = true;
        tell_owner(connection, DETACH_LOST, NULL, "the peer broke the protocol");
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
        tell_owner(network->connections.head->data, DETACH_ORDERLY, NULL, "the bridge is stopping");
    while (network->leaving.head != NULL)
        connection_free(network->leaving.head->data);
    g_clear_pointer(&network->named_links, g_hash_table_unref);
    g_clear_pointer(&network->input, g_free);
    network->input_size = 0;
}
