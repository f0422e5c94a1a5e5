/* tests/bench/loadgen/link.c: the frames of a session's links. */
#include "tests/bench/loadgen/load.h"

enum { ATTACH_DELIVERY_COUNT = 9, TRANSFER_OVERHEAD = 128 };

void link_attach(Link *link, Socket *socket, const Terminus *terminus, bool settled)
{
    /* The same in every run, so that a durable subscription is resumed. */
    static unsigned link_count;
    link->socket = socket;
    link->handle = socket->links->len;
    g_ptr_array_add(socket->links, link);
    g_autofree char *name = g_strdup_printf("link%u-%u", link_count++, link->handle);
    const Terminus own = {.address = name};
    bool receives = link->on_delivery != NULL;

    GByteArray *out = socket->frames;
    OpenFrame frame = socket_begin_frame(socket, AMQP_ATTACH);
    wire_put_string(out, name);
    wire_put_uint(out, link->handle);
    wire_put_bool(out, receives);
    wire_put_ubyte(out, settled ? SEND_SETTLED : SEND_UNSETTLED);
    wire_put_null(out);
    terminus_put(out, receives ? terminus : &own, true);
    terminus_put(out, receives ? &own : terminus, false);
    wire_put_null(out);
    wire_put_null(out);
    wire_put_uint(out, link->delivery_count);
    socket_end_frame(socket, frame, ATTACH_DELIVERY_COUNT + 1, 0);
    socket->load->awaited++;
}

static void on_attach(Socket *socket, const WireValue *fields)
{
    g_autofree char *name = field_text(&fields[ATTACH_NAME]);
    Link *link = socket->links->pdata[g_ascii_strtoull(strrchr(name, '-') + 1, NULL, 10)];
    g_hash_table_insert(socket->handles, GUINT_TO_POINTER(fields[ATTACH_HANDLE].natural), link);
    socket->load->awaited--;
    if (link->on_delivery) {
        link->delivery_count = fields[ATTACH_DELIVERY_COUNT].natural;
        link->on_credit(link);
    }
}

static Link *link_at(const Socket *socket, const WireValue *handle)
{
    Link *link = g_hash_table_lookup(socket->handles, GUINT_TO_POINTER(handle->natural));
    if (link == NULL)
        load_fail("a frame names a link that is not attached");
    return link;
}

void link_grant(Link *link, int credit)
{
    Socket *socket = link->socket;
    link->credit += credit;
    const uint32_t fields[] = {
        socket->next_incoming, INT32_MAX,   socket->next_outgoing, INT32_MAX, link->handle,
        link->delivery_count,  link->credit};
    OpenFrame frame = socket_begin_frame(socket, AMQP_FLOW);
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
        wire_put_uint(socket->frames, fields[i]);
    socket_end_frame(socket, frame, G_N_ELEMENTS(fields), 0);
}

static void on_flow(Socket *socket, const WireValue *fields)
{
    socket->window_end = fields[FLOW_NEXT_INCOMING].natural + fields[FLOW_INCOMING_WINDOW].natural;
    Link *link =
        fields[FLOW_HANDLE].type == WIRE_NULL ? NULL : link_at(socket, &fields[FLOW_HANDLE]);
    if (link != NULL && link->on_outcome) {
        link->credit =
            (int32_t)(fields[FLOW_DELIVERY_COUNT].natural +
                      MIN(fields[FLOW_CREDIT].natural, INT32_MAX) - link->delivery_count);
        link->on_credit(link);
    }
    if (!socket->awaits_window)
        return;
    socket->awaits_window = false;
    for (guint i = 0; i < socket->links->len; i++)
        if ((link = socket->links->pdata[i])->on_outcome)
            link->on_credit(link);
}

static size_t payload_max(const Socket *socket)
{
    return socket->frame_max - TRANSFER_OVERHEAD;
}

/* Leaves room for the requests that end a transaction. */
bool link_can_send(const Link *link, size_t size)
{
    Socket *socket = link->socket;
    bool fits = socket->window_end - socket->next_outgoing >= size / payload_max(socket) + 3;
    socket->awaits_window |= !fits;
    return fits && link->credit > 0;
}

static void put_transfer(const Link *link, const Transfer *transfer, size_t payload, bool more)
{
    Socket *socket = link->socket;
    GByteArray *out = socket->frames;
    OpenFrame frame = socket_begin_frame(socket, AMQP_TRANSFER);
    wire_put_uint(out, link->handle);
    wire_put_uint(out, socket->next_delivery);
    wire_put_bytes(out, WIRE_BINARY,
                   (Bytes){(const uint8_t *)&link->delivery_count, sizeof link->delivery_count});
    wire_put_uint(out, 0);
    wire_put_bool(out, transfer->settled);
    wire_put_bool(out, more);
    if (transfer->state.size > 0) {
        wire_put_null(out);
        wire_put_raw(out, transfer->state);
    }
    socket_end_frame(socket, frame, 1 + (transfer->state.size > 0 ? TRANSFER_STATE : TRANSFER_MORE),
                     payload);
    socket->next_outgoing++;
}

void link_send(Link *link, const Transfer *transfer)
{
    Socket *socket = link->socket;
    Bytes head = transfer->head, rest = transfer->content;
    do {
        size_t size = MIN(rest.size, payload_max(socket) - head.size);
        put_transfer(link, transfer, head.size + size, size < rest.size);
        wire_put_raw(socket->frames, head);
        socket_put_content(socket, (Bytes){rest.data, size});
        head.size = 0;
        rest = (Bytes){rest.data + size, rest.size - size};
    } while (rest.size > 0);
    if (!transfer->settled)
        g_hash_table_insert(socket->unsettled, GUINT_TO_POINTER(socket->next_delivery), link);
    socket->next_delivery++;
    link->delivery_count++;
    link->credit--;
}

void expect_accepted(const WireValue *outcome, const char *otherwise)
{
    if (outcome->descriptor == AMQP_ACCEPTED)
        return;
    WireValue error;
    wire_fields(outcome, &error, 1);
    load_fail_with(otherwise, &error);
}

static void on_disposition(Socket *socket, const WireValue *fields)
{
    if (!wire_is_true(&fields[DISPOSITION_ROLE]))
        return;
    WireValue outcome;
    transaction_of_state(&fields[DISPOSITION_STATE], &outcome);
    uint32_t id = fields[DISPOSITION_FIRST].natural;
    uint32_t last =
        fields[DISPOSITION_LAST].type == WIRE_NULL ? id : fields[DISPOSITION_LAST].natural;
    do {
        gpointer link;
        if (g_hash_table_steal_extended(socket->unsettled, GUINT_TO_POINTER(id), NULL, &link))
            ((Link *)link)->on_outcome(link, &outcome);
    } while (id++ != last);
}

void links_send_acceptances(Socket *socket)
{
    if (socket->accepted_count == 0)
        return;
    GByteArray *out = socket->frames;
    OpenFrame frame = socket_begin_frame(socket, AMQP_DISPOSITION);
    wire_put_bool(out, true);
    wire_put_uint(out, socket->accepted_first);
    wire_put_uint(out, socket->accepted_first + socket->accepted_count - 1);
    wire_put_bool(out, true);
    wire_put_descriptor(out, AMQP_ACCEPTED);
    wire_close(out, wire_open(out, WIRE_LIST), 0);
    socket_end_frame(socket, frame, DISPOSITION_STATE + 1, 0);
    socket->accepted_count = 0;
}

static void accept_delivery(Socket *socket, uint32_t id)
{
    if (id != socket->accepted_first + socket->accepted_count)
        links_send_acceptances(socket);
    if (socket->accepted_count++ == 0)
        socket->accepted_first = id;
}

static void on_transfer(Socket *socket, const WireValue *fields, size_t payload)
{
    Link *link = socket->receiving = link_at(socket, &fields[TRANSFER_HANDLE]);
    if (wire_is_true(&fields[TRANSFER_ABORTED]))
        load_fail("the broker aborted a delivery");
    if (!link->arriving) {
        if (link->credit-- <= 0)
            load_fail("a message came without credit");
        link->delivery_count++;
        link->delivery = fields[TRANSFER_ID].natural;
        link->settled = false;
    }
    link->settled |= wire_is_true(&fields[TRANSFER_SETTLED]);
    link->arriving = wire_is_true(&fields[TRANSFER_MORE]);
    socket->payload_left = payload;
    socket->next_incoming++;
}

void links_take_payload(Socket *socket, Bytes *input)
{
    Link *link = socket->receiving;
    if (link == NULL)
        return;
    size_t size = MIN(socket->payload_left, input->size);
    link->on_payload(link, (Bytes){input->data, size});
    *input = (Bytes){input->data + size, input->size - size};
    if ((socket->payload_left -= size) > 0)
        return;
    socket->receiving = NULL;
    if (link->arriving)
        return;
    if (!link->settled)
        accept_delivery(socket, link->delivery);
    link->on_delivery(link);
}

void links_handle_frame(Socket *socket, uint64_t code, const WireValue *fields, size_t payload)
{
    if (code == AMQP_ATTACH)
        on_attach(socket, fields);
    else if (code == AMQP_FLOW)
        on_flow(socket, fields);
    else if (code == AMQP_TRANSFER)
        on_transfer(socket, fields, payload);
    else if (code == AMQP_DISPOSITION)
        on_disposition(socket, fields);
    else
        load_fail("a frame holds no AMQP performative");
}
