/* tests/bench/loadgen/socket.c: one AMQP connection to loopback, with one session. */
#include "bridge/net/sasl.h"
#include "bridge/net/sasl_client.h"
#include "tests/bench/loadgen/load.h"
#include <unistd.h>

enum {
    FRAME_SIZE = 128 << 10,
    READ_SIZE = 256 << 10,
    PERFORMATIVE_MAX = 64 << 10,
    COPIED_MAX = 2048, /* Larger content is written from where it lies. */
    OPEN_FRAME_MAX = 2,
};

void load_fail_with(const char *what, const WireValue *error)
{
    WireValue fields[2];
    wire_fields(error, fields, 2);
    load_fail("%s: %s", what, condition_text(field_text(&fields[0]), field_text(&fields[1])));
}

static void touch(Socket *socket)
{
    if (!socket->is_unflushed)
        g_queue_push_tail_link(&socket->load->unflushed, &socket->unflushed);
    socket->is_unflushed = true;
}

OpenFrame socket_begin_frame(Socket *socket, uint8_t performative)
{
    size_t start = socket->frames->len;
    wire_put_raw(socket->frames, (Bytes){(const uint8_t *)"\0\0\0\0\2\0\0\0", FRAME_HEADER_SIZE});
    wire_put_descriptor(socket->frames, performative);
    return (OpenFrame){start, wire_open(socket->frames, WIRE_LIST)};
}

void socket_end_frame(Socket *socket, OpenFrame frame, uint32_t fields, size_t payload)
{
    wire_close(socket->frames, frame.list, fields);
    uint32_t size = GUINT32_TO_BE(socket->frames->len - frame.frame + payload);
    memcpy(socket->frames->data + frame.frame, &size, sizeof size);
    touch(socket);
}

static void move_frames(Socket *socket)
{
    evbuffer_expand(socket->output, socket->frames->len); /* Or it sizes by the last content. */
    evbuffer_add(socket->output, socket->frames->data, socket->frames->len);
    socket->frames->len = 0;
}

void socket_put_content(Socket *socket, Bytes content)
{
    if (content.size <= COPIED_MAX) {
        wire_put_raw(socket->frames, content);
        return;
    }
    move_frames(socket);
    evbuffer_add_reference(socket->output, content.data, content.size, NULL, NULL);
}

static void handle_frame(Socket *socket, const WireValue *performative, size_t payload)
{
    WireValue fields[FRAME_FIELDS];
    wire_fields(performative, fields, FRAME_FIELDS);
    switch (performative->descriptor) {
    case AMQP_OPEN:
        if (fields[OPEN_FRAME_MAX].type != WIRE_NULL)
            socket->frame_max = MIN(fields[OPEN_FRAME_MAX].natural, FRAME_SIZE);
        break;
    case AMQP_BEGIN:
        socket->next_incoming = fields[1].natural;
        socket->window_end = fields[BEGIN_INCOMING_WINDOW].natural;
        socket->load->awaited--;
        break;
    case AMQP_DETACH:
        if (!socket->closing)
            load_fail_with("the broker detached a link", &fields[2]);
        break;
    case AMQP_END:
        if (!socket->closing)
            load_fail_with("the broker ended the session", &fields[0]);
        socket_end_frame(socket, socket_begin_frame(socket, AMQP_CLOSE), 0, 0);
        break;
    case AMQP_CLOSE:
        if (!socket->closing)
            load_fail_with("the broker closed", &fields[0]);
        socket->load->awaited--;
        g_clear_pointer(&socket->stream, stream_free);
        break;
    default:
        links_handle_frame(socket, performative->descriptor, fields, payload);
    }
}

/* Takes a frame up to its payload. False if that has not all come. */
static bool take_frame(Socket *socket, Bytes *input)
{
    if (input->size < FRAME_HEADER_SIZE)
        return false;
    Frame frame;
    frame_read_header(input->data, &frame);
    size_t offset = (size_t)input->data[4] * 4;
    if (!socket->greeted)
        offset = frame.size = PROTOCOL_HEADER_SIZE;
    socket->greeted = true;
    if (input->size < offset)
        return false;

    Bytes rest = {input->data + offset, input->size - offset};
    WireValue performative = {0};
    if (frame.size > offset && !wire_read(&rest, &performative)) {
        if (input->size >= MIN(frame.size, PERFORMATIVE_MAX))
            load_fail("a frame is not valid AMQP");
        return false;
    }
    *input = rest;
    if (frame.size > offset)
        handle_frame(socket, &performative, frame.size - offset - performative.encoded.size);
    return true;
}

static void on_ready(void *data, bool readable, bool writable)
{
    static uint8_t buffer[PERFORMATIVE_MAX + READ_SIZE];
    Socket *socket = data;
    touch(socket);
    if (!readable)
        return;
    size_t held = socket->unread->len;
    ssize_t size = stream_read(socket->stream, buffer + held, READ_SIZE);
    if (size < 0)
        load_fail("the connection was lost: %s", stream_error(socket->stream));
    memcpy(buffer, socket->unread->data, held);
    Bytes input = {buffer, held + size};
    do
        links_take_payload(socket, &input);
    while (take_frame(socket, &input));
    socket->unread->len = 0;
    wire_put_raw(socket->unread, input);
}

static void flush(Socket *socket)
{
    links_send_acceptances(socket);
    move_frames(socket);
    for (ssize_t written = 1; written > 0 && evbuffer_get_length(socket->output) > 0;)
        if ((written = stream_write_buffer(socket->stream, socket->output)) < 0)
            load_fail("the connection was lost: %s", stream_error(socket->stream));
    stream_want(socket->stream, true, evbuffer_get_length(socket->output) > 0);
}

void sockets_flush(Load *load)
{
    for (GList *item; (item = g_queue_pop_head_link(&load->unflushed));) {
        Socket *socket = item->data;
        if (socket->stream)
            flush(socket);
        socket->is_unflushed = false;
    }
}

static void on_connected(void *data, Stream *stream, const char *failure)
{
    Socket *socket = data;
    if (stream == NULL)
        load_fail("cannot connect: %s", failure);
    socket->stream = stream;
    stream_set_callback(stream, on_ready, socket);
    wire_put_raw(socket->frames, PROTOCOL_AMQP);

    g_autofree char *container =
        g_strdup_printf("loadgen-%d-%u", getpid(), socket->load->sockets->len);
    OpenFrame frame = socket_begin_frame(socket, AMQP_OPEN);
    wire_put_string(socket->frames, container);
    wire_put_null(socket->frames);
    wire_put_uint(socket->frames, FRAME_SIZE);
    socket_end_frame(socket, frame, 3, 0);

    frame = socket_begin_frame(socket, AMQP_BEGIN);
    wire_put_null(socket->frames);
    wire_put_uint(socket->frames, socket->next_outgoing);
    wire_put_uint(socket->frames, INT32_MAX);
    wire_put_uint(socket->frames, INT32_MAX);
    socket_end_frame(socket, frame, 4, 0);
}

Socket *socket_open(Load *load, const char *url, const char *ca_file)
{
    Socket *socket = g_new(Socket, 1);
    *socket = (Socket){.load = load,
                       .frames = g_byte_array_new(),
                       .output = evbuffer_new(),
                       .unread = g_byte_array_sized_new(FRAME_HEADER_SIZE),
                       .unflushed.data = socket,
                       .links = g_ptr_array_new(),
                       .handles = g_hash_table_new(NULL, NULL),
                       .unsettled = g_hash_table_new(NULL, NULL),
                       .frame_max = FRAME_SIZE};
    SaslClientRequest request = {.url = url, .tls.ca_file = (char *)ca_file, .timeout_seconds = 30};
    sasl_client_start(load->base, &request, on_connected, socket);
    load->awaited++;
    g_ptr_array_add(load->sockets, socket);
    return socket;
}

/* The session ends first: RabbitMQ can lose the last acknowledgements to a bare close. */
void socket_close(Socket *socket)
{
    links_send_acceptances(socket);
    socket->closing = true;
    socket_end_frame(socket, socket_begin_frame(socket, AMQP_END), 0, 0);
    socket->load->awaited++;
}

void socket_free(void *data)
{
    Socket *socket = data;
    g_byte_array_unref(socket->frames);
    evbuffer_free(socket->output);
    g_byte_array_unref(socket->unread);
    g_ptr_array_unref(socket->links);
    g_hash_table_unref(socket->handles);
    g_hash_table_unref(socket->unsettled);
    g_free(socket);
}
