#include "busmodel/paging/budget.h"
#include "delivery_fixture.h"

TestSuite(transaction, .fini = stop_bus);

static size_t client_bytes;

static Transaction *begin(void)
{
    return transaction_new(test_bus, NULL, "test", &client_bytes);
}

static bool send_in(Transaction *transaction, const char *address, int number, size_t padding)
{
    g_autoptr(Message) message = numbered(number, padding, NULL);
    return transaction_send(transaction, &(RouteRequest){.role = ROLE_SEND, .address = address},
                            message, NULL);
}

static void accept_in(Transaction *transaction, TestClient *client)
{
    transaction_settle(transaction, &client->consumer, client_take(client).entry, OUTCOME_ACCEPTED);
    run();
}

Test(transaction, commits_whole_or_not_at_all)
{
    TestClient client;
    start_bus("max_size", "2KiB", NULL);
    put_numbers("Other", 0, 1);
    client_open(&client, "Other", 10);
    for (int sends = 3; sends >= 2; sends--) {
        Transaction *transaction = begin();
        cr_expect_eq(client_held(&client, 0)->delivery_count, sends == 2);
        accept_in(transaction, &client);
        for (int i = 0; i < sends; i++)
            send_in(transaction, "Q", i, 900);
        cr_expect_str_eq(numbers_on("Q"), "");
        cr_expect_eq(transaction_commit(transaction, NULL), sends == 2);
        run();
    }
    cr_expect_str_eq(numbers_on("Q"), "0 1");
    cr_expect_str_eq(numbers_on("Other"), "");
    cr_expect_eq(client_bytes + test_bus->broker->budget->in_transactions, 0);
    client_close(&client, OUTCOME_RELEASED);
}

Test(transaction, times_out_by_the_monotonic_clock_and_blames_none_of_several)
{
    TestClient client;
    start_bus("max_failed_deliveries", "1", NULL);
    put_numbers("Q", 0, 2);
    client_open(&client, "Q", 10);
    Transaction *transaction = begin();
    accept_in(transaction, &client);
    accept_in(transaction, &client);
    test_bus->broker->now += 3600000;
    pass_time(299000);
    cr_expect_eq(client.held->len, 0);
    pass_time(1000);
    cr_expect_eq(client.held->len, 2);
    g_autoptr(GError) error = NULL;
    cr_expect(!transaction_commit(transaction, &error) &&
              strstr(error->message, "transaction_seconds"));
    client_close(&client, OUTCOME_ACCEPTED);
}

Test(transaction, the_largest_gives_way_before_memory_stops_all_credit)
{
    start_bus(NULL);
    test_bus->broker->limits.total_memory = 1 << 20;
    Transaction *large = begin(), *small = begin();
    for (int i = 0; i < 80; i++)
        cr_assert(send_in(large, "Q", i, 10000));
    for (int i = 0; i < 40; i++)
        cr_assert(send_in(small, "Other", i, 10000) && budget_may_grant(test_bus->broker->budget));
    g_autoptr(GError) error = NULL;
    cr_expect(!transaction_commit(large, &error) && strstr(error->message, "total_memory"));
    cr_expect(transaction_commit(small, NULL));
}

Test(transaction, under_strict_order_a_later_message_cannot_commit_before_one_that_came_back)
{
    TestClient client;
    start_bus("strict_order", "true", NULL);
    put_numbers("Q", 0, 3);
    client_open(&client, "Q", 10);
    Transaction *transaction = begin();
    accept_in(transaction, &client);
    transaction_rollback(transaction);
    cr_assert_eq(client_held(&client, 0)->number, 1);
    accept_in(transaction = begin(), &client);
    cr_expect(!transaction_commit(transaction, NULL) && client.eviction != NULL);
    cr_expect_str_eq(numbers_on("Q"), "0 1 2");
    client_close(&client, OUTCOME_RELEASED);
}

Test(transaction, under_strict_order_the_next_consumer_waits_for_its_end)
{
    TestClient client;
    start_bus("strict_order", "true", NULL);
    put_numbers("Q", 0, 2);
    client_open(&client, "Q", 1);
    Transaction *transaction = begin();
    accept_in(transaction, &client);
    client_close(&client, OUTCOME_RELEASED);
    client_open(&client, "Q", 1);
    cr_expect_eq(client.held->len, 0);
    transaction_rollback(transaction);
    run();
    cr_expect_eq(client_held(&client, 0)->number, 0);
    client_close(&client, OUTCOME_RELEASED);
}
