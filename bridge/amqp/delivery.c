/* Deliveries: tells links of the peer's transfers and dispositions, and settles. */
#include "bridge/amqp/connection_io.h"
#include <proton/object.h>

static char accept_later; /* Its address marks a delivery. */

PN_HANDLE(PEER_DETACHED)

void amqp_link_send(AmqpLink *link, uint64_t tag, Bytes message)
{
    G_STATIC_ASSERT(sizeof tag != PAYLOAD_TAG_SIZE);
    pn_delivery_t *delivery = pn_delivery(link->proton, pn_dtag((const char *)&tag, sizeof tag));
    pn_link_send(link->proton, (const char *)message.data, message.size);
    pn_link_advance(link->proton);
    if (link->settle_mode == SEND_SETTLED)
        pn_delivery_settle(delivery);
    connection_touch(link->connection);
}

Bytes delivery_tag(Delivery *delivery)
{
    pn_delivery_tag_t tag = pn_delivery_tag(delivery);
    return (Bytes){(const uint8_t *)tag.start, tag.size};
}

bool delivery_is_settled(Delivery *delivery)
{
    return pn_delivery_settled(delivery);
}

void delivery_settle(Delivery *delivery, uint64_t state)
{
    if (state != 0 && !pn_delivery_settled(delivery))
        pn_delivery_update(delivery, state);
    pn_delivery_settle(delivery);
}

void delivery_settle_with(pn_delivery_t *delivery, uint64_t state, const GByteArray *list)
{
    data_set(pn_disposition_data(pn_delivery_local(delivery)), (Bytes){list->data, list->len});
    delivery_settle(delivery, state);
}

void deliveries_settle_accepted(Connection *connection)
{
    Network *network = connection->network;
    for (size_t i = 0; i < network->accepted_count; i++)
        delivery_settle(network->accepted[i], PN_ACCEPTED);
    network->accepted_count = 0;
}

void delivery_accept_soon(Connection *connection, pn_delivery_t *delivery)
{
    Network *network = connection->network;
    network->accepted[network->accepted_count++] = delivery;
    if (network->accepted_count == G_N_ELEMENTS(network->accepted) || !connection->io->reading)
        deliveries_settle_accepted(connection);
}

void delivery_accept_later(AmqpLink *link, pn_delivery_t *delivery)
{
    ConnectionIo *io = link->connection->io;
    if (io->awaiting_commit == NULL)
        io->awaiting_commit = g_ptr_array_new();
    if (io->awaiting_commit->len == 0 ||
        io->awaiting_commit->pdata[io->awaiting_commit->len - 1] != link->proton)
        g_ptr_array_add(io->awaiting_commit, link->proton);
    pn_delivery_set_context(delivery, &accept_later);
    commit_after(broker_commits(link->connection->network->broker), &io->commit);
}

/* Freeing a link settles its deliveries without an outcome, which some senders take for success. */
static void answer_leftovers(pn_link_t *proton, bool committed)
{
    for (pn_delivery_t *delivery;
         pn_link_is_receiver(proton) && (delivery = pn_unsettled_head(proton)) != NULL;) {
        if (pn_delivery_local_state(delivery) == 0)
            pn_delivery_update(delivery,
                               committed && pn_delivery_get_context(delivery) == &accept_later
                                   ? PN_ACCEPTED
                                   : PN_RELEASED);
        pn_delivery_settle(delivery);
    }
}

void deliveries_finish_after_commit(Connection *connection)
{
    g_autoptr(GPtrArray) links = g_steal_pointer(&connection->io->awaiting_commit);
    for (guint i = 0; links != NULL && i < links->len; i++) {
        pn_link_t *proton = links->pdata[i];
        answer_leftovers(proton, true);
        if (pn_record_has(pn_link_attachments(proton), PEER_DETACHED))
            pn_link_free(proton);
    }
}

void deliveries_release_link(Connection *connection, pn_link_t *proton)
{
    GPtrArray *awaiting_commit = connection->io->awaiting_commit;
    if (awaiting_commit != NULL && g_ptr_array_find(awaiting_commit, proton, NULL)) {
        pn_record_def(pn_link_attachments(proton), PEER_DETACHED, PN_VOID);
    } else {
        answer_leftovers(proton, false);
        pn_link_free(proton);
    }
}

static void read_transfer(AmqpLink *link, pn_delivery_t *delivery, const Frame *frame)
{
    const WireValue *state = &frame->fields[TRANSFER_STATE];
    TransferFrame transfer = {
        .payload = frame->payload,
        .more = wire_is_true(&frame->fields[TRANSFER_MORE]),
        .aborted = wire_is_true(&frame->fields[TRANSFER_ABORTED]),
        .foreign_format = frame->fields[TRANSFER_FORMAT].natural != 0,
        .transaction = state->described ? transaction_of_state(state, &(WireValue){0}) : 0};
    link->calls->transfer(link, delivery, &transfer);
}

static void read_disposition(AmqpLink *link, pn_delivery_t *delivery, const Frame *frame)
{
    WireValue state, fields[3];
    Disposition disposition = {.transaction =
                                   transaction_of_state(&frame->fields[DISPOSITION_STATE], &state)};
    disposition.outcome = outcome_of(&state, link->default_outcome);
    if (state.descriptor >= AMQP_ACCEPTED && state.descriptor <= AMQP_MODIFIED)
        disposition.state = state.descriptor;
    else if (!pn_delivery_settled(delivery))
        return;

    g_autofree char *condition = NULL;
    g_autofree char *description = NULL;
    if (disposition.state == AMQP_REJECTED) {
        WireValue error;
        wire_fields(&state, &error, 1);
        wire_fields(&error, fields, 3);
        disposition.condition = condition = field_text(&fields[0]);
        disposition.description = description = field_text(&fields[1]);
        disposition.info = fields[2];
    } else if (disposition.state == AMQP_MODIFIED) {
        wire_fields(&state, fields, 3);
        disposition.annotations = fields[2];
    }
    link->calls->disposition(link, delivery, &disposition);
}

void disposition_check(Connection *connection, const Frame *frame, uint64_t applied)
{
    const WireValue *first = &frame->fields[DISPOSITION_FIRST],
                    *last = &frame->fields[DISPOSITION_LAST];
    uint32_t others = last->type == WIRE_NULL ? 0 : (uint32_t)(last->natural - first->natural);
    uint64_t transaction = transaction_of_state(&frame->fields[DISPOSITION_STATE], &(WireValue){0});
    if (transaction != 0 && applied <= others && wire_is_true(&frame->fields[DISPOSITION_ROLE]) &&
        connection->acknowledged_late != NULL)
        connection->acknowledged_late(connection, transaction);
}

void delivery_changed(pn_delivery_t *delivery, const Frame *frame)
{
    AmqpLink *link = pn_link_get_context(pn_delivery_link(delivery));
    if (frame->code == AMQP_DISPOSITION) {
        if (link != NULL && link->calls->disposition != NULL)
            read_disposition(link, delivery, frame);
    } else if (frame->code != AMQP_TRANSFER) {
        return;
    } else if (link != NULL && link->calls->transfer != NULL) {
        read_transfer(link, delivery, frame);
    } else if (pn_delivery_current(delivery) && !pn_delivery_partial(delivery)) {
        delivery_settle(delivery, AMQP_RELEASED); /* It crossed our detach. */
    }
}
