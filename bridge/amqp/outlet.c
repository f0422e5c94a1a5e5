#include "bridge/amqp/outlet.h"

/* Proton keeps each delivery's buffer for reuse, so it never gets more than this at once. */
enum { SLICE = 16 << 10 };
/* Framing frees settled deliveries, so that Proton reuses them while they are still cached. */
enum { SETTLED_PER_FRAMING = 32 };

/* An unsettled delivery's context. */
typedef struct Sent {
    Entry *entry;
    GList link;
} Sent;

typedef struct Sending {
    pn_delivery_t *delivery;
    Message *message;
    Bytes rest;
} Sending;

static Network *network_of(const Outlet *outlet)
{
    return outlet->endpoint.connection->network;
}

static bool is_busy(const Outlet *outlet)
{
    return outlet->sending != NULL || outlet->postponed != 0;
}

static void refresh(Outlet *outlet)
{
    Connection *connection = outlet->endpoint.connection;
    bool ready = !outlet->held && !is_busy(outlet) && pn_link_credit(outlet->endpoint.link) > 0 &&
                 outlet->unsettled.length < connection->network->limits->unsettled &&
                 connection_has_room(connection, &outlet->endpoint);
    consumer_set_ready(&outlet->consumer, ready);
}

static Entry *forget(Outlet *outlet, pn_delivery_t *delivery)
{
    g_autofree Sent *sent = pn_delivery_get_context(delivery);
    if (sent == NULL)
        return NULL;
    pn_delivery_set_context(delivery, NULL);
    list_leave(&outlet->unsettled, &sent->link);
    return sent->entry;
}

/* `entry` is NULL for a browser. */
static void finish_sending(Outlet *outlet, pn_delivery_t *delivery, Entry *entry)
{
    outlet->endpoint.connection->sent++;
    if (!outlet->presettled) {
        pn_link_advance(outlet->endpoint.link);
        return;
    }
    pn_delivery_settle(delivery);
    if (outlet->endpoint.connection->sent % SETTLED_PER_FRAMING == 0)
        connection_wrote(outlet->endpoint.connection, 0, true);
    if (entry != NULL)
        consumer_settle(&outlet->consumer, entry, OUTCOME_ACCEPTED, NULL);
}

static void stop_sending(Outlet *outlet)
{
    message_unref(outlet->sending->message);
    g_clear_pointer(&outlet->sending, g_free);
    turn_end(network_of(outlet), &outlet->turn);
}

static void continue_sending(Outlet *outlet)
{
    Connection *connection = outlet->endpoint.connection;
    Sending *sending = outlet->sending;
    pn_link_t *link = outlet->endpoint.link;
    while (connection_has_room(connection, &outlet->endpoint)) {
        size_t size = MIN(sending->rest.size, SLICE);
        pn_link_send(link, (const char *)sending->rest.data, size);
        sending->rest = (Bytes){sending->rest.data + size, sending->rest.size - size};
        outlet->turn.progressed_at = connection->network->broker->now;
        bool last = sending->rest.size == 0;
        connection_wrote(connection, size, !last);
        if (last) {
            finish_sending(outlet, sending->delivery,
                           outlet->presettled ? forget(outlet, sending->delivery) : NULL);
            stop_sending(outlet);
            return;
        }
    }
}

static void transmit(Outlet *outlet, Entry *entry, Message *message)
{
    pn_link_t *link = outlet->endpoint.link;
    uint64_t id = GUINT64_TO_BE(entry->id);
    char tag[sizeof id + 1] = {[sizeof id] = (char)entry->priority};
    memcpy(tag, &id, sizeof id);
    pn_delivery_t *delivery = pn_delivery(link, pn_dtag(tag, sizeof tag));
    Bytes tail = message_tail(message);
    size_t first = MIN(tail.size, SLICE - MIN(outlet->head->len, SLICE));
    if (outlet->consumer.browser)
        entry = NULL;
    if (!outlet->presettled || first < tail.size) {
        Sent *sent = g_new(Sent, 1);
        *sent = (Sent){.entry = entry};
        list_join(&outlet->unsettled, &sent->link, delivery);
        pn_delivery_set_context(delivery, sent);
    }

    pn_link_send(link, (const char *)outlet->head->data, outlet->head->len);
    pn_link_send(link, (const char *)tail.data, first);
    connection_wrote(outlet->endpoint.connection, outlet->head->len + first, first < tail.size);
    if (first == tail.size) {
        finish_sending(outlet, delivery, entry);
        return;
    }
    outlet->sending = g_new(Sending, 1);
    *outlet->sending =
        (Sending){delivery, message_ref(message), {tail.data + first, tail.size - first}};
    continue_sending(outlet);
}

static void depart(Outlet *outlet, Entry *entry, Message *message)
{
    Consumer *consumer = &outlet->consumer;
    outlet->head->len = 0;
    message_put_header(message, entry->failures, consumer->queue->bus->broker->now, outlet->head);
    Departure departure = {.entry = entry, .message = message_ref(message), .head = outlet->head};
    if (outlet->calls->prepare != NULL)
        outlet->calls->prepare(outlet, &departure);
    if (departure.refusal != NULL)
        consumer_settle(consumer, entry, OUTCOME_REJECTED, departure.refusal);
    else
        transmit(outlet, entry, departure.message);
    message_unref(departure.message);
    if (outlet->sending == NULL)
        turn_end(network_of(outlet), &outlet->turn);
}

static void outlet_deliver(Consumer *consumer, Entry *entry, Message *message)
{
    Outlet *outlet = OWNER_OF(consumer, Outlet, consumer);
    if (turn_take(network_of(outlet), &outlet->turn, message->size)) {
        depart(outlet, entry, message);
    } else {
        outlet->postponed = entry->id;
        outlet->postponed_level = entry->priority;
    }
    refresh(outlet);
}

/* NULL if there is none, or a browser's has gone meanwhile. */
static Entry *take_postponed(Outlet *outlet)
{
    uint64_t id = outlet->postponed;
    outlet->postponed = 0;
    return id ? queue_find_at(outlet->consumer.queue, outlet->postponed_level, id) : NULL;
}

static void give_back(Outlet *outlet, Entry *entry)
{
    if (entry != NULL && !outlet->consumer.browser)
        consumer_settle(&outlet->consumer, entry, OUTCOME_RELEASED, NULL);
}

static void outlet_drained(Consumer *consumer)
{
    Outlet *outlet = OWNER_OF(consumer, Outlet, consumer);
    if (!is_busy(outlet) && pn_link_drained(outlet->endpoint.link) > 0)
        connection_touch(outlet->endpoint.connection);
    refresh(outlet);
}

static void outlet_evict(Consumer *consumer, const GError *reason)
{
    Outlet *outlet = OWNER_OF(consumer, Outlet, consumer);
    outlet->evicted = true;
    endpoint_close(&outlet->endpoint, G_LOG_LEVEL_MESSAGE,
                   reason->code == BUS_ERROR_IN_USE ? "amqp:link:stolen" : "amqp:resource-deleted",
                   reason->message);
}

static void outlet_flow(Endpoint *endpoint)
{
    Outlet *outlet = OWNER_OF(endpoint, Outlet, endpoint);
    if (outlet->sending != NULL)
        continue_sending(outlet);
    refresh(outlet);
    if (outlet->consumer.queue != NULL && !outlet->held && pn_link_get_drain(endpoint->link) &&
        pn_link_credit(endpoint->link) > 0)
        consumer_drain(&outlet->consumer);
}

static void turn_granted(Turn *turn)
{
    Outlet *outlet = OWNER_OF(turn, Outlet, turn);
    Entry *entry = take_postponed(outlet);
    g_autoptr(Message) message = entry ? queue_load(outlet->consumer.queue, entry) : NULL;
    if (message != NULL) {
        depart(outlet, entry, message);
    } else {
        give_back(outlet, entry);
        turn_end(network_of(outlet), turn);
    }
    outlet_flow(&outlet->endpoint);
}

static void turn_revoked(Turn *turn)
{
    endpoint_close(&OWNER_OF(turn, Outlet, turn)->endpoint, G_LOG_LEVEL_WARNING,
                   "amqp:resource-limit-exceeded",
                   "a large message stopped leaving while others waited for its memory");
}

static void committed(Waiter *waiter)
{
    Outlet *outlet = OWNER_OF(waiter, Outlet, commit);
    Broker *broker = outlet->endpoint.connection->network->broker;
    guint safe = 0;
    for (; safe < outlet->to_settle->len; safe += 2) {
        if (GPOINTER_TO_SIZE(outlet->to_settle->pdata[safe + 1]) > broker->synced_batch)
            break;
        pn_delivery_settle(outlet->to_settle->pdata[safe]);
    }
    g_ptr_array_remove_range(outlet->to_settle, 0, safe);
    if (outlet->to_settle->len > 0)
        broker_after_commit(broker, &outlet->commit);
    connection_touch(outlet->endpoint.connection);
}

/* A peer that leaves its outcome unsettled learns from our settling that it is safe. */
static void settle_after_commit(Outlet *outlet, pn_delivery_t *delivery, uint64_t state)
{
    Broker *broker = outlet->endpoint.connection->network->broker;
    if (outlet->to_settle == NULL)
        outlet->to_settle = g_ptr_array_new();
    pn_delivery_update(delivery, state);
    g_ptr_array_add(outlet->to_settle, delivery);
    g_ptr_array_add(outlet->to_settle, GSIZE_TO_POINTER(broker->batch->number));
    broker->batch->urgent = true;
    if (outlet->commit.list == NULL)
        broker_after_commit(broker, &outlet->commit);
}

Outcome outcome_of(const WireValue *state, Outcome otherwise)
{
    WireValue flags[2];
    switch (state->descriptor) {
    case AMQP_ACCEPTED:
        return OUTCOME_ACCEPTED;
    case AMQP_REJECTED:
        return OUTCOME_REJECTED;
    case AMQP_RELEASED:
        return OUTCOME_RELEASED;
    case AMQP_MODIFIED:
        wire_fields(state, flags, 2);
        if (wire_is_true(&flags[1]))
            return wire_is_true(&flags[0]) ? OUTCOME_FAILED_HERE : OUTCOME_NOT_HERE;
        return wire_is_true(&flags[0]) ? OUTCOME_FAILED : OUTCOME_RELEASED;
    default:
        return otherwise;
    }
}

static void outlet_delivery(Endpoint *endpoint, pn_delivery_t *delivery)
{
    Outlet *outlet = OWNER_OF(endpoint, Outlet, endpoint);
    const Frame *frame = endpoint->connection->frame;
    if (frame->code != AMQP_DISPOSITION || pn_delivery_get_context(delivery) == NULL)
        return;
    WireValue state;
    Verdict verdict = {.transaction =
                           transaction_of_state(&frame->fields[DISPOSITION_STATE], &state)};
    verdict.outcome = outcome_of(&state, outlet->default_outcome);
    if (state.descriptor >= AMQP_ACCEPTED && state.descriptor <= AMQP_MODIFIED)
        verdict.state = state.descriptor;
    else if (!pn_delivery_settled(delivery))
        return;

    g_autofree char *condition = NULL;
    g_autofree char *description = NULL;
    if (verdict.state == AMQP_REJECTED) {
        WireValue error, fields[2];
        wire_fields(&state, &error, 1);
        wire_fields(&error, fields, 2);
        verdict.condition = condition =
            wire_is_text(&fields[0]) ? bytes_dup_text(fields[0].content) : NULL;
        verdict.description = description =
            wire_is_text(&fields[1]) ? bytes_dup_text(fields[1].content) : NULL;
    }

    Entry *entry = forget(outlet, delivery);
    if (outlet->sending != NULL && outlet->sending->delivery == delivery) {
        stop_sending(outlet);
        pn_delivery_abort(delivery);
    } else if (pn_delivery_settled(delivery)) {
        pn_delivery_settle(delivery);
    } else {
        settle_after_commit(outlet, delivery, verdict.transaction ? 0 : verdict.state);
    }
    refresh(outlet);
    if (entry != NULL && outlet->calls->verdict != NULL)
        outlet->calls->verdict(outlet, entry, &verdict);
    else if (entry != NULL)
        consumer_settle(&outlet->consumer, entry, verdict.outcome,
                        description ? description : condition);
}

static void outlet_opened(Endpoint *endpoint)
{
    Outlet *outlet = OWNER_OF(endpoint, Outlet, endpoint);
    if (outlet->calls->opened != NULL)
        outlet->calls->opened(outlet);
}

static void outlet_ended(Endpoint *endpoint, Ending ending, const pn_condition_t *why,
                         GError **error)
{
    Outlet *outlet = OWNER_OF(endpoint, Outlet, endpoint);
    pn_delivery_t *unfinished = outlet->sending ? outlet->sending->delivery : NULL;
    while (outlet->unsettled.head != NULL) {
        pn_delivery_t *delivery = outlet->unsettled.head->data;
        Entry *entry = forget(outlet, delivery);
        bool failed = ending == ENDING_LOST && outlet->counts_loss && delivery != unfinished;
        if (entry != NULL)
            consumer_settle(&outlet->consumer, entry, failed ? OUTCOME_FAILED : OUTCOME_RELEASED,
                            NULL);
    }
    if (unfinished != NULL) {
        stop_sending(outlet);
        pn_delivery_abort(unfinished);
    }
    give_back(outlet, take_postponed(outlet));
    turn_end(network_of(outlet), &outlet->turn);
    consumer_detach(&outlet->consumer);
    waiter_cancel(&outlet->commit);
    g_clear_pointer(&outlet->to_settle, g_ptr_array_unref);
    g_clear_pointer(&outlet->head, g_byte_array_unref);
    outlet->calls->ended(outlet, ending, why, error);
}

void outlet_bind(Outlet *outlet, const OutletCalls *calls, Connection *connection, pn_link_t *link)
{
    static const EndpointCalls ENDPOINT_CALLS = {outlet_opened, outlet_flow, outlet_delivery,
                                                 outlet_ended};
    static const ConsumerCalls CONSUMER_CALLS = {outlet_deliver, outlet_drained, outlet_evict};
    endpoint_bind(&outlet->endpoint, &ENDPOINT_CALLS, connection, link);
    outlet->consumer = (Consumer){
        .calls = &CONSUMER_CALLS, .label = pn_link_name(link), .overrides = POLICY_UNSET};
    outlet->calls = calls;
    outlet->head = g_byte_array_new();
    outlet->commit.wake = committed;
    outlet->turn = (Turn){.granted = turn_granted, .revoked = turn_revoked};
}

bool outlet_start(Outlet *outlet, Queue *queue, Selector *selector, GError **error)
{
    if (!consumer_attach(&outlet->consumer, queue, selector, error))
        return false;
    refresh(outlet);
    return true;
}

void outlet_hold(Outlet *outlet, bool held)
{
    outlet->held = held;
    if (held)
        consumer_set_ready(&outlet->consumer, false);
    else
        outlet_flow(&outlet->endpoint);
}
