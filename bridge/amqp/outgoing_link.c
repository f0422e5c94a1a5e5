#include "bridge/amqp/outgoing_link.h"
#include "bridge/amqp/connection_io.h"
#include "bridge/base/log.h"
#include "busmodel/mediation/converter.h"
#include "busmodel/paging/assembly.h"
#include "busmodel/paging/conversion.h"

/* Framing frees settled deliveries, so that Proton reuses them while they are still cached. */
enum { SETTLED_PER_FRAMING = 32 };

/* An unsettled delivery's context. */
typedef struct Sent {
    Entry *entry;

    uint64_t position; /* About where it starts in the connection's output. */
    GList node;
} Sent;

typedef struct Sending {
    pn_delivery_t *delivery;
    Bytes head;   /* What is left of the link's. */
    Content rest; /* Of the message's tail, or of a chunk. Has a reference to both. */
    uint32_t next_chunk;
} Sending;

static Network *network_of(const OutgoingLink *outgoing)
{
    return outgoing->link.connection->network;
}

static bool is_busy(const OutgoingLink *outgoing)
{
    return outgoing->sending != NULL || outgoing->converting != NULL;
}

static bool may_hold_more(OutgoingLink *outgoing)
{
    guint unsettled = outgoing->unsettled.length;
    return unsettled == 0 || (unsettled < network_of(outgoing)->limits->unsettled &&
                              footprint_allows_delivery(&outgoing->link));
}

static void refresh(OutgoingLink *outgoing)
{
    AmqpLink *link = &outgoing->link;
    outgoing->consumer.credit = amqp_link_credit(link);
    bool willing = !outgoing->suspended && !is_busy(outgoing) && outgoing->consumer.credit > 0 &&
                   link->failure == NULL;
    bool full = willing && !may_hold_more(outgoing);
    /* The peer may settle nothing until its drain is answered. */
    if (full && link->draining && !link->drained)
        amqp_link_drained(link);
    consumer_set_ready(&outgoing->consumer, willing && !full && amqp_link_has_room(link));
}

static Entry *forget(OutgoingLink *outgoing, pn_delivery_t *delivery)
{
    g_autofree Sent *sent = pn_delivery_get_context(delivery);
    if (sent == NULL)
        return NULL;
    if (outgoing->unsettled.head == &sent->node)
        consumer_note_progress(&outgoing->consumer);
    pn_delivery_set_context(delivery, NULL);
    list_leave(&outgoing->unsettled, &sent->node);
    footprint_remove_deliveries(outgoing->link.connection, 1);
    return sent->entry;
}

/* `entry` is NULL for a browser. */
static void finish_sending(OutgoingLink *outgoing, pn_delivery_t *delivery, Entry *entry)
{
    outgoing->link.connection->sent++;
    if (!outgoing->presettled) {
        pn_link_advance(outgoing->link.proton);
        return;
    }
    pn_delivery_settle(delivery);
    if (outgoing->link.connection->sent % SETTLED_PER_FRAMING == 0)
        connection_frame(outgoing->link.connection);
    if (entry == NULL)
        return;
    Actor before = connection_begin_acting(outgoing->link.connection);
    consumer_settle(&outgoing->consumer, entry, OUTCOME_ACCEPTED, NULL);
    connection_end_acting(outgoing->link.connection, before);
}

static void stop_sending(OutgoingLink *outgoing)
{
    message_unref(outgoing->sending->rest.message);
    g_clear_pointer(&outgoing->sending->rest.chunk, g_bytes_unref);
    g_clear_pointer(&outgoing->sending, g_free);
    page_reader_release(&outgoing->reader);
}

static void give_back(OutgoingLink *outgoing, Entry *entry)
{
    if (entry != NULL && !outgoing->consumer.browser)
        consumer_settle(&outgoing->consumer, entry, OUTCOME_RELEASED, NULL);
}

/* The entry becomes a dead letter when it is next dispatched. */
static void abort_damaged(OutgoingLink *outgoing)
{
    static const Condition DAMAGED = {"amqp:internal-error", "a message is damaged in the store"};
    /* A foreign link's sender has counted it, and starts afresh. */
    if (outgoing->consumer.queue->leaves_bus) {
        amqp_link_close_soon(&outgoing->link, &DAMAGED);
        return;
    }
    pn_delivery_t *delivery = outgoing->sending->delivery;
    give_back(outgoing, forget(outgoing, delivery));
    stop_sending(outgoing);
    payloads_abort(&outgoing->link, delivery);
    connection_touch(outgoing->link.connection);
}

/* False if the link must wait for it, or has given the message up. */
static bool load_next_chunk(OutgoingLink *outgoing)
{
    Sending *sending = outgoing->sending;
    Content *rest = &sending->rest;
    Body *body = rest->message->body;
    g_clear_pointer(&rest->chunk, g_bytes_unref);
    rest->chunk = pager_chunk(broker_pager(network_of(outgoing)->broker), &outgoing->reader, body,
                              sending->next_chunk);
    if (rest->chunk == NULL) {
        if (body->damaged)
            abort_damaged(outgoing);
        return false;
    }
    sending->next_chunk++;
    rest->bytes = bytes_in(rest->chunk);
    return true;
}

static Bytes take_front(Bytes *bytes, size_t most)
{
    Bytes front = {bytes->data, MIN(bytes->size, most)};
    *bytes = (Bytes){bytes->data + front.size, bytes->size - front.size};
    return front;
}

/* Returns whether it was the message's last. */
static bool send_frame(OutgoingLink *outgoing, Sending *sending)
{
    size_t most = payload_max(outgoing->link.connection);
    Bytes head = take_front(&sending->head, most);
    Content content = sending->rest;
    content.bytes = take_front(&sending->rest.bytes, most - head.size);
    payload_send(&outgoing->link, sending->delivery, head, content);
    const Body *body = content.message->body;
    return sending->head.size + sending->rest.bytes.size == 0 &&
           (body == NULL || sending->next_chunk == body->chunks);
}

/* Proton would put two frames' payloads into one, so each must leave it before the next. */
static bool may_send_frame(OutgoingLink *outgoing)
{
    Sending *sending = outgoing->sending;
    if (pn_delivery_pending(sending->delivery) > 0)
        connection_frame(outgoing->link.connection);
    if (pn_delivery_pending(sending->delivery) > 0) {
        amqp_link_await_room(&outgoing->link);
        return false;
    }
    return amqp_link_has_room(&outgoing->link) &&
           (sending->head.size + sending->rest.bytes.size > 0 || load_next_chunk(outgoing));
}

static void continue_sending(OutgoingLink *outgoing)
{
    Sending *sending = outgoing->sending;
    while (may_send_frame(outgoing)) {
        if (send_frame(outgoing, sending)) {
            finish_sending(outgoing, sending->delivery,
                           outgoing->presettled ? forget(outgoing, sending->delivery) : NULL);
            stop_sending(outgoing);
            return;
        }
    }
}

static void transmit(OutgoingLink *outgoing, Entry *entry, Message *prepared)
{
    Connection *connection = outgoing->link.connection;
    uint64_t id = GUINT64_TO_BE(entry->id), position = connection_output_end(connection);
    char tag[PAYLOAD_TAG_SIZE] = {[sizeof id] = (char)entry->priority};
    memcpy(tag, &id, sizeof id);
    /* A peer that stalls must not keep a large message in memory. */
    g_autoptr(Message) message = assembly_spool(network_of(outgoing)->broker, prepared);
    Sending sending = {.delivery = pn_delivery(outgoing->link.proton, pn_dtag(tag, sizeof tag)),
                       .head = {outgoing->head->data, outgoing->head->len},
                       .rest = {.bytes = message_tail(message), .message = message}};
    bool whole = send_frame(outgoing, &sending);
    if (outgoing->consumer.browser)
        entry = NULL;
    if (!outgoing->presettled || !whole) {
        Sent *sent = g_new(Sent, 1);
        *sent = (Sent){.entry = entry, .position = position};
        footprint_add_deliveries(connection, 1);
        list_join(&outgoing->unsettled, &sent->node, sending.delivery);
        pn_delivery_set_context(sending.delivery, sent);
    }
    if (whole) {
        finish_sending(outgoing, sending.delivery, entry);
        return;
    }
    message_ref(message);
    outgoing->sending = g_memdup2(&sending, sizeof sending);
    continue_sending(outgoing);
}

static bool is_oversized(const OutgoingLink *outgoing, const Message *message)
{
    uint64_t most = outgoing->link.max_message_size;
    return most != 0 && outgoing->head->len + message_tail_size(message) > most;
}

/* The message waits for a consumer that takes it, and the others go on unless order forbids. */
static void pass_over(OutgoingLink *outgoing, Entry *entry)
{
    static const Condition BLOCKED = {"amqp:link:message-size-exceeded",
                                      "the next message is larger than this link's "
                                      "max-message-size, and the queue has strict_order"};
    Consumer *consumer = &outgoing->consumer;
    if (!consumer->browser && consumer->queue->policy.strict_order > 0) {
        consumer_settle(consumer, entry, OUTCOME_RELEASED, NULL);
        amqp_link_close_soon(&outgoing->link, &BLOCKED);
        return;
    }
    if (consumer->oversized++ == 0)
        log_connection(G_LOG_LEVEL_WARNING, outgoing->link.connection->id, outgoing->link.name,
                       "passes over messages larger than its max-message-size of %" G_GUINT64_FORMAT
                       " bytes",
                       outgoing->link.max_message_size);
    if (!consumer->browser)
        consumer_settle(consumer, entry, OUTCOME_NOT_HERE, NULL);
}

static void send_entry(OutgoingLink *outgoing, Entry *entry, Message *message)
{
    Consumer *consumer = &outgoing->consumer;
    outgoing->head->len = 0;
    message_put_header(message, entry_delivery_count(entry),
                       broker_now(consumer->queue->bus->broker), outgoing->head);
    OutgoingMessage prepared = {
        .entry = entry, .message = message_ref(message), .head = outgoing->head};
    if (outgoing->calls->prepare != NULL)
        outgoing->calls->prepare(outgoing, &prepared);
    if (prepared.refusal != NULL)
        consumer_settle(consumer, entry, OUTCOME_REJECTED, prepared.refusal);
    else if (prepared.deferred)
        consumer_settle(consumer, entry, OUTCOME_RELEASED, NULL);
    else if (is_oversized(outgoing, prepared.message))
        pass_over(outgoing, entry);
    else
        transmit(outgoing, entry, prepared.message);
    message_unref(prepared.message);
}

/* Returns the entry; NULL if a browser's has gone meanwhile. */
static Entry *stop_converting(OutgoingLink *outgoing)
{
    g_clear_pointer(&outgoing->converting, message_unref);
    waiter_cancel(&outgoing->converted);
    Queue *queue;
    return broker_entry(network_of(outgoing)->broker, outgoing->converting_entry, &queue);
}

static Message *convert_spooled(void *context, const Message *message, const char *charset,
                                bool to_text, GError **error)
{
    OutgoingLink *outgoing = context;
    return conversions_get(broker_conversions(network_of(outgoing)->broker), outgoing->converting,
                           message, charset, to_text, error);
}

static void continue_converting(OutgoingLink *outgoing)
{
    g_autoptr(Message) converted = convert_to_value(
        outgoing->converting, &(SpooledConverter){convert_spooled, outgoing}, NULL);
    if (converted == NULL && !outgoing->converting->body->damaged) {
        conversions_await(broker_conversions(network_of(outgoing)->broker), &outgoing->converted);
        return;
    }
    Entry *entry = stop_converting(outgoing);
    if (converted != NULL && entry != NULL)
        send_entry(outgoing, entry, converted);
    else
        give_back(outgoing, entry);
}

static void outgoing_link_deliver(Consumer *consumer, Entry *entry, Message *message)
{
    OutgoingLink *outgoing = OWNER_OF(consumer, OutgoingLink, consumer);
    if (outgoing->needs_value && message->body != NULL) {
        outgoing->converting = message_ref(message);
        outgoing->converting_entry = (EntryRef){consumer->queue->id, entry->id, entry->priority};
        continue_converting(outgoing);
    } else {
        send_entry(outgoing, entry, message);
    }
    refresh(outgoing);
}

static void outgoing_link_drained(Consumer *consumer)
{
    OutgoingLink *outgoing = OWNER_OF(consumer, OutgoingLink, consumer);
    if (!is_busy(outgoing))
        amqp_link_drained(&outgoing->link);
}

static void outgoing_link_evict(Consumer *consumer, const GError *reason)
{
    OutgoingLink *outgoing = OWNER_OF(consumer, OutgoingLink, consumer);
    outgoing->evicted = reason->code == BUS_ERROR_IN_USE || reason->code == BUS_ERROR_NOT_FOUND;
    outgoing->timed_out = reason->code == BUS_ERROR_LIMIT;
    amqp_link_close(&outgoing->link, outgoing->evicted ? G_LOG_LEVEL_MESSAGE : G_LOG_LEVEL_WARNING,
                    reason->code == BUS_ERROR_IN_USE ? "amqp:link:stolen"
                    : outgoing->evicted              ? "amqp:resource-deleted"
                                                     : condition_of(reason),
                    reason->message);
}

static void outgoing_link_flow(AmqpLink *link)
{
    OutgoingLink *outgoing = OWNER_OF(link, OutgoingLink, link);
    if (outgoing->sending != NULL)
        continue_sending(outgoing);
    refresh(outgoing);
    if (outgoing->consumer.queue != NULL && !outgoing->suspended && link->draining &&
        !link->drained && amqp_link_credit(link) > 0)
        consumer_drain(&outgoing->consumer);
}

static void on_page(PageReader *reader)
{
    OutgoingLink *outgoing = OWNER_OF(reader, OutgoingLink, reader);
    list_join(&network_of(outgoing)->paged_in, &outgoing->paged_in_node, outgoing);
}

static void on_converted(Waiter *waiter)
{
    on_page(&OWNER_OF(waiter, OutgoingLink, converted)->reader);
}

void outgoing_links_resume(Network *network)
{
    for (OutgoingLink *outgoing; (outgoing = g_queue_peek_head(&network->paged_in)) != NULL;) {
        list_leave(&network->paged_in, &outgoing->paged_in_node);
        if (outgoing->converting != NULL)
            continue_converting(outgoing);
        outgoing_link_flow(&outgoing->link);
    }
}

static void settle_synced(CommitFifo *fifo, void **deliveries, size_t count)
{
    for (size_t i = 0; i < count; i++)
        pn_delivery_settle(deliveries[i]);
    connection_touch(OWNER_OF(fifo, OutgoingLink, to_settle)->link.connection);
}

/* A peer that leaves its outcome unsettled learns from our settling that it is safe. */
static void settle_after_commit(OutgoingLink *outgoing, pn_delivery_t *delivery, uint64_t state)
{
    pn_delivery_update(delivery, state);
    commit_fifo_add(broker_commits(network_of(outgoing)->broker), &outgoing->to_settle, delivery);
}

static void outgoing_link_disposition(AmqpLink *link, pn_delivery_t *delivery,
                                      const Disposition *disposition)
{
    OutgoingLink *outgoing = OWNER_OF(link, OutgoingLink, link);
    if (pn_delivery_get_context(delivery) == NULL)
        return;
    link->connection->io->outcomes_applied++;
    Entry *entry = forget(outgoing, delivery);
    if (outgoing->sending != NULL && outgoing->sending->delivery == delivery) {
        stop_sending(outgoing);
        payloads_abort(link, delivery);
    } else if (pn_delivery_settled(delivery)) {
        pn_delivery_settle(delivery);
    } else {
        settle_after_commit(outgoing, delivery, disposition->transaction ? 0 : disposition->state);
    }
    refresh(outgoing);
    if (entry != NULL && outgoing->calls->disposition != NULL)
        outgoing->calls->disposition(outgoing, entry, disposition);
    else if (entry != NULL)
        consumer_settle(&outgoing->consumer, entry, disposition->outcome,
                        disposition->description ? disposition->description
                                                 : disposition->condition);
}

static void outgoing_link_opened(AmqpLink *link, const Attach *answer)
{
    OutgoingLink *outgoing = OWNER_OF(link, OutgoingLink, link);
    if (outgoing->calls->opened != NULL)
        outgoing->calls->opened(outgoing, answer);
}

static Outcome outcome_at_end(const OutgoingLink *outgoing, DetachCause cause)
{
    bool is_client = outgoing->consumer.application != NULL;
    if (cause == DETACH_LOST || outgoing->timed_out)
        return is_client ? OUTCOME_LOST : OUTCOME_RELEASED;
    pn_session_t *session = outgoing->link.session->proton;
    if (cause != DETACH_ORDERLY ||
        (pn_session_state(session) | pn_connection_state(pn_session_connection(session))) &
            PN_REMOTE_CLOSED)
        return outgoing->final_outcome;
    return is_client ? OUTCOME_INTERRUPTED : OUTCOME_RELEASED;
}

/* What waits for the socket still leaves, unless the connection is lost. */
static bool may_have_arrived(const OutgoingLink *outgoing, pn_delivery_t *delivery,
                             DetachCause cause)
{
    const Sent *sent = pn_delivery_get_context(delivery);
    if (pn_delivery_buffered(delivery) ||
        (outgoing->sending != NULL && outgoing->sending->delivery == delivery))
        return false;
    return cause != DETACH_LOST ||
           connection_has_written(outgoing->link.connection, sent->position);
}

static void outgoing_link_ended(AmqpLink *link, DetachCause cause, const Condition *why,
                                GError **error)
{
    OutgoingLink *outgoing = OWNER_OF(link, OutgoingLink, link);
    pn_delivery_t *unfinished = outgoing->sending ? outgoing->sending->delivery : NULL;
    while (outgoing->unsettled.head != NULL) {
        pn_delivery_t *delivery = outgoing->unsettled.head->data;
        Outcome outcome = may_have_arrived(outgoing, delivery, cause)
                              ? outcome_at_end(outgoing, cause)
                              : OUTCOME_RELEASED;
        Entry *entry = forget(outgoing, delivery);
        link->connection->io->took_back |= entry != NULL;
        if (entry != NULL)
            consumer_settle(&outgoing->consumer, entry, outcome,
                            "the link ended, and its default outcome is rejected");
    }
    if (unfinished != NULL) {
        stop_sending(outgoing);
        payloads_abort(link, unfinished);
    }
    if (outgoing->converting != NULL)
        give_back(outgoing, stop_converting(outgoing));
    list_leave(&network_of(outgoing)->paged_in, &outgoing->paged_in_node);
    consumer_detach(&outgoing->consumer);
    commit_fifo_clear(&outgoing->to_settle);
    g_clear_pointer(&outgoing->head, g_byte_array_unref);
    outgoing->calls->ended(outgoing, cause, why, error);
}

static const ConsumerCalls CONSUMER_CALLS = {outgoing_link_deliver, outgoing_link_drained,
                                             outgoing_link_evict};

const OutgoingLink *outgoing_link_of(const Consumer *consumer)
{
    return consumer->calls == &CONSUMER_CALLS ? OWNER_OF(consumer, OutgoingLink, consumer) : NULL;
}

void outgoing_link_bind(OutgoingLink *outgoing, const OutgoingLinkCalls *calls,
                        Connection *connection, const Attach *attach)
{
    static const AmqpLinkCalls LINK_CALLS = {.opened = outgoing_link_opened,
                                             .flow = outgoing_link_flow,
                                             .disposition = outgoing_link_disposition,
                                             .ended = outgoing_link_ended};
    amqp_link_bind(&outgoing->link, &LINK_CALLS, connection, attach);
    outgoing->consumer = (Consumer){
        .calls = &CONSUMER_CALLS, .label = outgoing->link.name, .overrides = POLICY_UNSET};
    outgoing->calls = calls;
    outgoing->final_outcome = OUTCOME_RELEASED;
    outgoing->head = g_byte_array_new();
    outgoing->to_settle.synced = settle_synced;
    outgoing->reader.wake = on_page;
    outgoing->converted.wake = on_converted;
}

bool outgoing_link_start(OutgoingLink *outgoing, Queue *queue, Selector *selector, GError **error)
{
    if (!consumer_attach(&outgoing->consumer, queue, selector, error))
        return false;
    refresh(outgoing);
    return true;
}

void outgoing_link_suspend(OutgoingLink *outgoing, bool suspended)
{
    outgoing->suspended = suspended;
    if (suspended)
        consumer_set_ready(&outgoing->consumer, false);
    else
        outgoing_link_flow(&outgoing->link);
}
