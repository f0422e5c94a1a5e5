#include "busmodel/foreign/high_water_marks.h"
#include "busmodel/transaction/branch.h"
#include "delivery_fixture.h"

TestSuite(branch, .fini = stop_bus);

#define XID "1:aa:"

static size_t client_bytes;

static Transaction *begin(void)
{
    return transaction_new(test_bus, NULL, "test", &client_bytes);
}

/* Takes `message`. */
static void prepare_send(const char *xid, const char *address, Message *message)
{
    Transaction *transaction = begin();
    RouteRequest request = {.role = ROLE_SEND, .address = address};
    cr_assert(transaction_send(transaction, &request, message, NULL));
    message_unref(message);
    cr_assert(branch_prepare(test_bus, NULL, "test", xid, transaction, NULL));
    run();
}

/* The XaError, or -1 for success. */
static int complete(const char *xid, bool commit)
{
    g_autoptr(GError) error = NULL;
    return branch_complete(test_bus, NULL, xid, commit, &error) ? -1 : error->code;
}

Test(branch, never_times_out_and_nothing_of_it_expires)
{
    TestClient client;
    start_bus(NULL);
    Queue *queue = queue_named("Q");
    g_autoptr(Message) taken = numbered(1, 0, NULL);
    taken->expires = START_TIME + 1000;
    queue_add(&queue, 1, taken, false);
    client_open(&client, "Q", 1);
    Transaction *transaction = begin();
    transaction_settle(transaction, &client.consumer, client_take(&client).entry, OUTCOME_ACCEPTED);
    cr_assert(branch_prepare(test_bus, NULL, "test", XID, transaction, NULL));
    client_close(&client, OUTCOME_LOST);

    client_open(&client, "Q", 1);
    pass_time(INT64_C(30) * 86400000);
    cr_expect_eq(client.held->len, 0);
    cr_expect_eq(branch_age(test_bus->broker, branch_find(test_bus, XID)), 30 * 86400);
    cr_expect_eq(complete(XID, true), -1);
    cr_expect(queue->dequeued == 1 && queue->expired == 0 && queue_depth(queue) == 0);
    client_close(&client, OUTCOME_RELEASED);
}

Test(branch, shows_its_sends_only_once_the_decision_is_synced)
{
    TestClient client;
    start_bus(NULL);
    client_open(&client, "Q", 10);
    prepare_send(XID, "Q", numbered(1, 0, NULL));
    cr_expect_eq(complete(XID, true), -1);
    work_until_idle(test_bus->broker);
    cr_expect(client.held->len == 0 && queue_named("Q")->enqueued == 0);
    run();
    cr_expect(client.held->len == 1 && queue_named("Q")->enqueued == 1);
    client_close(&client, OUTCOME_ACCEPTED);
}

Test(branch, a_delayed_send_waits_for_both_its_time_and_the_commit)
{
    TestClient client;
    start_bus(NULL);
    client_open(&client, "Q", 10);
    const char *xids[] = {"1:00:", "1:01:"};
    for (int i = 0; i < 2; i++) {
        Message *message = numbered(i, 0, NULL);
        message->deliver_at = START_TIME + 5000;
        prepare_send(xids[i], "Q", message);
    }
    complete(xids[0], true);
    pass_time(4999);
    cr_expect_eq(client.held->len, 0);
    pass_time(1);
    cr_expect_eq(client.held->len, 1);
    complete(xids[1], true);
    run();
    cr_expect_eq(client_held(&client, 1)->number, 1);
    cr_expect_eq(queue_named("Q")->taken, 2);
    client_close(&client, OUTCOME_ACCEPTED);
}

Test(branch, a_links_position_cannot_pass_a_hidden_send)
{
    Topology *topology = test_topology();
    define(topology, DEFINITION_FOREIGN_BUS, "A", NULL, "B", "inbound", "true", NULL);
    apply_topology(topology);
    prepare_send(XID, "Q?busName=B", numbered(1, 0, NULL));
    Queue *queue =
        broker_queue(test_bus->broker,
                     g_array_index(branch_find(test_bus, XID)->sends, PreparedSend, 0).ref.queue);
    g_autoptr(Message) later = numbered(2, 0, NULL);
    queue_add(&queue, 1, later, false);
    HighWaterMark marks[PRIORITY_LEVELS] = {0};
    HighWaterMark *mark = &marks[PRIORITY_DEFAULT];
    g_strlcpy(mark->incarnation, broker_incarnation(test_bus->broker), sizeof mark->incarnation);
    mark->id = queue_next(queue, &(QueueCursor){0})->id;

    marks_drop_arrived(queue, marks);
    pass_time(10000);
    complete(XID, true);
    run();
    marks_drop_arrived(queue, marks);
    cr_expect_eq(queue_depth(queue), 1);
    cr_expect_gt(queue_next(queue, &(QueueCursor){0})->id, mark->id);
}

Test(branch, a_repeat_succeeds_and_the_opposite_does_not)
{
    start_bus(NULL);
    for (int commit = 0; commit < 2; commit++) {
        prepare_send(XID, "Q", numbered(commit, 0, NULL));
        cr_expect_eq(complete(XID, commit), -1);
        cr_expect_eq(complete(XID, commit), -1);
        cr_expect_eq(complete(XID, !commit), XAER_NOTA);
    }
    run();
    cr_expect_str_eq(numbers_on("Q"), "1");
    cr_expect_eq(queue_depth(queue_named("Q")), 1);
}

Test(branch, a_prepare_that_its_rollback_overtook_is_refused)
{
    start_bus(NULL);
    cr_expect_eq(complete(XID, false), XAER_NOTA);
    g_autoptr(GError) error = NULL;
    cr_expect(!branch_check_unused(test_bus, NULL, XID, &error) && error->code == XA_RBROLLBACK);
}

Test(branch, outlives_its_queue)
{
    start_bus(NULL);
    prepare_send(XID, "Q", numbered(1, 0, NULL));
    cr_expect_not(branches_check_untouched(queue_named("Q"), NULL));
    cr_expect(branches_check_untouched(queue_named("Other"), NULL));
    apply_topology(test_topology());
    start_bus(NULL);
    cr_expect_eq(complete(XID, true), -1);
    run();
    cr_expect_eq(queue_depth(queue_named("Q")), 0);
}
