/* tests/bench/loadgen/transaction.c: one transaction at a time for a sender, as Qpid JMS runs them:
 * the commit follows the sends without waiting, and the next declare follows the commit. */
#include "tests/bench/loadgen/load.h"

struct Coordinator {
    Link base;
    Sender *sender;
    GByteArray *id;    /* Encoded; empty until declared. */
    GByteArray *state; /* Of a transfer in that transaction. */
    int enlisted;
    bool committing, started;
};

static void put_described(GByteArray *out, uint8_t descriptor, const GByteArray *id)
{
    wire_put_descriptor(out, descriptor);
    size_t start = wire_open(out, WIRE_LIST);
    wire_put_raw(out, (Bytes){id->data, id->len});
    if (descriptor == AMQP_DISCHARGE)
        wire_put_bool(out, false);
    wire_close(out, start, (id->len > 0) + (descriptor == AMQP_DISCHARGE));
}

static void send_request(Coordinator *coordinator, uint8_t descriptor)
{
    g_autoptr(GByteArray) out = g_byte_array_new();
    wire_put_descriptor(out, AMQP_VALUE);
    put_described(out, descriptor, coordinator->id);
    link_send(&coordinator->base, &(Transfer){.head = {out->data, out->len}});
}

static void on_credit(Link *link)
{
    Coordinator *coordinator = (Coordinator *)link;
    if (!coordinator->started && link_can_send(link, 0)) {
        coordinator->started = true;
        send_request(coordinator, AMQP_DECLARE);
    }
    sender_wake(coordinator->sender);
}

static void on_outcome(Link *link, const WireValue *outcome)
{
    Coordinator *coordinator = (Coordinator *)link;
    if (outcome->descriptor == AMQP_DECLARED) {
        WireValue id;
        wire_fields(outcome, &id, 1);
        wire_put_value(coordinator->id, &id);
        coordinator->state->len = 0;
        put_described(coordinator->state, AMQP_TRANSACTIONAL_STATE, coordinator->id);
    } else {
        expect_accepted(outcome, "a transaction was refused");
        coordinator->committing = false;
        link->socket->load->open_transactions--;
    }
    sender_wake(coordinator->sender);
}

Coordinator *coordinator_new(Sender *sender)
{
    Coordinator *coordinator = g_new(Coordinator, 1);
    *coordinator = (Coordinator){.base = {.on_credit = on_credit, .on_outcome = on_outcome},
                                 .sender = sender,
                                 .id = g_byte_array_new(),
                                 .state = g_byte_array_new()};
    link_attach(&coordinator->base, sender->base.socket,
                &(Terminus){.coordinator = true, .own_capabilities = "amqp:local-transactions"},
                false);
    return coordinator;
}

void coordinator_free(Coordinator *coordinator)
{
    g_byte_array_unref(coordinator->id);
    g_byte_array_unref(coordinator->state);
    g_free(coordinator);
}

bool coordinator_has_room(const Coordinator *coordinator)
{
    return coordinator->id->len > 0 && !coordinator->committing && coordinator->base.credit >= 2;
}

Bytes coordinator_enlist(Coordinator *coordinator)
{
    if (coordinator->enlisted++ == 0)
        coordinator->base.socket->load->open_transactions++;
    return (Bytes){coordinator->state->data, coordinator->state->len};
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
    g_byte_array_set_size(coordinator->id, 0);
    send_request(coordinator, AMQP_DECLARE);
    coordinator->enlisted = 0;
    coordinator->committing = true;
}
