/* Reads a connection's bytes, gives Proton one checked frame at a time, and handles its events. */
#include "bridge/amqp/connection_io.h"
#include "bridge/base/clock.h"
#include "bridge/base/log.h"

enum {
    READ_SIZE = 256 << 10,
    /* Proton searches a session's links for each of these, so other connections get a turn. */
    LINK_FRAMES_AT_ONCE = 32,
};

static const uint8_t PROTOCOL_HEADER[] = {'A', 'M', 'Q', 'P', 0, 1, 0, 0};

/* Our answer waits for the commit, so that a clean close means the acknowledgements are safe. */
static void peer_closed(Connection *connection)
{
    const Condition *error = condition_get(
        pn_connection_remote_condition(connection->io->driver.connection), &(Condition){0});
    g_autofree char *why =
        error ? condition_text(error->name, error->description) : g_strdup("closed by the peer");
    connection_tell_owner(connection, error ? DETACH_LOST : DETACH_ORDERLY, error, why);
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
    connection_tell_owner(connection, DETACH_LOST, NULL,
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

void connection_handle_events(Connection *connection, const Frame *frame)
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

void connection_close_for_fault(Connection *connection, const char *condition,
                                const char *description)
{
    /* Proton holds back our close until it has seen an open. */
    static const uint8_t EMPTY_OPEN[] = {0, 0x53, AMQP_OPEN, 0xc0, 3, 1, 0xa1, 0};
    if (pn_connection_state(connection->io->driver.connection) & PN_REMOTE_UNINIT)
        connection_feed(connection, 0, (Bytes){EMPTY_OPEN, sizeof EMPTY_OPEN});
    log_connection(G_LOG_LEVEL_WARNING, connection->id, NULL, "closed: %s", description);
    connection_close_as(connection, DETACH_LOST, condition, description);
}

/* Proton is told that the peer ended the session, so it answers at once and forgets it. */
static void end_session(Connection *connection, const Frame *frame, const char *description)
{
    static const uint8_t END[] = {0, 0x53, AMQP_END, 0x45};
    log_connection(G_LOG_LEVEL_WARNING, connection->id, NULL, "ended a session: %s", description);
    condition_set(pn_session_condition(session_at(connection, frame->channel)->proton),
                  frame->condition, description);
    connection_feed(connection, frame->channel, (Bytes){END, sizeof END});
    connection_handle_events(connection, &(Frame){.code = AMQP_END});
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
    connection_handle_events(connection, frame);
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
            connection_close_for_fault(connection, FRAMING_ERROR,
                                       "the peer did not send the AMQP 1.0 header");
        input = (Bytes){input.data + sizeof PROTOCOL_HEADER, input.size - sizeof PROTOCOL_HEADER};
    }
    /* Events of our own making must not be taken for those of the next frame. */
    connection_handle_events(connection, NULL);
    io->reading = true;
    for (unsigned link_frames = 0; !io->closed && !io->deferred && io->undecided == NULL;) {
        Frame frame;
        g_autoptr(GError) error = NULL;
        FrameResult result = validator_read_frame(io->validator, input, &frame, &error);
        if (result == FRAME_INCOMPLETE)
            break;
        if (result != FRAME_VALID || frame.code != AMQP_TRANSFER)
            deliveries_settle_accepted(connection);
        if (result == FRAME_ENDS_CONNECTION) {
            connection_close_for_fault(connection, frame.condition, error->message);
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

void connection_read(Connection *connection, bool from_stream)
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
        connection_lose(connection, stream_error(connection->stream));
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
