#include "busmodel/foreign/send_policy.h"
#include "busmodel/queue/dispatch.h"

enum {
    BACKOFF_FIRST = 100,
    BACKOFF_LONGEST = 8000,
    /* After a rejection. With several in flight, a queue that is nearly full can take one message
     * and refuse the one before. */
    SINGLE_DELIVERIES = 256,
    ATTEMPTS_BEFORE_PROBE = 2,
    PASSING_ATTEMPTS_BEFORE_PROBE = 10, /* About half a minute. */
    ATTEMPTS_WITHOUT_PROBE = 5,         /* When no other message waits. */
    DEAD_LETTERS_IN_A_ROW = 3,
};

/* What a failure says of its cause. */
typedef enum {
    CAUSE_FULL,    /* The destination. A probe would prove nothing: room comes and goes. */
    CAUSE_PASSING, /* Nearly always the broker. */
    CAUSE_UNCLEAR,
    CAUSE_REFUSAL, /* Probably the message, unless all are refused. */
    CAUSE_MESSAGE,
} Cause;

static const struct {
    const char *condition;
    Cause in_rejection, in_ending;
} CAUSES[] = {
    {"amqp:resource-limit-exceeded", CAUSE_FULL, CAUSE_FULL},
    {"amqp:resource-locked", CAUSE_FULL, CAUSE_FULL},
    {"com.microsoft:server-busy", CAUSE_FULL, CAUSE_FULL},
    {"com.microsoft:timeout", CAUSE_PASSING, CAUSE_PASSING},
    {"com.microsoft:operation-cancelled", CAUSE_PASSING, CAUSE_PASSING},
    {"com.microsoft:entity-disabled", CAUSE_PASSING, CAUSE_PASSING},
    {"amqp:link:detach-forced", CAUSE_PASSING, CAUSE_PASSING},
    {"failed", CAUSE_PASSING, CAUSE_PASSING}, /* ActiveMQ, for any exception. */
    {"amqp:internal-error", CAUSE_PASSING, CAUSE_REFUSAL},
    {"amqp:unauthorized-access", CAUSE_UNCLEAR, CAUSE_REFUSAL},
    {"amqp:not-found", CAUSE_UNCLEAR, CAUSE_UNCLEAR},
    {"amqp:resource-deleted", CAUSE_UNCLEAR, CAUSE_UNCLEAR},
    {"amqp:connection:forced", CAUSE_UNCLEAR, CAUSE_UNCLEAR},
    {"amqp:link:stolen", CAUSE_UNCLEAR, CAUSE_UNCLEAR},
    {"amqp:decode-error", CAUSE_MESSAGE, CAUSE_MESSAGE},
    {"amqp:invalid-field", CAUSE_MESSAGE, CAUSE_MESSAGE},
    {"amqp:link:message-size-exceeded", CAUSE_MESSAGE, CAUSE_MESSAGE},
    {"com.microsoft:argument-error", CAUSE_MESSAGE, CAUSE_MESSAGE},
    {"com.microsoft:argument-out-of-range", CAUSE_MESSAGE, CAUSE_MESSAGE},
};

int64_t backoff_milliseconds(unsigned failures)
{
    int32_t ceiling = MIN(BACKOFF_FIRST << MIN(failures, 10), BACKOFF_LONGEST);
    return g_random_int_range(ceiling / 2, ceiling + 1);
}

static int64_t now_of(const SendPolicy *policy)
{
    return broker_monotonic(policy->queue->bus->broker);
}

static Cause cause_of(const SendPolicy *policy, const char *condition, bool rejection)
{
    if (g_strcmp0(condition, policy->profile->address_refusal) == 0)
        return CAUSE_UNCLEAR;
    for (size_t i = 0; i < G_N_ELEMENTS(CAUSES); i++)
        if (strcmp(CAUSES[i].condition, condition) == 0)
            return rejection ? CAUSES[i].in_rejection : CAUSES[i].in_ending;
    return CAUSE_REFUSAL;
}

static Cause cause_of_outcome(const SendPolicy *policy, const SendOutcome *outcome)
{
    WireValue reason;

    if (outcome->state != AMQP_REJECTED)
        return outcome->undeliverable_here ? CAUSE_REFUSAL : CAUSE_FULL;
    if (outcome->condition == NULL)
        return policy->profile->bare_rejection_is_full ? CAUSE_FULL : CAUSE_REFUSAL;
    /* RabbitMQ, while a classic queue is down. */
    if (wire_map_find(&outcome->info, bytes_of("reason"), &reason) && wire_is_text(&reason) &&
        bytes_equal(reason.content, bytes_of("unavailable")))
        return CAUSE_FULL;
    return cause_of(policy, outcome->condition, true);
}

/* Takes the entries ahead of the probe. Each failed probe moves the next one further on, so that
 * it gets past several bad messages in a row. */
static void prepare_probe(SendPolicy *policy)
{
    uint64_t depth = queue_depth(policy->queue);
    QueueCursor cursor = {0};
    Entry *entry;

    policy->probe = depth > 1 ? PROBE_READY : PROBE_NONE;
    if (policy->skipped == NULL)
        policy->skipped = g_array_new(false, false, sizeof(uint64_t));
    g_array_set_size(policy->skipped, 0);
    while (depth > 1 && policy->skipped->len <= policy->probes % (depth - 1) &&
           (entry = queue_next(policy->queue, &cursor)) != NULL) {
        if (entry->state != ENTRY_READY)
            continue;
        prioq_set_state(entry, ENTRY_TAKEN);
        policy->queue->taken++;
        g_array_append_val(policy->skipped, entry->id);
    }
}

/* Returns the skipped entries to their places. */
static void end_probe(SendPolicy *policy, bool passed)
{
    for (guint i = 0; i < policy->skipped->len; i++)
        dispatch_return(policy->queue,
                        queue_find(policy->queue, g_array_index(policy->skipped, uint64_t, i)));
    policy->probe = passed ? PROBE_PASSED : PROBE_NONE;
}

static bool was_overtaken_by_probe(const SendPolicy *policy, uint64_t entry)
{
    for (guint i = 0; policy->probe == PROBE_PASSED && i < policy->skipped->len; i++)
        if (g_array_index(policy->skipped, uint64_t, i) == entry)
            return true;
    return false;
}

static void leave_isolation(SendPolicy *policy)
{
    if (*policy->isolated == policy)
        *policy->isolated = NULL;
}

static void back_off(SendPolicy *policy)
{
    policy->resume_at = now_of(policy) + backoff_milliseconds(policy->failures++);
    leave_isolation(policy);
}

void send_policy_clear(SendPolicy *policy)
{
    g_clear_pointer(&policy->skipped, g_array_unref);
}

uint32_t send_policy_window(SendPolicy *policy)
{
    if (now_of(policy) < policy->resume_at)
        return 0;
    if (policy->isolates && *policy->isolated != policy) {
        if (*policy->isolated != NULL) {
            policy->resume_at = now_of(policy) + backoff_milliseconds(0);
            return 0;
        }
        *policy->isolated = policy;
    }
    if (policy->probe == PROBE_DUE && policy->in_flight == 0)
        prepare_probe(policy);
    if (policy->one_at_a_time > 0 || policy->strict_order)
        return 1;
    /* What is in flight when a link ends is sent again, so a new link starts with little. */
    return policy->profile->duplicate_property != NULL
               ? policy->profile->max_window
               : MIN(2 + policy->accepted / 2, policy->profile->max_window);
}

/* The entry has left the queue, one way or the other. */
static void count_done(SendPolicy *policy, uint64_t entry)
{
    policy->unconfirmed -= policy->unconfirmed > 0;
    if (entry == policy->suspect)
        policy->suspect = policy->probes = 0;
    if (policy->one_at_a_time > 0 && --policy->one_at_a_time == 0) {
        policy->isolates = false;
        leave_isolation(policy);
    }
}

static void count_accepted(SendPolicy *policy, uint64_t entry)
{
    policy->accepted += policy->accepted < UINT32_MAX;
    policy->failures = policy->dead_letters = 0;
    policy->others_pass = true;
    if (policy->probe == PROBE_READY) {
        end_probe(policy, true);
        return;
    }
    if (entry == policy->suspect || was_overtaken_by_probe(policy, entry))
        policy->probe = PROBE_NONE;
    count_done(policy, entry);
}

static SendResult dead_letter(SendPolicy *policy, uint64_t entry)
{
    if (!was_overtaken_by_probe(policy, entry) && ++policy->dead_letters >= DEAD_LETTERS_IN_A_ROW) {
        policy->one_at_a_time = SINGLE_DELIVERIES;
        back_off(policy);
    }
    count_done(policy, entry);
    return SEND_DEAD_LETTER;
}

/* `certain` says that the failure was this entry's, and no other's. */
static SendResult judge(SendPolicy *policy, uint64_t entry, Cause cause, bool certain)
{
    if (policy->probe == PROBE_READY) {
        end_probe(policy, false);
        policy->probes++;
        back_off(policy);
        return SEND_RETRY;
    }
    if (entry != policy->suspect) {
        policy->attempts = policy->probes = 0;
        policy->others_pass = false;
    }
    policy->suspect = entry;
    policy->attempts += cause != CAUSE_FULL;
    policy->others_pass &= cause != CAUSE_FULL;

    if (certain && cause != CAUSE_FULL) {
        if (cause == CAUSE_MESSAGE || was_overtaken_by_probe(policy, entry))
            return dead_letter(policy, entry);
        unsigned needed =
            cause == CAUSE_PASSING ? PASSING_ATTEMPTS_BEFORE_PROBE : ATTEMPTS_BEFORE_PROBE;
        /* At once: if the broker recovered in between, the probe would overtake a sound message. */
        if (policy->attempts >= needed && queue_depth(policy->queue) > 1) {
            policy->probe = PROBE_DUE;
            return SEND_RETRY;
        }
        /* No message is left to probe with. */
        if ((policy->others_pass && policy->attempts >= needed) ||
            (cause == CAUSE_REFUSAL && policy->attempts >= ATTEMPTS_WITHOUT_PROBE &&
             policy->dead_letters < DEAD_LETTERS_IN_A_ROW))
            return dead_letter(policy, entry);
    }
    policy->probe = PROBE_NONE;
    back_off(policy);
    return SEND_RETRY;
}

SendResult send_policy_answered(SendPolicy *policy, uint64_t entry, const SendOutcome *outcome)
{
    bool unroutable =
        outcome->state == AMQP_RELEASED && policy->topic && policy->profile->releases_unroutable;

    policy->in_flight--;
    policy->overtaken = outcome->overtook && (policy->overtaken || outcome->state == AMQP_ACCEPTED);
    if (outcome->state == AMQP_ACCEPTED || unroutable) {
        count_accepted(policy, entry);
        return unroutable ? SEND_DISCARD : SEND_DELIVERED;
    }
    /* It was on its way already when the pause began, and is judged when it comes again. */
    if (now_of(policy) < policy->resume_at || (policy->one_at_a_time > 0 && policy->in_flight > 0))
        return SEND_RETRY;

    Cause cause = cause_of_outcome(policy, outcome);
    bool believed = cause == CAUSE_MESSAGE ||
                    (cause == CAUSE_REFUSAL && policy->dead_letters < DEAD_LETTERS_IN_A_ROW);
    if (believed && policy->probe != PROBE_READY)
        return dead_letter(policy, entry);
    policy->one_at_a_time = SINGLE_DELIVERIES;
    return judge(policy, entry, cause, true);
}

SendResult send_policy_ended(SendPolicy *policy, LinkEnding ending, const char *condition,
                             uint64_t oldest)
{
    uint32_t unanswered = policy->in_flight;
    bool overtaken = policy->overtaken && ending == ENDED_BY_SILENCE;
    bool shared = ending == ENDED_WITH_OTHERS;
    bool certain = unanswered == 1 && (!shared || *policy->isolated == policy);

    policy->in_flight = policy->accepted = 0;
    policy->oldest = 0;
    policy->overtaken = false;
    leave_isolation(policy);
    if (unanswered == 0) {
        if (policy->probe == PROBE_READY)
            end_probe(policy, false);
        return SEND_RETRY;
    }
    /* Connections break for many reasons, so messages are suspected only the second time. */
    bool unexplained = condition == NULL || strcmp(condition, "amqp:connection:forced") == 0;
    if (shared && unexplained && policy->unconfirmed == 0 && policy->one_at_a_time == 0) {
        policy->unconfirmed = unanswered;
        return SEND_RETRY;
    }
    policy->isolates |= shared;
    policy->one_at_a_time = MAX(policy->one_at_a_time, unanswered);
    SendResult result = judge(
        policy, oldest, condition ? cause_of(policy, condition, false) : CAUSE_UNCLEAR, certain);
    policy->others_pass |= overtaken;
    return result;
}

bool send_policy_is_overdue(SendPolicy *policy, uint64_t oldest)
{
    /* With no credit, or nothing to send, it must not keep entries or other queues waiting. */
    if (policy->in_flight == 0 && policy->probe == PROBE_READY)
        end_probe(policy, false);
    if (policy->in_flight == 0 && *policy->isolated == policy) {
        policy->isolates = queue_depth(policy->queue) > 0;
        policy->resume_at = now_of(policy) + backoff_milliseconds(2);
        leave_isolation(policy);
    }
    if (oldest == 0 || oldest != policy->oldest) {
        policy->oldest = oldest;
        policy->oldest_since = now_of(policy);

        return false;
    }
    /* A broker that answers nothing may only be slow, and each time-out repeats messages. */
    unsigned doublings = (policy->in_flight > 1 && !policy->overtaken) +
                         (unsigned)CLAMP((int)policy->failures - 2, 0, 5);
    int64_t seconds = broker_limits(policy->queue->bus->broker)->handshake_seconds << doublings;
    return now_of(policy) - policy->oldest_since >= seconds * 1000;
}
