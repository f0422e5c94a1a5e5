#include "bridge/amqp/inlet.h"
#include "bridge/amqp/connection_io.h"
#include "bridge/log.h"

enum {
    WINDOW_DEFAULT = 2048,
    WINDOW_MIN = 4,
    FIRST_GUESS = 8 << 10, /* At a link's message size. */
};

typedef struct {
    pn_delivery_t *delivery;
    uint64_t batch;
} Unanswered;

static Network *network_of(const Inlet *inlet)
{
    return inlet->endpoint.connection->network;
}

static bool batch_is_full(const Network *network)
{
    return network->broker->batch->bytes > (size_t)network->limits->buffer_memory / 2;
}

static bool producers_wait(const Network *network)
{
    return network->withhold ||
           message_memory() + prioq_memory() > (size_t)network->limits->total_memory;
}

/* Credit cannot be taken back, and its messages may be far larger than was guessed. */
static bool memory_is_overrun(const Network *network)
{
    const Limits *limits = network->limits;
    return message_memory() + prioq_memory() - network->partial_bytes >
           (size_t)(limits->total_memory + limits->total_memory / 4 + 2 * limits->buffer_memory);
}

/* Credit and unanswered messages together stay within half the budget, at this link's sizes. */
static void grant_credit(Inlet *inlet)
{
    Network *network = network_of(inlet);
    pn_link_t *link = inlet->endpoint.link;
    int64_t affordable = network->limits->buffer_memory / 2 / (int64_t)(inlet->typical_size + 1);
    int64_t window = MIN(MAX(affordable, WINDOW_MIN), (int64_t)inlet->window);
    int64_t credit = MAX(pn_link_credit(link), 0);
    int64_t wanted = window - credit - inlet->unanswered->len;
    if (wanted < (window + 3) / 4 || !(pn_link_state(link) & PN_LOCAL_ACTIVE)) {
        list_leave(&network->starved, &inlet->starved_link);
        return;
    }

    int64_t granted = !inlet->control && producers_wait(network) ? 0 : wanted;
    if (granted > 0 && inlet->calls->room != NULL)
        granted = MIN(granted, (int64_t)inlet->calls->room(inlet) - credit);
    if (granted < wanted)
        list_join(&network->starved, &inlet->starved_link, inlet);
    else
        list_leave(&network->starved, &inlet->starved_link);
    if (granted > 0) {
        inlet->credit += granted;
        pn_link_flow(link, (int)granted);
        connection_touch(inlet->endpoint.connection);
    }
}

static void committed(Waiter *waiter)
{
    Inlet *inlet = OWNER_OF(waiter, Inlet, commit);
    Broker *broker = network_of(inlet)->broker;
    guint safe = 0;
    for (; safe < inlet->unanswered->len; safe++) {
        const Unanswered *unanswered = &g_array_index(inlet->unanswered, Unanswered, safe);
        if (unanswered->batch > broker->synced_batch)
            break;
        delivery_settle(unanswered->delivery, PN_ACCEPTED);
    }
    g_array_remove_range(inlet->unanswered, 0, safe);
    if (inlet->unanswered->len > 0)
        broker_after_commit(broker, &inlet->commit);
    grant_credit(inlet);
    connection_touch(inlet->endpoint.connection);
}

/* Answers with transactional-state, wrapping accepted or else the rejection. */
static void settle_in_transaction(const Inlet *inlet, pn_delivery_t *delivery,
                                  const char *condition, const char *description)
{
    pn_data_t *state = pn_disposition_data(pn_delivery_local(delivery));
    size_t size = sizeof inlet->transaction;
    const char *id = (const char *)&inlet->transaction;
    if (condition == NULL)
        pn_data_fill(state, "[zDL[]]", size, id, (uint64_t)AMQP_ACCEPTED);
    else
        pn_data_fill(state, "[zDL[DL[sS]]]", size, id, (uint64_t)AMQP_REJECTED,
                     (uint64_t)AMQP_ERROR, condition, description);
    delivery_settle(delivery, AMQP_TRANSACTIONAL_STATE);
}

void inlet_accept(Inlet *inlet, pn_delivery_t *delivery, bool after_commit)
{
    Broker *broker = network_of(inlet)->broker;
    if (after_commit) {
        Unanswered unanswered = {delivery, broker->batch->number};
        g_array_append_val(inlet->unanswered, unanswered);
        broker->batch->urgent = true;
        if (inlet->commit.list == NULL)
            broker_after_commit(broker, &inlet->commit);
    } else if (inlet->transaction != 0) {
        settle_in_transaction(inlet, delivery, NULL, NULL);
    } else {
        endpoint_accept_soon(&inlet->endpoint, delivery);
    }
    connection_touch(inlet->endpoint.connection);
}

void inlet_reject(Inlet *inlet, pn_delivery_t *delivery, const char *condition,
                  const char *description)
{
    pn_condition_t *error = pn_disposition_condition(pn_delivery_local(delivery));
    log_connection(G_LOG_LEVEL_WARNING, inlet->endpoint.connection->id,
                   pn_link_name(inlet->endpoint.link),
                   pn_delivery_settled(delivery) ? "dropped a message that was sent settled: %s"
                                                 : "rejected a message: %s",
                   description);
    condition_set(error, condition, description);
    if (inlet->transaction != 0)
        settle_in_transaction(inlet, delivery, condition, pn_condition_get_description(error));
    else
        delivery_settle(delivery, PN_REJECTED);
    connection_touch(inlet->endpoint.connection);
}

static Message *take_partial(Inlet *inlet)
{
    Network *network = network_of(inlet);
    network->partial_bytes -= inlet->partial ? inlet->partial->size : 0;
    list_leave(&network->large, &inlet->large_link);
    return g_steal_pointer(&inlet->partial);
}

/* When memory is short, only the oldest large message goes on, once the last has been stored. */
static bool must_wait_its_turn(const Inlet *inlet)
{
    const Network *network = network_of(inlet);
    size_t budget = (size_t)network->limits->buffer_memory;
    const Inlet *oldest = network->large.head->data;
    return network->broker->sealed_bytes > budget ||
           (network->partial_bytes > budget &&
            oldest->endpoint.connection != inlet->endpoint.connection);
}

static void end_inlet(Inlet *inlet, const char *condition, char *description)
{
    endpoint_close(&inlet->endpoint, G_LOG_LEVEL_WARNING, condition, description);
    g_free(description);
}

/* False if the link had to end. */
static bool check_limits(Inlet *inlet, size_t more, bool last)
{
    const Network *network = network_of(inlet);
    const Limits *limits = network->limits;
    if (inlet->partial == NULL && inlet->credit-- <= 0)
        end_inlet(inlet, "amqp:link:transfer-limit-exceeded",
                  g_strdup("a message was sent without credit"));
    else if (inlet->partial == NULL && !inlet->control && memory_is_overrun(network))
        end_inlet(inlet, "amqp:resource-limit-exceeded",
                  g_strdup("there is no memory for more messages (limits.total_memory)"));
    else if ((inlet->partial ? inlet->partial->size : 0) + more > (size_t)limits->message_size)
        end_inlet(inlet, "amqp:link:message-size-exceeded",
                  g_strdup_printf("a message is larger than %" G_GINT64_FORMAT
                                  " bytes (limits.message_size)",
                                  limits->message_size));
    else if (!last && network->partial_bytes >
                          (size_t)(2 * limits->message_size + 4 * limits->buffer_memory))
        end_inlet(
            inlet, "amqp:resource-limit-exceeded",
            g_strdup(
                "too many bytes of unfinished messages are on their way (limits.buffer_memory)"));
    else
        return true;
    return false;
}

static void finish_message(Inlet *inlet, Message *message, pn_delivery_t *delivery)
{
    Connection *connection = inlet->endpoint.connection;
    const Network *network = connection->network;
    pn_link_t *link = inlet->endpoint.link;
    connection->received++;
    inlet->typical_size = (inlet->typical_size * 7 + message->size) / 8;
    pn_link_advance(link);

    g_autoptr(GError) error = NULL;
    if (inlet->foreign_format)
        bus_fail(&error, BUS_ERROR_MALFORMED, "only message-format 0 is supported");
    if (error == NULL &&
        message_scan(message, network->broker->now, (int)network->limits->nesting, &error))
        inlet->calls->message(inlet, message, delivery);
    else if (inlet->calls->malformed != NULL)
        inlet->calls->malformed(inlet, (Bytes){message->data, message->size}, delivery, error);
    else
        inlet_reject(inlet, delivery, condition_of(error), error->message);
    message_unref(message);

    if (pn_link_get_context(link) != NULL)
        grant_credit(inlet);
    if (batch_is_full(network))
        connection_pause(connection);
}

static void inlet_delivery(Endpoint *endpoint, pn_delivery_t *delivery)
{
    Inlet *inlet = OWNER_OF(endpoint, Inlet, endpoint);
    Network *network = network_of(inlet);
    const Frame *frame = endpoint->connection->frame;
    if (frame->code != AMQP_TRANSFER)
        return;
    if (pn_delivery_aborted(delivery)) {
        message_unref(take_partial(inlet));
        pn_delivery_settle(delivery);
        grant_credit(inlet);
        return;
    }
    bool last = !pn_delivery_partial(delivery);
    if (!check_limits(inlet, frame->payload.size, last))
        return;
    if (inlet->partial == NULL) {
        inlet->transaction = 0;
        inlet->foreign_format = frame->fields[TRANSFER_FORMAT].natural != 0;
    }
    if (frame->fields[TRANSFER_STATE].described)
        inlet->transaction = transaction_of_state(&frame->fields[TRANSFER_STATE], &(WireValue){0});

    if (last) {
        finish_message(inlet, message_append(take_partial(inlet), frame->payload, true), delivery);
        return;
    }
    inlet->partial = message_append(inlet->partial, frame->payload, false);
    network->partial_bytes += frame->payload.size;
    if (frame->payload.size > 0)
        inlet->progressed_at = network->broker->now;
    if (inlet->partial->size > LARGE_MESSAGE) {
        list_join(&network->large, &inlet->large_link, inlet);
        if (must_wait_its_turn(inlet))
            connection_pause(endpoint->connection);
    }
}

static void inlet_opened(Endpoint *endpoint)
{
    Inlet *inlet = OWNER_OF(endpoint, Inlet, endpoint);
    if (inlet->calls->opened != NULL)
        inlet->calls->opened(inlet);
}

static void inlet_flow(Endpoint *endpoint)
{
    Inlet *inlet = OWNER_OF(endpoint, Inlet, endpoint);
    inlet->credit = CLAMP(pn_link_credit(endpoint->link), 0, inlet->credit);
    grant_credit(inlet);
}

static void inlet_ended(Endpoint *endpoint, Ending ending, const pn_condition_t *why,
                        GError **error)
{
    Inlet *inlet = OWNER_OF(endpoint, Inlet, endpoint);
    for (guint i = 0; i < inlet->unanswered->len; i++)
        endpoint_accept_later(endpoint, g_array_index(inlet->unanswered, Unanswered, i).delivery);
    g_array_unref(inlet->unanswered);
    message_unref(take_partial(inlet));
    list_leave(&network_of(inlet)->starved, &inlet->starved_link);
    waiter_cancel(&inlet->commit);
    inlet->calls->ended(inlet, ending, why);
}

void inlet_bind(Inlet *inlet, const InletCalls *calls, Connection *connection, pn_link_t *link)
{
    static const EndpointCalls CALLS = {inlet_opened, inlet_flow, inlet_delivery, inlet_ended};
    endpoint_bind(&inlet->endpoint, &CALLS, connection, link);
    inlet->calls = calls;
    inlet->window = WINDOW_DEFAULT;
    inlet->typical_size = FIRST_GUESS;
    inlet->unanswered = g_array_new(FALSE, FALSE, sizeof(Unanswered));
    inlet->commit.wake = committed;
}

void inlet_open(Inlet *inlet)
{
    pn_link_t *link = inlet->endpoint.link;
    pn_link_set_rcv_settle_mode(link, PN_RCV_FIRST);
    pn_link_set_max_message_size(link, (uint64_t)network_of(inlet)->limits->message_size);
    pn_link_open(link);
    grant_credit(inlet);
    connection_touch(inlet->endpoint.connection);
}

/* A sender that stops halfway through a large message must not hold up the others for ever. */
static void keep_large_moving(Network *network)
{
    int64_t now = network->broker->now;
    Inlet *oldest = network->large.head->data;
    if (network->large.length > 1 &&
        network->partial_bytes > (size_t)network->limits->buffer_memory &&
        now - oldest->progressed_at > network->limits->handshake_seconds * 1000 &&
        oldest->endpoint.connection->io->paused_link.data == NULL)
        end_inlet(oldest, "amqp:resource-limit-exceeded",
                  g_strdup("a large message stopped arriving while others waited for its memory"));
}

void inlets_replenish(Network *network)
{
    if (network->large.head != NULL)
        keep_large_moving(network);
    for (GList *link = network->large.head; link != NULL; link = link->next) {
        Inlet *inlet = link->data;
        if (inlet->endpoint.connection->io->paused_link.data != NULL)
            inlet->progressed_at = network->broker->now;
    }
    if (!batch_is_full(network)) {
        for (GList *link = network->paused.head, *next; link != NULL; link = next) {
            Connection *connection = link->data;
            next = link->next;
            bool waits = false;
            for (GList *large = network->large.head; large != NULL && !waits; large = large->next) {
                const Inlet *inlet = large->data;
                waits = inlet->endpoint.connection == connection && must_wait_its_turn(inlet);
            }
            if (!waits)
                connection_resume(connection);
        }
    }
    if (producers_wait(network))
        return;
    for (GList *link = network->starved.head, *next; link != NULL; link = next) {
        next = link->next;
        grant_credit(link->data);
    }
}
