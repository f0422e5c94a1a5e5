#include "busmodel/foreign/send_policy.h"
#include "delivery_fixture.h"

/* A broker that takes one message at a time, as far as the policy is concerned. */
static SendPolicy policy, *isolated;
static GString *arrived, *dead;

static void set_up(void)
{
    static const BrokerProfile PROFILE = {.max_window = 4096};
    start_bus(NULL);
    policy = (SendPolicy){.profile = &PROFILE, .queue = queue_named("Q"), .isolated = &isolated};
    arrived = g_string_new(NULL);
    dead = g_string_new(NULL);
}

static void tear_down(void)
{
    send_policy_clear(&policy);
    g_string_free(arrived, true);
    g_string_free(dead, true);
    stop_bus();
}

TestSuite(send_policy, .init = set_up, .fini = tear_down);

static uint64_t first_id;

static void put(int count)
{
    put_numbers("Q", 0, count);
    run();
    first_id = queue_next(policy.queue, &(QueueCursor){0})->id;
}

typedef enum { BY_REJECTION, BY_DETACH, BY_CLOSE, BY_SILENCE } Way;

/* Sends the next message, if the policy allows. Those whose bit is set in `failing` fail. */
static void attempt(uint32_t failing, Way way, const char *condition)
{
    static const LinkEnding ENDINGS[] = {0, ENDED_BY_DETACH, ENDED_WITH_OTHERS, ENDED_BY_SILENCE};
    QueueCursor cursor = {0};
    Entry *entry;

    if (send_policy_window(&policy) == 0) {
        pass_time(100);
        return;
    }
    while ((entry = queue_next(policy.queue, &cursor)) != NULL && entry->state != ENTRY_READY)
        continue;
    if (entry == NULL)
        return;
    int number = (int)(entry->id - first_id);
    bool fails = failing >> number & 1;
    SendOutcome outcome = {.state = fails ? AMQP_REJECTED : AMQP_ACCEPTED, .condition = condition};

    send_policy_sent(&policy);
    SendResult result = fails && way != BY_REJECTION
                            ? send_policy_ended(&policy, ENDINGS[way], condition, entry->id)
                            : send_policy_answered(&policy, entry->id, &outcome);
    if (result != SEND_RETRY) {
        g_string_append_printf(result == SEND_DEAD_LETTER ? dead : arrived, "%d", number);
        queue_remove(policy.queue, entry);
    }
}

static void send_for(int seconds, uint32_t failing, Way way, const char *condition)
{
    int64_t end = broker_monotonic(test_bus->broker) + seconds * 1000L;
    while (queue_depth(policy.queue) > 0 && broker_monotonic(test_bus->broker) < end)
        attempt(failing, way, condition);
}

static const struct {
    Way way;
    const char *condition;
} UNCLEAR[] = {{BY_REJECTION, "amqp:not-found"},
               {BY_REJECTION, "failed"},
               {BY_DETACH, NULL},
               {BY_DETACH, "amqp:unauthorized-access"},
               {BY_CLOSE, "amqp:internal-error"},
               {BY_CLOSE, NULL},
               {BY_SILENCE, NULL}};

Test(send_policy, bad_messages_are_found_however_they_fail)
{
    for (size_t i = 0; i < G_N_ELEMENTS(UNCLEAR); i++) {
        put(9);
        send_for(300, 1 << 2 | 1 << 5 | 1 << 6, UNCLEAR[i].way, UNCLEAR[i].condition);
        cr_expect_str_eq(arrived->str, "013478", "row %zu: %s", i, arrived->str);
        cr_expect_str_eq(dead->str, "256", "row %zu: %s", i, dead->str);
        g_string_truncate(arrived, 0);
        g_string_truncate(dead, 0);
    }
}

Test(send_policy, an_outage_makes_no_dead_letter_and_keeps_the_order)
{
    for (size_t i = 0; i < G_N_ELEMENTS(UNCLEAR); i++) {
        put(6);
        send_for(600, UINT32_MAX, UNCLEAR[i].way, UNCLEAR[i].condition);
        send_for(60, 0, BY_REJECTION, NULL);
        cr_expect_str_eq(arrived->str, "012345", "row %zu: %s", i, arrived->str);
        cr_expect_str_empty(dead->str, "row %zu", i);
        g_string_truncate(arrived, 0);
    }
}

Test(send_policy, nothing_overtakes_a_message_that_finds_its_queue_full)
{
    put(3);
    send_for(600, 1, BY_REJECTION, "amqp:resource-limit-exceeded");
    cr_expect_eq(queue_depth(policy.queue), 3);
}

Test(send_policy, a_run_of_rejections_stops_at_three)
{
    put(9);
    send_for(600, UINT32_MAX, BY_REJECTION, "vendor:unheard-of");
    cr_expect_str_eq(dead->str, "012");
}

Test(send_policy, a_last_message_is_judged_only_on_the_brokers_words)
{
    put(1);
    send_for(600, 1, BY_CLOSE, NULL);
    cr_expect_str_empty(dead->str);
    send_for(600, 1, BY_CLOSE, "amqp:internal-error");
    cr_expect_str_eq(dead->str, "0");
}

Test(send_policy, a_closed_connection_blames_nobody_who_shared_it)
{
    SendPolicy other = policy;
    put(1);
    send_policy_sent(&policy);
    send_policy_sent(&other);
    cr_expect_eq(send_policy_ended(&policy, ENDED_WITH_OTHERS, "amqp:decode-error", first_id),
                 SEND_RETRY);
    cr_expect_eq(send_policy_ended(&other, ENDED_WITH_OTHERS, "amqp:decode-error", 7), SEND_RETRY);
    pass_time(200);
    cr_expect_eq(send_policy_window(&other), 1);
    cr_expect_eq(send_policy_window(&policy), 0);
}

Test(send_policy, the_window_starts_small_unless_order_is_strict)
{
    cr_expect_eq(send_policy_window(&policy), 2);
    for (uint64_t id = 1; id <= 100; id++) {
        send_policy_sent(&policy);
        send_policy_answered(&policy, id, &(SendOutcome){.state = AMQP_ACCEPTED});
    }
    cr_expect_eq(send_policy_window(&policy), 52);
    policy.strict_order = true;
    cr_expect_eq(send_policy_window(&policy), 1);
}

Test(send_policy, silence_is_noticed_after_the_handshake_time)
{
    send_policy_sent(&policy);
    cr_expect_not(send_policy_is_overdue(&policy, 5));
    pass_time(9000);
    cr_expect_not(send_policy_is_overdue(&policy, 5));
    pass_time(1000);
    cr_expect(send_policy_is_overdue(&policy, 5));
}
