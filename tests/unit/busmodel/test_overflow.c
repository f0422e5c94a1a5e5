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

Test(overflow, a_pull_is_never_refused_but_gets_no_credit_once_it_is_full)
{
    start_bus("max_depth", "1", NULL);
    test_bus->broker->limits.total_memory = 1 << 20;
    InboundRoute route;
    Waiter waiter = {.wake = waiter_cancel};
    inbound_route_init(&route, test_bus, NULL, "Far", "Q");
    route.overflows = true;

    int taken = 0;
    for (; taken < 20000 && forward_overflow_room(&route, &waiter) > 0; taken++) {
        g_autoptr(Message) message = numbered(taken, 0, NULL);
        cr_assert(forward_arrive(&route, message, NULL));
    }
    cr_expect(taken > 1000 && taken < 20000, "it took %d", taken);
    g_autoptr(Message) on_its_way = numbered(taken, 0, NULL);
    cr_expect(forward_arrive(&route, on_its_way, NULL));
    waiter_cancel(&waiter);
    inbound_route_clear(&route);
}
