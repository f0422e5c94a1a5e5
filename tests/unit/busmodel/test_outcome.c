/* Retries, dead letters, expiry and order, on a fake clock. */
#include "busmodel/paging/budget.h"
#include "busmodel/routing/dead_letter.h"
#include "delivery_fixture.h"

TestSuite(outcome, .fini = stop_bus);

static const Message *first_on(const char *queue)
{
    return queue_next(queue_named(queue), &(QueueCursor){0})->message;
}

static void put_expiring(int number, int64_t lifetime)
{
    Queue *queue = queue_named("Q");
    g_autoptr(Message) message = numbered(number, 0, NULL);
    message->expires = test_bus->broker->now + lifetime;
    queue_add(&queue, 1, message, false);
}

/* Until the next commit, nothing more may be moved. */
static void use_up_transfer_budget(void)
{
    broker_batch(test_bus->broker)->bytes = (size_t)test_bus->broker->limits.buffer_memory;
    broker_put_record(test_bus->broker, "test", "test", json_true());
}

Test(outcome, only_failures_count_towards_a_dead_letter)
{
    static const struct {
        Outcome outcome;
        uint32_t next_count;
    } STEPS[] = {{OUTCOME_RELEASED, 0},
                 {OUTCOME_INTERRUPTED, 1},
                 {OUTCOME_INTERRUPTED, 1},
                 {OUTCOME_FAILED, 2},
                 {OUTCOME_RELEASED, 2}};
    TestClient client;
    start_bus("max_failed_deliveries", "2", "exception_destination", "Other", NULL);
    put_numbers("Q", 7, 1);
    client_open(&client, "Q", 100);
    for (size_t i = 0; i < G_N_ELEMENTS(STEPS); i++) {
        client_settle(&client, STEPS[i].outcome);
        run();
        cr_expect_eq(client_held(&client, 0)->delivery_count, STEPS[i].next_count, "step %zu", i);
    }
    client_close(&client, OUTCOME_FAILED);
    cr_assert_str_eq(numbers_on("Other"), "7");
    cr_expect_eq(
        message_lookup(first_on("Other"), SECTION_APPLICATION, EXCEPTION_PROPERTY_PREFIX "Reason")
            .integer,
        REASON_ATTEMPTS_EXHAUSTED);
}

Test(outcome, the_redelivery_delay_doubles_up_to_its_limit_whatever_the_wall_clock_does)
{
    static const int64_t SECONDS[] = {2, 4, 7, 7};
    TestClient client;
    start_bus("redelivery_delay_seconds", "2", "max_redelivery_delay_seconds", "7", NULL);
    put_numbers("Q", 0, 1);
    client_open(&client, "Q", 100);
    for (size_t i = 0; i < G_N_ELEMENTS(SECONDS); i++) {
        client_settle(&client, OUTCOME_FAILED);
        test_bus->broker->now += 3600000;
        put_numbers("Q", 1, 1);
        pass_time(SECONDS[i] * 1000 - 1);
        cr_assert(client.held->len == 1 && client_held(&client, 0)->number == 1);
        client_settle(&client, OUTCOME_ACCEPTED);
        pass_time(1);
        cr_assert_eq(client_held(&client, 0)->number, 0);
    }
    client_close(&client, OUTCOME_FAILED);
    cr_expect_str_eq(numbers_on(DEAD), "0");
}

Test(outcome, strict_order_holds_behind_a_prefetch_and_through_a_delay)
{
    TestClient client;
    start_bus("strict_order", "true", "redelivery_delay_seconds", "1", "max_failed_deliveries", "2",
              NULL);
    put_numbers("Q", 0, 3);
    client_open(&client, "Q", 100);
    cr_expect_eq(client.held->len, 1);
    client_settle(&client, OUTCOME_FAILED);
    pass_time(999);
    cr_expect_eq(client.held->len, 0);
    pass_time(1);
    cr_expect(client.held->len == 1 && client_held(&client, 0)->number == 0);
    client_settle(&client, OUTCOME_FAILED);
    run();
    cr_expect(client.held->len == 1 && client_held(&client, 0)->number == 1);
    client_settle(&client, OUTCOME_FAILED);
    queue_remove(queue_named("Q"), queue_next(queue_named("Q"), &(QueueCursor){0}));
    run();
    cr_expect_eq(client_held(&client, 0)->number, 2, "deleting the delayed one ends the wait");
    client_close(&client, OUTCOME_ACCEPTED);
}

Test(outcome, strict_order_switched_on_keeps_the_first_consumer_only)
{
    TestClient first, second;
    start_bus(NULL);
    client_open(&first, "Q", 100);
    client_open(&second, "Q", 100);
    start_bus("strict_order", "true", NULL);
    put_numbers("Q", 0, 2);
    run();
    cr_expect(first.eviction == NULL && first.held->len == 1);
    cr_expect(g_error_matches(second.eviction, BUS_ERROR, BUS_ERROR_IN_USE));
    client_close(&first, OUTCOME_RELEASED);
    client_close(&second, OUTCOME_RELEASED);
}

Test(outcome, the_acknowledge_timeout_spares_a_slow_consumer_and_takes_from_a_hung_one)
{
    TestClient client;
    start_bus("acknowledge_timeout_seconds", "5", NULL);
    put_numbers("Q", 0, 4);
    client_open(&client, "Q", 100);
    for (int i = 0; i < 2; i++) {
        pass_time(4000);
        client_settle(&client, OUTCOME_ACCEPTED);
    }
    pass_time(4000);
    cr_expect_null(client.eviction);
    pass_time(1000);
    cr_expect(g_error_matches(client.eviction, BUS_ERROR, BUS_ERROR_LIMIT));
    client_close(&client, OUTCOME_RELEASED);
    client_open(&client, "Q", 100);
    cr_expect(client.held->len == 2 && client_held(&client, 0)->delivery_count == 1);
    client_close(&client, OUTCOME_ACCEPTED);
}

Test(outcome, neither_a_dead_letter_nor_an_expired_copy_expires)
{
    TestClient client;
    start_bus("expiry_destination", "Other", NULL);
    put_expiring(0, 5000);
    put_expiring(1, 5000);
    client_open(&client, "Q", 1);
    client_close(&client, OUTCOME_REJECTED);
    pass_time(6000);
    pass_time(6000);
    cr_expect_str_eq(numbers_on(DEAD), "0");
    cr_expect_str_eq(numbers_on("Other"), "1");
    cr_expect(queue_named("Q")->expired == 1 && queue_named("Q")->dead_lettered == 1);
}

Test(outcome, dead_letters_and_expired_messages_wait_for_the_transfer_budget)
{
    TestClient client;
    start_bus("expiry_destination", "Other", NULL);
    put_numbers("Q", 0, 3);
    put_expiring(3, 1000);
    client_open(&client, "Q", 3);
    use_up_transfer_budget();
    client_close(&client, OUTCOME_REJECTED);
    broker_set_time(test_bus->broker, (Clock){START_TIME + 2000, 2000});
    work_until_idle(test_bus->broker);
    cr_expect_str_eq(numbers_on("Q"), "0 1 2 3");
    run();
    cr_expect_str_eq(numbers_on(DEAD), "0 1 2");
    cr_expect_str_eq(numbers_on("Other"), "3");
}

Test(outcome, a_refusal_on_a_link_moves_in_its_own_batch_whatever_the_budget)
{
    TestClient client;
    start_bus(NULL);
    queue_named("Q")->leaves_bus = true;
    put_numbers("Q", 0, 1);
    client_open(&client, "Q", 1);
    use_up_transfer_budget();
    client_close(&client, OUTCOME_REJECTED);
    cr_expect_str_eq(numbers_on(DEAD), "0");
}
