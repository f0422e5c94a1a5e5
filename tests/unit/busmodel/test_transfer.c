#include "busmodel/paging/budget.h"
#include "busmodel/queue/transfer.h"
#include "delivery_fixture.h"

TestSuite(transfer, .fini = stop_bus);

enum { REFUSED = 13 };

static bool move_to_q(void *durable, Message *copy, GError **error)
{
    if (message_lookup(copy, SECTION_APPLICATION, "number").integer == REFUSED)
        return bus_fail(error, BUS_ERROR_NOT_ALLOWED, "unlucky");
    g_autoptr(Route) route =
        route_resolve(test_bus, NULL, &(RouteRequest){.role = ROLE_SEND, .address = "Q"}, NULL);
    copy->durable = durable != NULL;
    return publish(route, copy, &(Publication){.together = true}, error);
}

Test(transfer, waits_for_a_full_target_and_dead_letters_what_is_refused)
{
    TestClient client;
    Transfer transfer = {.step = move_to_q};
    start_bus("max_depth", "2", NULL);
    put_numbers("Other", 11, 5);
    cr_assert(transfer_start(&transfer, queue_named("Other"), NULL));
    run();
    cr_expect_str_eq(numbers_on("Q"), "11 12");
    cr_expect(strstr(transfer.blocked, "max_depth"));

    client_open(&client, "Q", 2);
    client_close(&client, OUTCOME_ACCEPTED);
    pass_time(1000);
    cr_expect_str_eq(numbers_on("Q"), "14 15");
    cr_expect_str_eq(numbers_on(DEAD), "13");
    cr_expect_null(transfer.blocked);
    transfer_stop(&transfer);
}

Test(transfer, keeps_each_batch_within_the_budget)
{
    enum { COUNT = 100, SIZE = 10000, BUFFER = 200000 };
    Transfer transfer = {.step = move_to_q, .context = &transfer};
    start_bus(NULL);
    Broker *broker = test_bus->broker;
    Queue *source = queue_named("Other");
    broker->limits.buffer_memory = BUFFER;
    for (int i = 0; i < COUNT; i++) {
        g_autoptr(Message) message = numbered(0, SIZE, NULL);
        queue_add(&source, 1, message, false);
    }
    cr_assert(transfer_start(&transfer, source, NULL));
    for (int batches = 0; queue_depth(source) > 0; batches++) {
        work_until_idle(broker);
        cr_assert(batches < COUNT && broker_batch(broker)->bytes < BUFFER / 4 + 2 * SIZE);
        commit_complete(broker->commits, commit_seal(broker->commits));
    }
    cr_expect_eq(queue_depth(queue_named("Q")), COUNT);
    transfer_stop(&transfer);
}
