/* What one queue or consumer does must cost the others nothing. */
#include "busmodel/paging/budget.h"
#include "delivery_fixture.h"

TestSuite(isolation, .fini = stop_bus);

static void put(const char *name, int number, size_t padding, const char *group)
{
    Queue *queue = queue_named(name);
    g_autoptr(Message) message = numbered(number, padding, group);
    queue_add(&queue, 1, message, false);
}

static void accept_in_order(TestClient *client, int first, int count)
{
    for (int i = 0; i < count; i++)
        cr_assert_eq(client_held(client, i)->number, first + i);
    cr_assert_eq(client->held->len, count);
    while (client->held->len > 0)
        client_settle(client, OUTCOME_ACCEPTED);
}

Test(isolation, a_hung_owner_of_a_group_holds_up_only_that_group_which_keeps_its_order)
{
    enum { STUCK = 6000, WOKEN = 5000 };
    TestClient hung, healthy;
    start_bus(NULL);
    put("Q", 0, 0, "stuck");
    client_open(&hung, "Q", 1);
    client_open(&healthy, "Q", 100000);
    for (int i = 1; i < STUCK; i++)
        put("Q", i, 0, "stuck");
    for (int i = 0; i < 100; i++)
        put("Q", STUCK + i, 0, i % 2 ? "other" : NULL);
    run();
    accept_in_order(&healthy, STUCK, 100);
    g_autofree char *notice = consumers_describe_wait(queue_named("Q"));
    cr_expect(strstr(notice, "message groups"));

    client_grant(&hung, WOKEN - 1);
    run();
    put("Q", STUCK, 0, "stuck");
    run();
    accept_in_order(&hung, 0, WOKEN);
    client_close(&hung, OUTCOME_RELEASED);
    run();
    accept_in_order(&healthy, WOKEN, STUCK + 1 - WOKEN);
    client_close(&healthy, OUTCOME_RELEASED);
}

Test(isolation, a_forgotten_queue_makes_no_other_store_its_messages)
{
    start_bus(NULL);
    test_bus->broker->limits.cache_memory = 1 << 20;
    for (int i = 0; i < 2000; i++) {
        put("Other", i, 1000, NULL);
        run();
    }
    for (int i = 0; i < 20; i++)
        put("Q", i, 1000, NULL);
    cr_expect_gt(queue_named("Other")->stored, 1000);
    cr_expect_eq(queue_named("Q")->stored, 0);
}

Test(isolation, leftovers_keep_their_order_and_sizes_but_not_the_memory_around_them)
{
    enum { COUNT = 25600, EACH = 256 };
    TestClient client;
    start_bus(NULL);
    Queue *queue = queue_named("Q");
    put_numbers("Q", 0, COUNT);
    client_open(&client, "Q", 1);
    QueueCursor cursor = {0};
    for (int i = 0; i < COUNT; i++) {
        Entry *entry = queue_next(queue, &cursor);
        if (i % EACH != 0)
            queue_remove(queue, entry);
    }
    pass_time(1000);
    cr_expect_lt(prioq_memory(), COUNT / EACH * 128);

    put_numbers("Q", COUNT, 1);
    client_grant(&client, COUNT);
    run();
    for (int i = 0; i <= COUNT / EACH; i++)
        cr_assert_eq(client_held(&client, i)->number, i * EACH);
    client_close(&client, OUTCOME_ACCEPTED);
    cr_expect_eq(queue->entries.bytes + queue->entries.capacity, 0);
}

Test(isolation, a_delayed_message_counts_its_timer_until_it_is_due)
{
    start_bus(NULL);
    Queue *queue = queue_named("Q");
    g_autoptr(Message) message = numbered(1, 0, NULL);
    message->deliver_at = test_bus->broker->now + 1000;
    queue_add(&queue, 1, message, false);
    size_t delayed = budget_used(test_bus->broker->budget);
    pass_time(1000);
    cr_expect_lt(budget_used(test_bus->broker->budget), delayed);
}
