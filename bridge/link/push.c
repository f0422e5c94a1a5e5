/* bridge/link/push.c: sends a lane to a third-party broker, at least once. */
#include "bridge/link/carrier.h"
#include "busmodel/dead_letter.h"

enum {
    /* A broker that is starting may deny a queue that it has. */
    REFUSALS_UNTIL_FINAL = 4,
    /* With several in flight, a queue that is nearly full can take one and refuse the one before.
     */
    CAUTIOUS_DELIVERIES = 256,
    DEAD_LETTERS_AT_ONCE = 4096,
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

static Carrier *carrier_of(Outlet *outlet)
{
    return OWNER_OF(outlet, Carrier, sender.outlet);
}

static char *explain_refusal(const Carrier *carrier, const char *why)
{
    return g_strdup_printf("foreign bus '%s' refused it: %s", carrier->duty.link->foreign->name,
                           why);
}

/* Moves what waits to the exception destination. The rest follows after the next refusal. */
static void give_up(Carrier *carrier, Reason reason, const char *text)
{
    Queue *queue = carrier->lane->queue;
    QueueCursor cursor = {0};
    Entry *entry;

    for (int moved = 0; (entry = queue_next(queue, &cursor)) != NULL; moved++) {
        if (moved == DEAD_LETTERS_AT_ONCE) {
            duty_start_soon(&carrier->duty);
            return;
        }
        dead_letter_entry(queue, entry, NULL, reason, text);
    }
}

static void set_caution(Carrier *carrier, uint32_t deliveries)
{
    carrier->cautious = deliveries;
    sender_set_window(&carrier->sender, deliveries > 0 ? 1 : carrier->duty.link->kind->max_window);
}

static void on_prepare(Outlet *outlet, Departure *departure)
{
    Carrier *carrier = carrier_of(outlet);
    const Link *link = carrier->duty.link;
    Message *identified = kind_identify(link->kind, link->links->server->broker,
                                        departure->entry->id, departure->message);

    message_unref(departure->message);
    departure->message = identified;
    carrier->last_sent = departure->entry->id;
    sender_depart(&carrier->sender, departure);
}

static char *explain_verdict(const Verdict *verdict, Fate fate)
{
    if (verdict->condition != NULL || verdict->description != NULL)
        return refusal_text(verdict->condition, verdict->description);
    if (verdict->state == AMQP_REJECTED)
        return g_strdup(fate == FATE_RETRY ? "the queue is full" : "rejected with no reason given");
    if (verdict->state == AMQP_RELEASED && fate == FATE_REFUSED)
        return g_strdup("no queue is bound to its topic");
    return g_strdup("the message was handed back");
}

static void on_verdict(Outlet *outlet, Entry *entry, const Verdict *verdict)
{
    Carrier *carrier = carrier_of(outlet);
    Sender *sender = &carrier->sender;
    Duty *duty = &carrier->duty;
    Fate fate = kind_judge(duty->link->kind, verdict, carrier->lane->is_topic);
    g_autofree char *why = fate == FATE_DELIVERED ? NULL : explain_verdict(verdict, fate);

    if (fate == FATE_RETRY) {
        duty_fail(duty, why);
        sender_pause(sender, true);
        set_caution(carrier, CAUTIOUS_DELIVERIES);
        sender_settle(sender, entry, OUTCOME_RELEASED, NULL);
    } else if (fate == FATE_REFUSED) {
        g_autofree char *text = explain_refusal(carrier, why);
        link_fail(duty->link, "%s: a message was refused: %s", duty->label, why);
        sender_settle(sender, entry, OUTCOME_REJECTED, text);
    } else {
        sender_settle(sender, entry, OUTCOME_ACCEPTED, NULL);
        duty->failures = 0;
        if (carrier->cautious > 0 && !sender->paused) {
            duty_recovered(duty);
            set_caution(carrier, carrier->cautious - 1);
        }
    }
    if (sender->paused && sender->in_flight == 0)
        timer_start(carrier->pause, backoff_milliseconds(duty->failures++));
}

static void on_pause_over(evutil_socket_t fd, short what, void *context)
{
    Carrier *carrier = context;
    sender_pause(&carrier->sender, false);
}

static void on_opened(Outlet *outlet)
{
    Carrier *carrier = carrier_of(outlet);
    duty_opened(&carrier->duty);
    set_caution(carrier, carrier->cautious);
    sender_pause(&carrier->sender, false);
}

/* A broker that states no limit shows it by detaching. Sent alone, the culprit is known. */
static void find_oversized(Carrier *carrier, const char *text)
{
    Entry *entry = queue_find(carrier->lane->queue, carrier->last_sent);
    if (carrier->sender.in_flight == 1 && entry != NULL) {
        dead_letter_entry(carrier->lane->queue, entry, NULL, REASON_GENERAL, text);
        carrier->duty.failures = 0;
    } else {
        carrier->cautious = MAX(carrier->sender.in_flight, carrier->cautious);
    }
}

static void on_ended(Outlet *outlet, Ending ending, const pn_condition_t *why, GError **error)
{
    Carrier *carrier = carrier_of(outlet);
    const char *condition = why ? pn_condition_get_name((pn_condition_t *)why) : NULL;
    /* Some brokers answer the attach before they refuse it. A connection's error is no answer. */
    bool refused = carrier->sender.round_trip == 0 && ending != ENDING_LOST;

    g_clear_pointer(&carrier->pause, event_free);
    carrier_ended(carrier, ending, why);
    carrier->refusals = refused && condition != NULL ? carrier->refusals + 1 : 0;
    if (condition == NULL || outlet->evicted || carrier->duty.error == NULL)
        return;

    g_autofree char *text = explain_refusal(carrier, carrier->duty.error);
    if (strcmp(condition, "amqp:link:message-size-exceeded") == 0)
        find_oversized(carrier, text);
    for (size_t i = 0; i < G_N_ELEMENTS(FINAL_REFUSALS); i++)
        if (carrier->refusals >= REFUSALS_UNTIL_FINAL &&
            strcmp(condition, FINAL_REFUSALS[i].condition) == 0)
            give_up(carrier, FINAL_REFUSALS[i].reason, text);
}

static const OutletCalls PUSH_CALLS = {
    .prepare = on_prepare, .verdict = on_verdict, .opened = on_opened, .ended = on_ended};

static bool find_target(const Carrier *carrier, FarNode *target, GError **error)
{
    const Lane *lane = carrier->lane;
    if (lane->is_topic && lane->topic == NULL)
        return bus_fail(error, BUS_ERROR_INVALID,
                        "it was published while the foreign bus was of another kind");
    return kind_target(carrier->duty.link->definition,
                       lane->is_topic ? lane->topic : lane->far_name, lane->is_topic, target,
                       error);
}

void push_start(Carrier *carrier)
{
    Duty *duty = &carrier->duty;
    g_auto(FarNode) target = {0};
    g_autoptr(GError) error = NULL;

    if (!find_target(carrier, &target, &error)) {
        duty_fail(duty, error->message);
        duty_retry(duty);
        give_up(carrier, REASON_NOT_FOUND, error->message);
        return;
    }
    pn_link_t *link = carrier_attach(carrier, &PUSH_CALLS, &target);
    if (link == NULL)
        return;
    carrier->pause = evtimer_new(duty->link->links->server->base, on_pause_over, carrier);
    pn_link_open(link);
}
