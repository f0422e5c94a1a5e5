/* Passes frames and values to and from Proton, and edits the frames that it cannot read or write
 * as they must be. */
#include "bridge/amqp/connection_io.h"
#include <event2/buffer.h>

static void frame_put_header(uint8_t *out, uint32_t size, uint16_t channel)
{
    uint8_t header[] = {size >> 24, size >> 16, size >> 8, size, 2, 0, channel >> 8, channel};
    memcpy(out, header, sizeof header);
}

void connection_feed(Connection *connection, uint16_t channel, Bytes performative)
{
    uint32_t size = FRAME_HEADER_SIZE + (uint32_t)performative.size;
    pn_rwbytes_t room = pn_connection_driver_read_buffer_sized(&connection->io->driver, size);
    if (room.size < size)
        return;
    frame_put_header((uint8_t *)room.start, size, channel);
    if (performative.size > 0)
        memcpy(room.start + FRAME_HEADER_SIZE, performative.data, performative.size);
    pn_connection_driver_read_done(&connection->io->driver, size);
}

static GByteArray *take_output(Connection *connection)
{
    pn_connection_driver_t *driver = &connection->io->driver;
    pn_bytes_t bytes = pn_connection_driver_write_buffer(driver);
    GByteArray *taken = g_byte_array_sized_new((guint)bytes.size);
    for (; bytes.size > 0; bytes = pn_connection_driver_write_done(driver, bytes.size))
        wire_put_raw(taken, (Bytes){(const uint8_t *)bytes.start, bytes.size});
    return taken;
}

static void frame_payloads(Connection *connection)
{
    ConnectionIo *io = connection->io;
    g_autoptr(GByteArray) taken = take_output(connection);
    evbuffer_expand(io->output, io->to_copy);
    Frame frame;
    for (size_t at = 0; at < taken->len; at += frame.size) {
        frame_read_header(taken->data + at, &frame);
        payloads_put_frame(connection, (Bytes){taken->data + at, frame.size});
    }
}

void connection_frame(Connection *connection)
{
    ConnectionIo *io = connection->io;
    if (io->payload_bytes > 0)
        frame_payloads(connection);
    else
        for (pn_bytes_t bytes = pn_connection_driver_write_buffer(&io->driver); bytes.size > 0;
             bytes = pn_connection_driver_write_done(&io->driver, bytes.size))
            evbuffer_add(io->output, bytes.start, bytes.size);
    io->held = io->payload_bytes;
    io->to_copy = 0;
}

void condition_set(pn_condition_t *condition, const char *name, const char *description)
{
    if (name == NULL)
        return;
    g_autofree char *text = description ? condition_shorten(description) : NULL;
    pn_condition_set_name(condition, name);
    pn_condition_set_description(condition, text);
}

const Condition *condition_get(pn_condition_t *condition, Condition *into)
{
    *into = (Condition){pn_condition_get_name(condition), pn_condition_get_description(condition)};
    return pn_condition_is_set(condition) ? into : NULL;
}

void data_set(pn_data_t *data, Bytes encoded)
{
    pn_data_clear(data);
    if (encoded.size > 0)
        pn_data_decode(data, (const char *)encoded.data, encoded.size);
}

static void field_put(GByteArray *out, const WireValue *field)
{
    if (field->encoded.size > 0 || field->type == WIRE_NULL)
        wire_put_value(out, field);
    else if (field->type == WIRE_BOOL)
        wire_put_bool(out, field->natural);
    else if (field->type == WIRE_UNSIGNED)
        wire_put_uint(out, (uint32_t)field->natural);
    else
        wire_put_bytes(out, field->type, field->content);
}

static GByteArray *encode_performative(const Frame *frame)
{
    size_t count = frame->field_count;
    while (count > 0 && frame->fields[count - 1].type == WIRE_NULL &&
           frame->fields[count - 1].encoded.size <= 1)
        count--;
    GByteArray *out = g_byte_array_new();
    wire_put_descriptor(out, frame->code);
    size_t list = wire_open(out, WIRE_LIST);
    for (size_t i = 0; i < count; i++)
        field_put(out, &frame->fields[i]);
    wire_close(out, list, (uint32_t)count);
    return out;
}

void connection_feed_edited(Connection *connection, const Frame *frame)
{
    g_autoptr(GByteArray) performative = encode_performative(frame);
    connection_feed(connection, frame->channel, (Bytes){performative->data, performative->len});
}

GByteArray *connection_take_frame(Connection *connection, uint64_t code, Frame *frame)
{
    GByteArray *taken = take_output(connection);
    *frame = (Frame){.field_count = FRAME_FIELDS};
    for (size_t at = 0; at < taken->len && frame->code != code; at += frame->size) {
        WireValue list;
        frame_read_header(taken->data + at, frame);
        wire_read(&(Bytes){taken->data + at + FRAME_HEADER_SIZE, frame->size - FRAME_HEADER_SIZE},
                  &list);
        wire_fields(&list, frame->fields, FRAME_FIELDS);
        frame->code = list.descriptor;
    }
    frame->code = frame->code == code ? code : 0;
    return taken;
}

bool connection_send_edited(Connection *connection, const Frame *frame)
{
    g_autoptr(GByteArray) performative = encode_performative(frame);
    uint32_t size = FRAME_HEADER_SIZE + performative->len;
    uint32_t most = pn_transport_get_remote_max_frame(connection->io->driver.transport);
    if (most != 0 && size > most)
        return false;
    uint8_t header[FRAME_HEADER_SIZE];
    frame_put_header(header, size, frame->channel);
    evbuffer_add(connection->io->output, header, sizeof header);
    evbuffer_add(connection->io->output, performative->data, performative->len);
    connection_touch(connection);
    return true;
}

void connection_discard_link(Connection *connection, pn_link_t *proton)
{
    pn_link_close(proton);
    g_byte_array_unref(connection_take_frame(connection, AMQP_DETACH, &(Frame){0}));
}
