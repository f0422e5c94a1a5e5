#include "busmodel/foreign/forward.h"
#include "busmodel/routing/overflow.h"
#include "delivery_fixture.h"

TestSuite(overflow, .fini = stop_bus);

static int wakes;

static void count_wake(Waiter *waiter)
{
    wakes++;
}

static void arrive(InboundRoute *route, int number)
{
    g_autoptr(Message) message = numbered(number, 0, NULL);
    cr_assert(forward_arrive(route, message, NULL));
}

Test(overflow, what_does_not_fit_waits_in_order_and_nothing_polls_for_room)
{
    Waiter waiter = {.wake = count_wake};
    InboundRoute route;
    TestClient client;

    start_bus("max_depth", "2", NULL);
    inbound_route_init(&route, test_bus, NULL, "B", "Q");
    route.overflows = true;
    for (int number = 0; number < 5; number++)
        arrive(&route, number);
    cr_expect_eq(forward_room(&route, &waiter), 0);
    pass_time(3000);
    cr_expect_str_eq(numbers_on("Q"), "0 1");
    cr_expect_eq(wakes + test_bus->broker->waiting_transfers.length, 0);

    client_open(&client, "Q", 2);
    client_settle(&client, OUTCOME_ACCEPTED);
    client_settle(&client, OUTCOME_ACCEPTED);
    arrive(&route, 5);
    run();
    cr_expect_str_eq(numbers_on("Q"), "2 3");
    cr_expect_eq(overflow_depth(queue_named("Q")), 2);
    cr_expect_eq(wakes, 1);
    client_close(&client, OUTCOME_RELEASED);
    inbound_route_clear(&route);
}
