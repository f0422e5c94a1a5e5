#include "bridge/net/websocket.h"
#include "bridge/net/http_opening.h"
#include "bridge/net/sasl.h"
#include "bridge/net/websocket_upgrade.h"
#include <sodium.h>
#include <wslay/wslay.h>

enum {
    MESSAGE_MAX = 65535, /* Of ours. Clients commonly refuse more than 64 KiB. */
    OUTPUT_MAX = MESSAGE_MAX + (16 << 10),
};

typedef struct {
    StreamLayer layer;
    bool is_server;
    HttpOpening opening; /* Cleared once it is open, like the next three. */
    char *key;           /* A client's. */
    HostPort address;    /* A server's. */
    json_t *origins;
    bool answered;
    const char *refusal;

    wslay_event_context_ptr wslay; /* NULL until it is open. */
    GByteArray *output;            /* Frames not yet written; or NULL. */
    size_t unreported; /* The caller's bytes in `output`, which count once it is written. */

    /* During a read. The payload is put over the frames that it came from, in the caller's buffer.
     */
    Bytes frames;
    uint8_t *payload_end;
    uint8_t opcode;
    bool saw_text;
} WebSocket;

static ssize_t give_frames(wslay_event_context_ptr wslay, uint8_t *buffer, size_t size, int flags,
                           void *context)
{
    Bytes *frames = &((WebSocket *)context)->frames;

    if (frames->size == 0) {
        wslay_event_set_error(wslay, WSLAY_ERR_WOULDBLOCK);
        return -1;
    }
    size = MIN(size, frames->size);
    memcpy(buffer, frames->data, size);
    *frames = (Bytes){frames->data + size, frames->size - size};
    return (ssize_t)size;
}

static ssize_t take_frames(wslay_event_context_ptr wslay, const uint8_t *data, size_t size,
                           int flags, void *context)
{
    WebSocket *websocket = context;

    if (websocket->output == NULL)
        websocket->output = g_byte_array_new();
    g_byte_array_append(websocket->output, data, (guint)size);
    return (ssize_t)size;
}

static int make_mask(wslay_event_context_ptr wslay, uint8_t *mask, size_t size, void *context)
{
    randombytes_buf(mask, size);
    return 0;
}

static void on_frame(wslay_event_context_ptr wslay,
                     const struct wslay_event_on_frame_recv_start_arg *frame, void *context)
{
    WebSocket *websocket = context;

    websocket->opcode = frame->opcode;
    websocket->saw_text |= frame->opcode == WSLAY_TEXT_FRAME;
}

static void on_payload(wslay_event_context_ptr wslay,
                       const struct wslay_event_on_frame_recv_chunk_arg *chunk, void *context)
{
    WebSocket *websocket = context;

    if (!wslay_is_ctrl_frame(websocket->opcode) && !websocket->saw_text && chunk->data_length > 0)
        websocket->payload_end = mempcpy(websocket->payload_end, chunk->data, chunk->data_length);
}

static void clear_opening(WebSocket *websocket)
{
    http_opening_clear(&websocket->opening);
    g_clear_pointer(&websocket->key, g_free);
    host_port_clear(&websocket->address);
    g_clear_pointer(&websocket->origins, json_decref);
}

static void start_frames(WebSocket *websocket)
{
    static const struct wslay_event_callbacks CALLS = {.recv_callback = give_frames,
                                                       .send_callback = take_frames,
                                                       .genmask_callback = make_mask,
                                                       .on_frame_recv_start_callback = on_frame,
                                                       .on_frame_recv_chunk_callback = on_payload};

    if ((websocket->is_server ? wslay_event_context_server_init : wslay_event_context_client_init)(
            &websocket->wslay, &CALLS, websocket))
        g_error("out of memory for a WebSocket");
    /* Messages pass in parts, so only AMQP's own limits bound them. */
    wslay_event_config_set_no_buffering(websocket->wslay, true);
    wslay_event_config_set_max_recv_msg_length(websocket->wslay, UINT64_MAX);
    clear_opening(websocket);
}

/* Returns 1 once it is open, else 0 or -1. */
static ssize_t open_websocket(WebSocket *websocket)
{
    if (websocket->wslay)
        return 1;
    HttpOpening *opening = &websocket->opening;
    ssize_t progress = http_opening_advance(opening, &websocket->layer, "the peer");
    if (progress > 0 && websocket->is_server && !websocket->answered) {
        websocket->answered = true;
        http_opening_send(opening, upgrade_response(opening->incoming, &websocket->address,
                                                    websocket->origins, &websocket->refusal));
        progress = http_opening_advance(opening, &websocket->layer, "the peer");
    }
    if (progress <= 0)
        return progress;
    g_autofree char *failure = websocket->is_server
                                   ? g_strdup(websocket->refusal)
                                   : upgrade_check_response(opening->incoming, websocket->key);
    if (failure)
        return layer_fail(&websocket->layer, failure);
    start_frames(websocket);
    return 1;
}

/* Ends the stream if the frames so far call for that. */
static ssize_t check_frames(WebSocket *websocket)
{
    StreamLayer *layer = &websocket->layer;

    if (websocket->saw_text)
        return layer_fail(layer,
                          "the peer sent a WebSocket text message, and AMQP needs binary ones");
    if (wslay_event_get_close_received(websocket->wslay))
        return layer_fail(layer, NULL);
    if (!wslay_event_get_read_enabled(websocket->wslay))
        return layer_fail(layer, "the peer sent a malformed WebSocket frame");
    if (websocket->output && websocket->output->len > OUTPUT_MAX)
        return layer_fail(layer, "the peer sends WebSocket pings, and does not read the answers");
    return layer_await_input(layer);
}

static ssize_t websocket_read(StreamLayer *layer, uint8_t *buffer, size_t size)
{
    WebSocket *websocket = (WebSocket *)layer;
    ssize_t got = open_websocket(websocket);
    if (got <= 0 || (got = layer_read_below(layer, buffer, size)) <= 0)
        return got;

    websocket->frames = (Bytes){buffer, (size_t)got};
    websocket->payload_end = buffer;
    while (websocket->frames.size > 0 && wslay_event_get_read_enabled(websocket->wslay))
        if (wslay_event_recv(websocket->wslay) != 0)
            wslay_event_shutdown_read(websocket->wslay);
    /* The answer to a ping or a close. If it has to wait, it leaves with the next write. */
    if (wslay_event_want_write(websocket->wslay) && wslay_event_send(websocket->wslay) == 0)
        layer_flush_below(layer, &websocket->output);
    ssize_t state = check_frames(websocket);
    return websocket->payload_end > buffer ? websocket->payload_end - buffer : state;
}

/* The binding of AMQP to WebSocket wants each protocol header in a message of its own. */
static size_t message_size(const uint8_t *data, size_t size)
{
    bool is_header = size > PROTOCOL_HEADER_SIZE && memcmp(data, "AMQP", strlen("AMQP")) == 0;

    return is_header ? PROTOCOL_HEADER_SIZE : MIN(size, MESSAGE_MAX);
}

/* Bytes count as written only when their frame is, so nothing is left here that the caller thinks
 * is sent. It offers them again meanwhile. */
static ssize_t websocket_write(StreamLayer *layer, const uint8_t *data, size_t size)
{
    WebSocket *websocket = (WebSocket *)layer;
    ssize_t progress = open_websocket(websocket);
    size_t total = 0;

    while (progress > 0 && total < size) {
        if (websocket->unreported == 0) {
            struct wslay_event_msg message = {WSLAY_BINARY_FRAME, data + total,
                                              message_size(data + total, size - total)};
            if (wslay_event_queue_msg(websocket->wslay, &message) != 0 ||
                wslay_event_send(websocket->wslay) != 0)
                return layer_fail(layer, NULL);
            websocket->unreported = message.msg_length;
        }
        if ((progress = layer_flush_below(layer, &websocket->output)) > 0) {
            size_t reported = MIN(websocket->unreported, size - total);
            websocket->unreported -= reported;
            total += reported;
        }
    }
    return total > 0 ? (ssize_t)total : progress;
}

static void websocket_close(StreamLayer *layer)
{
    WebSocket *websocket = (WebSocket *)layer;

    if (websocket->wslay == NULL)
        return;
    wslay_event_queue_close(
        websocket->wslay,
        websocket->saw_text ? WSLAY_CODE_UNSUPPORTED_DATA : WSLAY_CODE_NORMAL_CLOSURE, NULL, 0);
    wslay_event_send(websocket->wslay);
    layer_flush_below(layer, &websocket->output);
}

static void websocket_clear(StreamLayer *layer)
{
    WebSocket *websocket = (WebSocket *)layer;

    clear_opening(websocket);
    wslay_event_context_free(websocket->wslay);
    g_clear_pointer(&websocket->output, g_byte_array_unref);
}

static WebSocket *push(Stream *stream, bool is_server)
{
    static const StreamLayerCalls CALLS = {.read = websocket_read,
                                           .write = websocket_write,
                                           .close = websocket_close,
                                           .clear = websocket_clear};
    WebSocket *websocket = g_new(WebSocket, 1);

    *websocket =
        (WebSocket){.is_server = is_server, .opening.incoming = http_message_new(is_server, 0)};
    stream_push(stream, &websocket->layer, &CALLS);
    return websocket;
}

void stream_push_websocket_client(Stream *stream, const HostPort *address)
{
    WebSocket *websocket = push(stream, false);

    http_opening_send(&websocket->opening, upgrade_request(address, &websocket->key));
}

void stream_push_websocket_server(Stream *stream, const HostPort *address, json_t *origins)
{
    WebSocket *websocket = push(stream, true);

    websocket->address = host_port_copy(address);
    websocket->origins = json_incref(origins);
}
