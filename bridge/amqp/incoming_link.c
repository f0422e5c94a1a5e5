#include "bridge/amqp/incoming_link.h"
#include "bridge/amqp/connection_io.h"
#include "bridge/base/log.h"
#include "busmodel/message/message_edit.h"

enum {
    WINDOW_DEFAULT = 2048,

    FIRST_ESTIMATE = 8 << 10, /* At a link's message size. */
};

static Network *network_of(const IncomingLink *incoming)
{
    return incoming->link.connection->network;
}

static MemoryBudget *budget_of(const IncomingLink *incoming)
{
    return broker_budget(network_of(incoming)->broker);
}

static void grant_credit(IncomingLink *incoming)
{
    Network *network = network_of(incoming);
    pn_link_t *proton = incoming->link.proton;
    int64_t credit = MAX(pn_link_credit(proton), 0);
    int64_t wanted = budget_credit_owed(
        budget_of(incoming), &(CreditState){.window = incoming->window,
                                            .typical_size = incoming->typical_size,
                                            .credit = credit,
                                            .unanswered = incoming->unanswered.waiting,
                                            .frugal = incoming->link.connection->io->frugal});
    if (wanted == 0 || !incoming->link.open) {
        list_leave(&network->starved, &incoming->starved_node);
        return;
    }

    int64_t granted =
        !incoming->control && !budget_may_grant(broker_budget(network->broker)) ? 0 : wanted;
    waiter_cancel(&incoming->room);
    if (granted > 0 && incoming->calls->room != NULL)
        granted = MIN(granted, (int64_t)incoming->calls->room(incoming) - credit);
    if (granted < wanted && !waiter_is_waiting(&incoming->room))
        list_join(&network->starved, &incoming->starved_node, incoming);
    else
        list_leave(&network->starved, &incoming->starved_node);
    if (granted > 0) {
        incoming->credit += granted;
        amqp_link_grant(&incoming->link, (uint32_t)granted);
    }
}

static void on_room(Waiter *waiter)
{
    IncomingLink *incoming = OWNER_OF(waiter, IncomingLink, room);
    list_join(&network_of(incoming)->starved, &incoming->starved_node, incoming);
}

static void accept_synced(CommitFifo *fifo, void **deliveries, size_t count)
{
    IncomingLink *incoming = OWNER_OF(fifo, IncomingLink, unanswered);
    for (size_t i = 0; i < count; i++)
        delivery_settle(deliveries[i], PN_ACCEPTED);
    footprint_remove_deliveries(incoming->link.connection, count);
    grant_credit(incoming);
    connection_touch(incoming->link.connection);
}

/* Answers with transactional-state, wrapping accepted, or a rejection with the encoded `error`. */
static void settle_in_transaction(const IncomingLink *incoming, pn_delivery_t *delivery,
                                  Bytes error)
{
    g_autoptr(GByteArray) state = g_byte_array_sized_new(64);
    size_t list = wire_open(state, WIRE_LIST);
    transaction_put_id(state, incoming->transaction);
    wire_put_descriptor(state, error.size > 0 ? AMQP_REJECTED : AMQP_ACCEPTED);
    size_t outcome = wire_open(state, WIRE_LIST);
    wire_put_raw(state, error);
    wire_close(state, outcome, error.size > 0);
    wire_close(state, list, 2);
    delivery_settle_with(delivery, AMQP_TRANSACTIONAL_STATE, state);
}

void incoming_link_declared(pn_delivery_t *delivery, uint64_t transaction)
{
    g_autoptr(GByteArray) state = g_byte_array_new();
    size_t list = wire_open(state, WIRE_LIST);
    transaction_put_id(state, transaction);
    wire_close(state, list, 1);
    delivery_settle_with(delivery, AMQP_DECLARED, state);
}

void incoming_link_accept(IncomingLink *incoming, pn_delivery_t *delivery, bool after_commit)
{
    Broker *broker = network_of(incoming)->broker;
    if (after_commit) {
        commit_fifo_add(broker_commits(broker), &incoming->unanswered, delivery);
        footprint_add_deliveries(incoming->link.connection, 1);
    } else if (incoming->transaction != 0) {
        settle_in_transaction(incoming, delivery, (Bytes){0});
    } else {
        delivery_accept_soon(incoming->link.connection, delivery);
    }
    connection_touch(incoming->link.connection);
}

/* The tag says which message failed, where the link's address cannot. */
static WireValue error_info(pn_delivery_t *delivery, WireMap *info)
{
    Bytes tag = delivery_tag(delivery);
    if (tag.size <= DELIVERY_TAG_MAX)
        wire_put_bytes(wire_map_add(info, "delivery-tag"), WIRE_BINARY, tag);
    return wire_map_value(info);
}

void incoming_link_reject(IncomingLink *incoming, pn_delivery_t *delivery, const char *condition,
                          const char *description)
{
    AmqpLink *link = &incoming->link;
    g_auto(WireMap) map = {0};
    WireValue info = bytes_of(link->address).size == 0 && !incoming->control
                         ? error_info(delivery, &map)
                         : (WireValue){0};
    /* A transaction's sender hears of it when its commit fails. */
    if (pn_delivery_settled(delivery) ? incoming->transaction == 0 : !incoming->may_reject) {
        data_set(pn_condition_info(pn_link_condition(link->proton)), info.encoded);
        amqp_link_close(link, G_LOG_LEVEL_WARNING, condition, description);
        return;
    }
    log_connection(G_LOG_LEVEL_WARNING, link->connection->id, link->name, "rejected a message: %s",
                   description);
    if (incoming->transaction != 0) {
        g_autoptr(GByteArray) error = g_byte_array_new();
        condition_put(error, condition, description, &info);
        settle_in_transaction(incoming, delivery, (Bytes){error->data, error->len});
    } else {
        pn_condition_t *error = pn_disposition_condition(pn_delivery_local(delivery));
        condition_set(error, condition, description);
        data_set(pn_condition_info(error), info.encoded);
        delivery_settle(delivery, PN_REJECTED);
    }
    connection_touch(link->connection);
}

static void end_link(IncomingLink *incoming, const char *condition, char *description)
{
    amqp_link_close(&incoming->link, G_LOG_LEVEL_WARNING, condition, description);
    g_free(description);
}

static bool is_spooling(const IncomingLink *incoming)
{
    return incoming->assembly.large != NULL;
}

/* False if the link had to end. */
static bool check_limits(IncomingLink *incoming, size_t more, bool last)
{
    const Network *network = network_of(incoming);
    const Limits *limits = network->limits;
    g_autoptr(GError) error = NULL;
    if (incoming->assembly.partial == NULL && incoming->credit-- <= 0)
        end_link(incoming, "amqp:link:transfer-limit-exceeded",
                 g_strdup("a message was sent without credit"));
    else if (incoming->assembly.partial == NULL && !incoming->control &&
             budget_is_overrun(budget_of(incoming)))
        end_link(incoming, "amqp:resource-limit-exceeded",
                 g_strdup("there is no memory for more messages (limits.total_memory)"));
    else if (incoming->assembly.size + more > (uint64_t)limits->message_size)
        end_link(incoming, "amqp:link:message-size-exceeded",
                 g_strdup_printf("a message is larger than %" G_GINT64_FORMAT
                                 " bytes (limits.message_size)",
                                 limits->message_size));
    else if (!last && budget_arrivals_overrun(budget_of(incoming)))
        end_link(
            incoming, "amqp:resource-limit-exceeded",
            g_strdup(
                "too many bytes of unfinished messages are on their way (limits.total_memory)"));
    else if (!last && is_spooling(incoming) && !budget_may_store(budget_of(incoming), more, &error))
        end_link(incoming, "amqp:resource-limit-exceeded", g_strdup(error->message));
    else
        return true;
    return false;
}

static void pause_if_full(Connection *connection, bool spooling)
{
    const MemoryBudget *budget = broker_budget(connection->network->broker);
    if (budget_may_read(budget) && (!spooling || budget_may_spool(budget)))
        return;
    connection->io->waits_to_spool = spooling;
    connection_pause(connection);
}

bool incoming_link_offer_again(IncomingLink *incoming, Message *message, pn_delivery_t *delivery,
                               const GError *error)
{
    if (!g_error_matches(error, BUS_ERROR, BUS_ERROR_PENDING))
        return false;
    incoming->undecided = message_ref(message);
    incoming->undecided_delivery = delivery;
    incoming->link.connection->io->undecided = incoming;
    connection_pause(incoming->link.connection);
    return true;
}

/* Returns the message. The frames that came behind it are handled next. */
static Message *take_undecided(IncomingLink *incoming)
{
    ConnectionIo *io = incoming->link.connection->io;
    io->undecided = NULL;
    io->deferred = true;
    return g_steal_pointer(&incoming->undecided);
}

/* Returns whether it was answered. */
static bool offer_undecided(Connection *connection)
{
    IncomingLink *incoming = connection->io->undecided;
    pn_link_t *proton = incoming->link.proton;
    g_autoptr(Message) message = take_undecided(incoming);
    Actor before = connection_begin_acting(connection);
    incoming->calls->message(incoming, message, incoming->undecided_delivery);
    connection_end_acting(connection, before);
    if (connection->io->undecided != NULL) {
        connection->io->deferred = false;
        return false;
    }
    deliveries_settle_accepted(connection);
    if (pn_link_get_context(proton) != NULL)
        grant_credit(incoming);
    return true;
}

static void finish_message(IncomingLink *incoming, Bytes last, pn_delivery_t *delivery)
{
    Connection *connection = incoming->link.connection;
    const Network *network = connection->network;
    pn_link_t *proton = incoming->link.proton;
    g_autoptr(GError) error = NULL;
    Message *message = assembly_finish(&incoming->assembly, network->broker, last, &error);
    bool spooled = message->body != NULL;
    connection->received++;
    incoming->typical_size = (incoming->typical_size * 7 + message_size(message)) / 8;
    pn_link_advance(proton);

    if (incoming->foreign_format && error == NULL) {
        g_autoptr(Message) original = message;
        message = message_wrapping((Bytes){original->data, original->size}, original->body,
                                   broker_now(network->broker));
    }
    if (incoming->foreign_format) {
        g_clear_error(&error);
        bus_fail(&error, BUS_ERROR_MALFORMED, "only message-format 0 is supported");
    }
    if (error == NULL)
        incoming->calls->message(incoming, message, delivery);
    else if (incoming->calls->malformed != NULL)
        incoming->calls->malformed(incoming, message, delivery, error);
    else
        incoming_link_reject(incoming, delivery, condition_of(error), error->message);
    message_unref(message);

    if (pn_link_get_context(proton) != NULL)
        grant_credit(incoming);
    pause_if_full(connection, spooled);
}

static void incoming_link_transfer(AmqpLink *link, pn_delivery_t *delivery,
                                   const TransferFrame *frame)
{
    IncomingLink *incoming = OWNER_OF(link, IncomingLink, link);
    Network *network = network_of(incoming);
    if (frame->aborted) {
        assembly_clear(&incoming->assembly, network_of(incoming)->broker);
        pn_delivery_settle(delivery);
        grant_credit(incoming);
        return;
    }
    bool last = !frame->more;
    if (!check_limits(incoming, frame->payload.size, last))
        return;
    if (incoming->assembly.partial == NULL) {
        incoming->transaction = 0;
        incoming->foreign_format = frame->foreign_format;
        incoming->assembly.keeps_whole = incoming->control;
    }
    if (frame->transaction != 0)
        incoming->transaction = frame->transaction;

    if (last) {
        finish_message(incoming, frame->payload, delivery);
        return;
    }
    assembly_add(&incoming->assembly, network->broker, frame->payload);
    if (is_spooling(incoming))
        pause_if_full(link->connection, true);
}

static void incoming_link_opened(AmqpLink *link, const Attach *answer)
{
    IncomingLink *incoming = OWNER_OF(link, IncomingLink, link);
    if (incoming->calls->opened != NULL)
        incoming->calls->opened(incoming, answer);
}

static void incoming_link_flow(AmqpLink *link)
{
    IncomingLink *incoming = OWNER_OF(link, IncomingLink, link);
    incoming->credit = CLAMP(pn_link_credit(link->proton), 0, incoming->credit);
    if (incoming->calls->drained != NULL && pn_link_drained(link->proton) > 0)
        incoming->calls->drained(incoming);
    grant_credit(incoming);
}

void incoming_link_set_drain(IncomingLink *incoming, bool drain)
{
    if (pn_link_get_drain(incoming->link.proton) == drain)
        return;
    pn_link_set_drain(incoming->link.proton, drain);
    connection_touch(incoming->link.connection);
}

static void incoming_link_ended(AmqpLink *link, DetachCause cause, const Condition *why,
                                GError **error)
{
    IncomingLink *incoming = OWNER_OF(link, IncomingLink, link);
    for (guint i = 0; i < incoming->unanswered.waiting; i++)
        delivery_accept_later(link, incoming->unanswered.items->pdata[i]);
    footprint_remove_deliveries(link->connection, incoming->unanswered.waiting);
    commit_fifo_clear(&incoming->unanswered);
    waiter_cancel(&incoming->room);
    if (incoming->undecided != NULL)
        message_unref(take_undecided(incoming));
    assembly_clear(&incoming->assembly, network_of(incoming)->broker);
    list_leave(&network_of(incoming)->starved, &incoming->starved_node);

    incoming->calls->ended(incoming, cause, why);
}

void incoming_link_bind(IncomingLink *incoming, const IncomingLinkCalls *calls,
                        Connection *connection, const Attach *attach)
{
    static const AmqpLinkCalls CALLS = {.opened = incoming_link_opened,
                                        .flow = incoming_link_flow,
                                        .transfer = incoming_link_transfer,
                                        .ended = incoming_link_ended};
    amqp_link_bind(&incoming->link, &CALLS, connection, attach);
    connection->io->has_produced = true;
    incoming->calls = calls;
    incoming->may_reject = attach->source.outcomes.type == WIRE_NULL ||
                           wire_has_symbol(&attach->source.outcomes, "amqp:rejected:list");
    incoming->window = WINDOW_DEFAULT;
    incoming->typical_size = FIRST_ESTIMATE;
    incoming->unanswered.synced = accept_synced;
    incoming->room.wake = on_room;
}

void incoming_link_open(IncomingLink *incoming)
{
    pn_link_t *proton = incoming->link.proton;

    pn_link_set_max_message_size(proton, (uint64_t)network_of(incoming)->limits->message_size);
    amqp_link_open(&incoming->link);
    grant_credit(incoming);
}

void incoming_links_replenish(Network *network)
{
    const MemoryBudget *budget = broker_budget(network->broker);
    /* One that fills the batch again goes to the back, so they take the batches in rotation. */
    GQueue *paused = &network->paused;
    for (guint left = paused->length; left > 0 && paused->head != NULL && budget_may_read(budget);
         left--) {
        Connection *connection = paused->head->data;
        g_queue_push_tail_link(paused, g_queue_pop_head_link(paused));
        if (connection->io->undecided != NULL && !offer_undecided(connection))
            continue;
        if (!connection->io->waits_to_spool || budget_may_spool(budget))
            connection_resume(connection);
    }
    if (!budget_may_grant(budget))
        return;
    for (GList *node = network->starved.head, *next; node != NULL; node = next) {
        next = node->next;
        grant_credit(node->data);
    }
}
