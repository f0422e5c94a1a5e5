/* bridge/foreign/push.c: sends a transmission queue to a third-party broker, at least once. */
#include "bridge/foreign/transmitter.h"
#include "busmodel/routing/dead_letter.h"

enum {
    /* A broker that is starting may deny a queue that it has. */
    REFUSALS_UNTIL_FINAL = 4,
    /* With several in flight, a queue that is nearly full can take one and refuse the one before.
     */
    SINGLE_DELIVERIES = 256,

};

/* Refusals of an attach that trying again does not cure. */
static const struct {
    const char *condition;
    Reason reason;
} FINAL_REFUSALS[] = {
    {"amqp:not-found", REASON_NOT_FOUND},
    {"amqp:unauthorized-access", REASON_NOT_AUTHORIZED},
    {"amqp:not-allowed", REASON_SEND_DISALLOWED},
    {"amqp:invalid-field", REASON_GENERAL},
};

static Transmitter *transmitter_of(OutgoingLink *outgoing)
{
    return OWNER_OF(outgoing, Transmitter, sender.outgoing);
}

static char *explain_refusal(const Transmitter *transmitter, const char *why)
{
    return g_strdup_printf("foreign bus '%s' refused it: %s",
                           transmitter->managed.foreign_link->foreign->name, why);
}

/* Moves what waits to the exception destination. The rest follows after the next refusal. */
static void give_up(Transmitter *transmitter, Reason reason, const char *text)
{
    Queue *queue = transmitter->xmitq->queue;
    QueueCursor cursor = {0};
    Entry *entry;

    while ((entry = queue_next(queue, &cursor)) != NULL) {
        if (!budget_may_transfer(broker_budget(queue->bus->broker))) {
            managed_link_start_soon(&transmitter->managed);
            return;
        }
        dead_letter_entry(queue, entry, NULL, reason, text);
    }
}

static void set_one_at_a_time(Transmitter *transmitter, uint32_t deliveries)
{
    transmitter->one_at_a_time = deliveries;
    sender_set_window(&transmitter->sender,
                      deliveries > 0 ? 1 : transmitter->managed.foreign_link->profile->max_window);
}

static void on_prepare(OutgoingLink *outgoing, OutgoingMessage *prepared)
{
    Transmitter *transmitter = transmitter_of(outgoing);
    const ForeignLink *foreign_link = transmitter->managed.foreign_link;
    Message *identified =
        profile_identify(foreign_link->profile, foreign_link->foreign_links->network->broker,
                         prepared->entry->id, prepared->message);

    message_unref(prepared->message);
    prepared->message = identified;
    transmitter->last_sent = prepared->entry->id;
    sender_track(&transmitter->sender, prepared);
}

static char *explain_disposition(const Disposition *disposition, SendResult result)
{
    if (disposition->condition != NULL || disposition->description != NULL)
        return condition_text(disposition->condition, disposition->description);
    if (disposition->state == AMQP_REJECTED)
        return g_strdup(result == SEND_RETRY ? "the queue is full"
                                             : "rejected with no reason given");
    if (disposition->state == AMQP_RELEASED && result == SEND_REFUSED)
        return g_strdup("no queue is bound to its topic");
    return g_strdup("the message was handed back");
}

static void on_disposition(OutgoingLink *outgoing, Entry *entry, const Disposition *disposition)
{
    Transmitter *transmitter = transmitter_of(outgoing);
    Sender *sender = &transmitter->sender;
    ManagedLink *managed = &transmitter->managed;
    SendResult result =
        profile_classify(managed->foreign_link->profile, disposition, transmitter->xmitq->is_topic);
    g_autofree char *why =
        result == SEND_DELIVERED ? NULL : explain_disposition(disposition, result);

    if (result == SEND_RETRY) {
        managed_link_fail(managed, why);
        sender_pause(sender, true);
        set_one_at_a_time(transmitter, SINGLE_DELIVERIES);
        sender_settle(sender, entry, OUTCOME_RELEASED, NULL);
    } else if (result == SEND_REFUSED) {
        g_autofree char *text = explain_refusal(transmitter, why);
        foreign_link_fail(managed->foreign_link, "%s: a message was refused: %s", managed->label,
                          why);
        sender_settle(sender, entry, OUTCOME_REJECTED, text);
    } else {
        sender_settle(sender, entry, OUTCOME_ACCEPTED, NULL);
        managed->failures = 0;
        if (transmitter->one_at_a_time > 0 && !sender->paused) {
            managed_link_recovered(managed);
            set_one_at_a_time(transmitter, transmitter->one_at_a_time - 1);
        }
    }
    if (sender->paused && sender->in_flight == 0)
        timer_start(transmitter->pause, backoff_milliseconds(managed->failures++));
}

static void on_pause_over(evutil_socket_t fd, short what, void *context)
{
    Transmitter *transmitter = context;
    sender_pause(&transmitter->sender, false);
}

static void on_opened(OutgoingLink *outgoing, const Attach *answer)
{
    Transmitter *transmitter = transmitter_of(outgoing);
    managed_link_opened(&transmitter->managed);
    set_one_at_a_time(transmitter, transmitter->one_at_a_time);
    sender_pause(&transmitter->sender, false);
}

/* A broker that states no limit shows it by detaching. Sent alone, the culprit is known. */
static void find_oversized(Transmitter *transmitter, const char *text)
{
    Entry *entry = queue_find(transmitter->xmitq->queue, transmitter->last_sent);
    if (transmitter->sender.in_flight == 1 && entry != NULL) {
        dead_letter_entry(transmitter->xmitq->queue, entry, NULL, REASON_GENERAL, text);
        transmitter->managed.failures = 0;
    } else {
        transmitter->one_at_a_time = MAX(transmitter->sender.in_flight, transmitter->one_at_a_time);
    }
}

static void on_ended(OutgoingLink *outgoing, DetachCause cause, const Condition *why,
                     GError **error)
{
    Transmitter *transmitter = transmitter_of(outgoing);
    const char *condition = why ? why->name : NULL;
    /* Some brokers answer the attach before they refuse it. A connection's error is no answer. */
    bool refused = transmitter->sender.round_trip == 0 && cause != DETACH_LOST;

    g_clear_pointer(&transmitter->pause, event_free);
    transmitter_ended(transmitter, cause, why);
    transmitter->refusals = refused && condition != NULL ? transmitter->refusals + 1 : 0;
    if (condition == NULL || outgoing->evicted || transmitter->managed.error == NULL)
        return;

    g_autofree char *text = explain_refusal(transmitter, transmitter->managed.error);
    if (strcmp(condition, "amqp:link:message-size-exceeded") == 0)
        find_oversized(transmitter, text);
    for (size_t i = 0; i < G_N_ELEMENTS(FINAL_REFUSALS); i++)
        if (transmitter->refusals >= REFUSALS_UNTIL_FINAL &&
            strcmp(condition, FINAL_REFUSALS[i].condition) == 0)
            give_up(transmitter, FINAL_REFUSALS[i].reason, text);
}

static const OutgoingLinkCalls PUSH_CALLS = {
    .prepare = on_prepare, .disposition = on_disposition, .opened = on_opened, .ended = on_ended};

static bool find_target(const Transmitter *transmitter, RemoteTerminus *target, GError **error)
{
    const TransmissionQueue *xmitq = transmitter->xmitq;
    if (xmitq->is_topic && xmitq->topic == NULL)
        return bus_fail(error, BUS_ERROR_INVALID,
                        "it was published while the foreign bus was of another kind");
    return profile_target(transmitter->managed.foreign_link->definition,
                          xmitq->is_topic ? xmitq->topic : xmitq->target_name, xmitq->is_topic,
                          target, error);
}

void push_start(Transmitter *transmitter)
{
    ManagedLink *managed = &transmitter->managed;
    g_auto(RemoteTerminus) target = {0};
    g_autoptr(GError) error = NULL;

    if (!find_target(transmitter, &target, &error)) {
        managed_link_fail(managed, error->message);
        managed_link_retry(managed);
        give_up(transmitter, REASON_NOT_FOUND, error->message);
        return;
    }
    if (!transmitter_attach(transmitter, &PUSH_CALLS, &target))
        return;
    transmitter->pause = evtimer_new(managed->foreign_link->foreign_links->network->base,
                                     on_pause_over, transmitter);
    amqp_link_open(&transmitter->sender.outgoing.link);
}
