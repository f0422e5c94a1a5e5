/* Takes outgoing payloads around Proton, which would copy each three times and keep a buffer for
 * it. Proton frames a pointer to the Payload instead, and the bytes replace that in the output. */
#include "bridge/amqp/connection_io.h"

enum {
    FRAME_OVERHEAD_MAX = 96, /* A transfer frame's header and performative. */
    FRAME_BYTES_MAX = 128 << 10,
    FRUGAL_FRAME_BYTES_MAX = 16 << 10,
    COPIED_MAX = 3072, /* More is written from where it lies. */
};

typedef struct {
    Session *session;
    pn_delivery_t *delivery;
    GList node;
    Content content;
    size_t head_size;
    uint8_t head[];
} Payload;

static size_t size_of(const Payload *payload)
{
    return payload->head_size + payload->content.bytes.size;
}

/* Of what goes into the output's own memory. */
static size_t copied_size(const Payload *payload)
{
    size_t content = payload->content.bytes.size;
    return FRAME_OVERHEAD_MAX + payload->head_size + (content <= COPIED_MAX ? content : 0);
}

size_t payload_max(const Connection *connection)
{
    uint32_t peers = pn_transport_get_remote_max_frame(connection->io->driver.transport);
    uint32_t ours = connection->io->frugal ? FRUGAL_FRAME_BYTES_MAX : FRAME_BYTES_MAX;
    return (peers != 0 ? MIN(peers, ours) : ours) - FRAME_OVERHEAD_MAX;
}

void payload_send(AmqpLink *link, pn_delivery_t *delivery, Bytes head, Content content)
{
    ConnectionIo *io = link->connection->io;
    Payload *payload = g_malloc(sizeof(Payload) + head.size);
    *payload = (Payload){
        .session = link->session, .delivery = delivery, .content = content, .head_size = head.size};
    if (head.size > 0)
        memcpy(payload->head, head.data, head.size);
    if (content.chunk != NULL)
        g_bytes_ref(content.chunk);
    else
        message_ref(content.message);
    list_join(&link->session->payloads, &payload->node, payload);
    link->session->payload_bytes += size_of(payload);
    io->payload_bytes += size_of(payload);
    io->to_copy += copied_size(payload);
    pn_link_send(link->proton, (const char *)&payload, sizeof(Payload *));
    connection_touch(link->connection);
}

static void release_message(const void *data, size_t size, void *message)
{
    message_unref(message);
}

static void release_chunk(const void *data, size_t size, void *chunk)
{
    g_bytes_unref(chunk);
}

/* Gives its content's reference to `output`, unless that is NULL. */
static void payload_free(Payload *payload, struct evbuffer *output)
{
    Session *session = payload->session;
    const Content *content = &payload->content;
    evbuffer_ref_cleanup_cb release = content->chunk ? release_chunk : release_message;
    void *owner = content->chunk ? (void *)content->chunk : content->message;
    if (output != NULL)
        evbuffer_add_reference(output, content->bytes.data, content->bytes.size, release, owner);
    else
        release(NULL, 0, owner);
    list_leave(&session->payloads, &payload->node);
    session->payload_bytes -= size_of(payload);
    session->connection->io->payload_bytes -= size_of(payload);
    g_free(payload);
}

void payloads_abort(AmqpLink *link, pn_delivery_t *delivery)
{
    GList *node = pn_delivery_pending(delivery) > 0 ? link->session->payloads.tail : NULL;
    while (node != NULL && ((Payload *)node->data)->delivery != delivery)
        node = node->prev;
    if (node != NULL)
        payload_free(node->data, NULL);
    pn_delivery_abort(delivery);
}

void payloads_free(Session *session)
{
    while (session->payloads.head != NULL)
        payload_free(session->payloads.head->data, NULL);
}

/* The Payload that one of Proton's frames points to; or NULL. */
static Payload *payload_in(Bytes frame)
{
    Bytes body = {frame.data + FRAME_HEADER_SIZE, frame.size - FRAME_HEADER_SIZE};
    WireValue list, fields[TRANSFER_TAG + 1];
    Payload *payload = NULL;
    if (wire_read(&body, &list) && body.size == sizeof(Payload *) &&
        wire_fields(&list, fields, G_N_ELEMENTS(fields)) &&
        fields[TRANSFER_TAG].content.size == PAYLOAD_TAG_SIZE)
        memcpy((void *)&payload, body.data, sizeof(Payload *));
    return payload;
}

void payloads_put_frame(Connection *connection, Bytes frame)
{
    struct evbuffer *output = connection->io->output;
    Payload *payload = payload_in(frame);
    if (payload == NULL) {
        evbuffer_add(output, frame.data, frame.size);
        return;
    }
    Bytes content = payload->content.bytes;
    size_t start = frame.size - sizeof(Payload *);
    uint32_t size = GUINT32_TO_BE(start + size_of(payload));
    struct evbuffer_iovec space;
    evbuffer_reserve_space(output, (ev_ssize_t)copied_size(payload), &space, 1);
    uint8_t *end = mempcpy(space.iov_base, frame.data, start);
    memcpy(space.iov_base, &size, sizeof size);
    end = mempcpy(end, payload->head, payload->head_size);
    if (content.size <= COPIED_MAX)
        end = mempcpy(end, content.data, content.size);
    space.iov_len = (size_t)(end - (uint8_t *)space.iov_base);
    evbuffer_commit_space(output, &space, 1);
    payload_free(payload, content.size <= COPIED_MAX ? NULL : output);
}
