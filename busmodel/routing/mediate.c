#include "busmodel/routing/mediate.h"
#include "busmodel/base/text.h"
#include "busmodel/bus/state.h"
#include "busmodel/mediation/rule.h"
#include "busmodel/message/message_edit.h"
#include "busmodel/paging/conversion.h"
#include "busmodel/routing/dead_letter.h"

/* Both end loops: how often one message may be sent onward, and in how long a chain. */
enum { ONWARD_MAX = 256, CHAIN_MAX = 16 };

/* A rule as one route runs it. */
typedef struct {
    const Definition *mediator;
    char *subject, *name; /* "queue 'Orders'" and "rule 1". */
    GString *as_first,
        *as_next; /* In a list of those that matched: with and without the subject. */
    MediationRule rule;
    RouteCache copy, onward;
} BoundRule;

typedef struct {
    Mediation *result;
    Broker *broker;
    Message *sent;
    const Definition *last_matched;
    size_t matched_size;
    unsigned onward;
    Reason reason;
    GError *error;
} Run;

static const json_t *rules_of(const Definition *mediator)
{
    return json_object_get(mediator->attributes, "mediations");
}

static void bound_rule_clear(gpointer data)
{
    BoundRule *bound = data;
    g_free(bound->subject);
    g_free(bound->name);
    g_string_free(bound->as_first, TRUE);
    g_string_free(bound->as_next, TRUE);
    mediation_rule_clear(&bound->rule);
    route_cache_clear(&bound->copy);
    route_cache_clear(&bound->onward);
}

static GArray *bind_rules(const Route *route)
{
    GArray *rules = g_array_new(FALSE, FALSE, sizeof(BoundRule));
    g_array_set_clear_func(rules, bound_rule_clear);
    for (guint i = 0; i < route->mediators->len; i++) {
        BoundRule bound = {.mediator = route->mediators->pdata[i]};
        for (size_t index = 0; index < json_array_size(rules_of(bound.mediator)); index++) {
            bound.name = g_strdup_printf("rule %zu", index + 1);
            mediation_rule_init(&bound.rule, json_array_get(rules_of(bound.mediator), index));
            bound.subject = definition_describe(bound.mediator);
            g_string_printf(bound.as_first = g_string_new(NULL), "; %s: %s", bound.subject,
                            bound.name);
            g_string_printf(bound.as_next = g_string_new(NULL), ", %s", bound.name);
            g_array_append_val(rules, bound);
        }
    }
    return rules;
}

static void note_match(Run *run, const BoundRule *bound)
{
    const GString *text = run->last_matched == bound->mediator ? bound->as_next : bound->as_first;
    size_t skipped = run->matched_size == 0 ? strlen("; ") : 0, size = text->len - skipped;
    if (run->matched_size + size < sizeof run->result->matched)
        memcpy(run->result->matched + run->matched_size, text->str + skipped, size + 1);
    run->matched_size += size;
    run->last_matched = bound->mediator;
}

static void add_send(Mediation *mediation, Send send)
{
    if (mediation->count++ == 0) {
        mediation->first = send;
        return;
    }
    if (mediation->others == NULL)
        mediation->others = g_array_new(FALSE, FALSE, sizeof(Send));
    g_array_append_val(mediation->others, send);
}

static void drop_sends(Mediation *mediation)
{
    while (mediation->count > 0)
        message_unref(mediation_send(mediation, --mediation->count).message);
}

static bool fail_at(Run *run, const BoundRule *bound)
{
    if (run->result->failure == NULL)
        run->result->failure = g_strdup_printf("mediation %s of %s failed: %s", bound->name,
                                               bound->subject, run->error->message);
    return false;
}

static bool check_no_loop(Run *run, const Route *next, const Message *message, int depth)
{
    int64_t hops = (int64_t)text_count_lines(message->envelope[ENVELOPE_VIA]);
    if (depth < CHAIN_MAX && run->onward++ < ONWARD_MAX &&
        (next->destination != NULL || hops < next->bus->broker->limits.hops))
        return true;
    run->reason = REASON_ROUTE_TOO_LONG;
    return bus_fail(&run->error, BUS_ERROR_LIMIT,
                    "the message goes round a loop, or is sent on too often");
}

static Message *convert_spooled(void *context, const Message *message, const char *charset,
                                bool to_text, GError **error)
{
    Run *run = context;
    Message *converted =
        conversions_get(run->broker->conversions, run->sent, message, charset, to_text, error);
    if (converted == NULL &&
        ((*error)->code == BUS_ERROR_PENDING || (*error)->code == BUS_ERROR_FULL))
        run->result->refusal = g_error_copy(*error);
    return converted;
}

static bool run_rules(Run *run, Send send, int depth);

// NOLINTNEXTLINE(misc-no-recursion): at most CHAIN_MAX deep.
static bool send_onward(Run *run, Send send, const char *address, RouteCache *cache, int depth)
{
    Route *next =
        route_cached(cache, send.route->bus, NULL,
                     &(RouteRequest){.role = ROLE_SEND, .address = address}, NULL, &run->error);
    if (next == NULL || !check_no_loop(run, next, send.message, depth))
        return false;
    g_autoptr(Message) copy = message_copy(send.message);
    message_envelope_set(copy, ENVELOPE_TOPIC, NULL);
    message_envelope_set(copy, ENVELOPE_SEEN, NULL);
    return run_rules(run, (Send){next, copy, send.has_priority}, depth + 1);
}

// NOLINTNEXTLINE(misc-no-recursion): at most CHAIN_MAX deep.
static bool run_rules(Run *run, Send send, int depth)
{
    Route *route = send.route;
    g_autoptr(Message) message = message_ref(send.message);
    if (route->mediators != NULL && route->rules == NULL)
        route->rules = bind_rules(route);
    for (guint i = 0; route->rules != NULL && i < route->rules->len; i++) {
        BoundRule *bound = &g_array_index(route->rules, BoundRule, i);
        const MediationRule *rule = &bound->rule;
        if (!mediation_rule_matches(rule, message))
            continue;
        note_match(run, bound);

        send.message = message = mediation_rule_apply(
            rule, message, &(SpooledConverter){convert_spooled, run}, &run->error);
        send.has_priority |= rule->priority >= 0;
        if (message == NULL ||
            (rule->copy_to != NULL && !send_onward(run, send, rule->copy_to, &bound->copy, depth)))
            return fail_at(run, bound);
        if (rule->route_to != NULL)
            return send_onward(run, send, rule->route_to, &bound->onward, depth) ||
                   fail_at(run, bound);
    }
    send.message = g_steal_pointer(&message);
    add_send(run->result, send);
    return true;
}

/* The letter is the message as it was sent, so that a replay runs all the rules once. */
static void dead_letter_instead(Mediation *mediation, Route *route, const Message *message,
                                Reason reason)
{
    const Address *sent_to = &route->address;
    g_autofree char *address = address_format(route->sent_to_topic ? PREFIX_TOPIC : PREFIX_QUEUE,
                                              sent_to->name, sent_to->bus, sent_to->topic_space);
    drop_sends(mediation);
    g_autoptr(Message) letter =
        dead_letter_new(route->bus, message, address, reason, mediation->failure);
    Route *exception =
        dead_letter_route(route->bus, route->policy.exception_destination, NULL, letter);
    if (exception == NULL)
        exception = dead_letter_route(route->bus, SYSTEM_EXCEPTION_DESTINATION, NULL, letter);
    if (exception == NULL)
        return;
    mediation->exception_route = exception;
    Send send = {.route = exception, .message = g_steal_pointer(&letter)};
    add_send(mediation, send);
}

void mediate(Route *route, Message *message, Mediation *mediation)
{
    Run run = {.result = mediation,
               .broker = route->bus->broker,
               .sent = message,
               .reason = REASON_GENERAL};
    if (run_rules(&run, (Send){.route = route, .message = message}, 0))
        return;
    if (mediation->refusal == NULL)
        dead_letter_instead(mediation, route, message, run.reason);
    if (mediation->count == 0 && mediation->refusal == NULL)
        bus_fail(&mediation->refusal, BUS_ERROR_NOT_ALLOWED, "%s", mediation->failure);
    g_error_free(run.error);
}

void mediation_report(const Mediation *mediation, const Route *route, const Message *message)
{
    Bus *bus = route->bus;
    const char *name = ((const Definition *)route->mediators->pdata[0])->name;
    if (mediation->failure != NULL) {
        BROKER_TRACE(bus->broker, .event = "dead-letter", .history = HISTORY_DEAD_LETTERED,
                     .bus = bus, .destination = route->destination, .address = name,
                     .message = message, .detail = mediation->failure);
        g_warning("bus '%s': a message moved to '%s': %s", bus->name,
                  mediation->exception_route->address.name, mediation->failure);
    } else if (mediation->matched[0] != '\0') {
        BROKER_TRACE(bus->broker, .event = "mediation", .history = HISTORY_MEDIATED, .bus = bus,
                     .destination = route->destination, .address = name, .message = message,
                     .detail = mediation->matched);
    }
}

void mediation_clear(Mediation *mediation)
{
    drop_sends(mediation);
    g_clear_pointer(&mediation->others, g_array_unref);
    g_clear_pointer(&mediation->exception_route, route_free);
    g_free(mediation->failure);
    g_clear_error(&mediation->refusal);
}

void mediation_explain(const Route *route)
{
    for (guint i = 0; i < route->mediators->len; i++) {
        const Definition *mediator = route->mediators->pdata[i];
        g_autofree char *subject = definition_describe(mediator);
        for (size_t index = 0; index < json_array_size(rules_of(mediator)); index++) {
            g_autofree char *actions =
                mediation_rule_describe(json_array_get(rules_of(mediator), index));
            g_ptr_array_add(route->steps, g_strdup_printf("mediation rule %zu of %s: %s", index + 1,
                                                          subject, actions));
        }
    }
}
