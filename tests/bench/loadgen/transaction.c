/* tests/bench/loadgen/transaction.c: one transaction at a time for a sender, as Qpid JMS runs them:
 * the commit follows the sends without waiting, and the next declare follows the commit. */
#include "tests/bench/loadgen/load.h"

struct Coordinator {
    Link base;
    Sender *sender;
    GByteArray *id; /* Empty until declared. */
    int enlisted;
    bool committing;
    uint64_t requests;
};

static void send_request(Coordinator *coordinator, uint8_t descriptor)
{
    g_autoptr(GByteArray) out = g_byte_array_new();
    wire_put_descriptor(out, AMQP_VALUE);
    wire_put_descriptor(out, descriptor);
    size_t start = wire_open(out, WIRE_LIST);
    if (descriptor == AMQP_DISCHARGE) {
        wire_put_bytes(out, WIRE_BINARY, (Bytes){coordinator->id->data, coordinator->id->len});
        wire_put_bool(out, false);
    }
    wire_close(out, start, descriptor == AMQP_DISCHARGE ? 2 : 0);

    pn_link_t *link = coordinator->base.link;
    coordinator->requests++;
    pn_delivery(link, pn_dtag((char *)&coordinator->requests, sizeof coordinator->requests));
    pn_link_send(link, (const char *)out->data, out->len);
    pn_link_advance(link);
    socket_touch(coordinator->base.socket);
}

/* Enters the outcome's list, at its first field. */
static pn_data_t *remote_fields(pn_delivery_t *delivery)
{
    pn_data_t *data = pn_disposition_data(pn_delivery_remote(delivery));
    pn_data_rewind(data);
    pn_data_next(data);
    pn_data_enter(data);
    pn_data_next(data);
    return data;
}

bool delivery_is_accepted(pn_delivery_t *delivery)
{
    if (pn_delivery_remote_state(delivery) != AMQP_TRANSACTIONAL_STATE)
        return pn_delivery_remote_state(delivery) == PN_ACCEPTED;
    pn_data_t *data = remote_fields(delivery);
    return pn_data_next(data) && pn_data_enter(data) && pn_data_next(data) &&
           pn_data_get_ulong(data) == AMQP_ACCEPTED;
}

static void on_answer(Link *link, pn_delivery_t *delivery)
{
    Coordinator *coordinator = (Coordinator *)link;
    if (pn_delivery_remote_state(delivery) == AMQP_DECLARED) {
        pn_bytes_t id = pn_data_get_binary(remote_fields(delivery));
        g_byte_array_append(coordinator->id, (const uint8_t *)id.start, id.size);
    } else if (delivery_is_accepted(delivery)) {
        coordinator->committing = false;
        link->socket->load->open_transactions--;
    } else {
        load_fail("a transaction was refused");
    }
    pn_delivery_settle(delivery);
    sender_wake(coordinator->sender);
}

Coordinator *coordinator_new(Sender *sender)
{
    Coordinator *coordinator = g_new0(Coordinator, 1);
    coordinator->base.on_delivery = on_answer;
    coordinator->sender = sender;
    coordinator->id = g_byte_array_new();
    pn_terminus_t *target = socket_add_link(sender->base.socket, &coordinator->base, true, NULL,
                                            "amqp:local-transactions");
    pn_terminus_set_type(target, PN_COORDINATOR);
    pn_link_open(coordinator->base.link);
    send_request(coordinator, AMQP_DECLARE);
    return coordinator;
}

void coordinator_free(Coordinator *coordinator)
{
    g_byte_array_unref(coordinator->id);
    g_free(coordinator);
}

bool coordinator_has_room(const Coordinator *coordinator)
{
    return coordinator->id->len > 0 && !coordinator->committing;
}

void coordinator_enlist(Coordinator *coordinator, pn_delivery_t *delivery)
{
    pn_data_t *state = pn_disposition_data(pn_delivery_local(delivery));
    pn_data_put_list(state);
    pn_data_enter(state);
    pn_data_put_binary(state, pn_bytes(coordinator->id->len, (const char *)coordinator->id->data));
    pn_data_exit(state);
    pn_delivery_update(delivery, AMQP_TRANSACTIONAL_STATE);
    if (coordinator->enlisted++ == 0)
        coordinator->base.socket->load->open_transactions++;
}

void coordinator_sent(Coordinator *coordinator)
{
    if (coordinator->enlisted == coordinator->sender->transaction)
        coordinator_finish(coordinator);
}

void coordinator_finish(Coordinator *coordinator)
{
    if (coordinator->enlisted == 0)
        return;
    send_request(coordinator, AMQP_DISCHARGE);
    send_request(coordinator, AMQP_DECLARE);
    g_byte_array_set_size(coordinator->id, 0);
    coordinator->enlisted = 0;
    coordinator->committing = true;
}
