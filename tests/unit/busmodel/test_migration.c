/* Moves and clusters, with the test in the place of the connector. */
#include "busmodel/foreign/engines.h"
#include "busmodel/foreign/reroute.h"
#include "busmodel/migration/move.h"
#include "busmodel/migration/readiness.h"
#include "busmodel/routing/publish.h"
#include "busmodel/routing/subscription.h"
#include "delivery_fixture.h"

TestSuite(migration, .fini = stop_bus);
TestSuite(engines, .fini = stop_bus);

/* `attribute` is hosted_on, moved_from or NULL. */
static void place_q(const char *attribute)
{
    Topology *topology = test_topology();
    define(topology, DEFINITION_FOREIGN_BUS, "A", NULL, "Old", "kind", "jms", NULL);
    define(topology, DEFINITION_TOPIC_SPACE, "A", NULL, "S", "shared_with", "Old", NULL);
    define(topology, DEFINITION_QUEUE, "A", NULL, "Q", "max_depth", "3", attribute, "Old", NULL);
    apply_topology(topology);
}

static ForeignBus *old_bus(void)
{
    return bus_foreign(test_bus, "Old");
}

static Move *move_of_q(void)
{
    return move_of(queue_named("Q"));
}

static void send_to(const char *address, int number, const char *group)
{
    g_autoptr(Message) message = numbered(number, 0, group);
    g_autoptr(Route) route =
        route_resolve(test_bus, NULL, &(RouteRequest){.role = ROLE_SEND, .address = address}, NULL);
    cr_assert(publish(route, message, &(Publication){0}, NULL));
    run();
}

static void pull(int number)
{
    g_autoptr(Message) message = numbered(number, 0, NULL);
    cr_assert(move_take(move_of_q(), message, NULL));
    run();
}

static void report_empty(const ForeignBus *engine)
{
    cr_assert(move_awaits_drain(move_of_q(), engine));
    move_drained(move_of_q(), engine);
    run();
}

/* Takes what waits for a link, and gives its numbers. */
static const char *cross(const ForeignBus *link)
{
    static char text[256];
    text[0] = '\0';
    EACH_VALUE (TransmissionQueue, xmitq, link->xmitqs) {
        for (Entry *entry; (entry = queue_next(xmitq->queue, &(QueueCursor){0})) != NULL;) {
            int number = (int)message_lookup(entry->message, SECTION_APPLICATION, "number").integer;
            g_snprintf(text + strlen(text), sizeof text - strlen(text), *text ? " %d" : "%d",
                       number);
            queue_remove(xmitq->queue, entry);
        }
    }
    run();
    return text;
}

Test(migration, new_messages_wait_until_the_backlog_has_crossed_and_come_back)
{
    place_q("hosted_on");
    send_to("Q", 1, NULL);
    place_q("moved_from");
    send_to("Q", 2, NULL);
    cr_expect_not(move_awaits_drain(move_of_q(), old_bus()));
    cr_expect_str_eq(cross(old_bus()), "1");
    pull(1);
    cr_expect_str_eq(numbers_on("Q"), "1");

    report_empty(old_bus());
    send_to("Q", 3, NULL);
    cr_expect_str_eq(numbers_on("Q"), "1 2 3");
    cr_expect_null(queue_named("Q")->move->held);
}

Test(migration, a_full_queue_goes_back_in_order_once_no_pulled_batch_is_in_doubt)
{
    TestClient client;
    place_q("moved_from");
    report_empty(old_bus());
    put_numbers("Q", 1, 3);
    client_open(&client, "Q", 2);

    place_q("hosted_on");
    cr_expect(strstr(client.eviction->message, "hosted on bus 'Old'"));
    client_close(&client, OUTCOME_RELEASED);
    send_to("Q", 5, NULL);
    cr_expect_eq(move_room(move_of_q(), &(Waiter){0}), UINT32_MAX);
    pull(4);
    cr_expect_str_eq(cross(old_bus()), "");

    report_empty(old_bus());
    cr_expect_not(move_pulls(move_of_q(), old_bus()));
    cr_expect_str_eq(cross(old_bus()), "1 2 3 4");
    cr_expect_eq(move_of_q()->phase, MOVE_REQUEUING);
    report_empty(old_bus());
    cr_expect_str_eq(cross(old_bus()), "5");
    cr_expect_eq(move_of_q()->phase, MOVE_AWAY);
}

Test(migration, with_no_backlog_nothing_is_requeued)
{
    place_q("moved_from");
    report_empty(old_bus());
    place_q("hosted_on");
    report_empty(old_bus());
    cr_expect_eq(move_of_q()->phase, MOVE_AWAY);
}

Test(migration, the_pull_stops_at_max_size)
{
    Topology *topology = test_topology();
    define(topology, DEFINITION_FOREIGN_BUS, "A", NULL, "Old", "kind", "jms", NULL);
    define(topology, DEFINITION_QUEUE, "A", NULL, "Q", "max_size", "1KiB", "moved_from", "Old",
           NULL);
    apply_topology(topology);
    Waiter waiter = {.wake = waiter_cancel};
    for (int number = 0; number < 1000 && move_room(move_of_q(), &waiter) > 0; number++)
        pull(number);
    waiter_cancel(&waiter);
    cr_expect_gt(queue_named("Q")->entries.bytes, 512);
    cr_expect_leq(queue_named("Q")->entries.bytes, 1024);
}

Test(migration, deleting_the_line_releases_what_is_held)
{
    place_q("moved_from");
    send_to("Q", 1, NULL);
    place_q(NULL);
    cr_expect_str_eq(numbers_on("Q"), "1");
    cr_expect_null(move_of_q());
}

Test(migration, every_engine_must_have_been_emptied)
{
    place_q("hosted_on");
    engines_admit(old_bus(), "one", NULL);
    const ForeignBus *second = engines_admit(old_bus(), "two", NULL);
    place_q("moved_from");
    report_empty(second);
    g_autofree char *wait = move_describe_wait(move_of_q());
    cr_expect_str_eq(wait, "its backlog to be pulled from engine one");
    report_empty(engines_admit(old_bus(), "one", NULL));
    cr_expect_eq(move_of_q()->phase, MOVE_HERE);
}

Test(migration, a_shared_space_sends_on_only_what_did_not_come_from_the_old_bus)
{
    place_q(NULL);
    send_to("topic://a?topicSpace=S", 1, NULL);
    send_to("topic://b?topicSpace=S", 2, NULL);
    g_autoptr(Message) pulled = numbered(3, 0, NULL);
    g_autoptr(Route) route = route_resolve(
        test_bus, NULL, &(RouteRequest){.role = ROLE_SEND, .address = "topic://a?topicSpace=S"},
        NULL);
    message_envelope_add(pulled, ENVELOPE_VIA, "Old");
    cr_assert(publish(route, pulled, &(Publication){0}, NULL));
    cr_expect_eq(g_hash_table_size(old_bus()->xmitqs), 1);
    cr_expect_str_eq(cross(old_bus()), "1 2");
}

Test(migration, anything_left_or_unseen_is_not_safe)
{
    static const struct {
        const char *inventory, *finding;
    } rows[] = {
        {"{\"queues\": [{\"name\": \"Q\", \"depth\": 0, \"consumers\": 0}]}", NULL},
        {"{\"subscriptions\": [{\"name\": \"own\", \"topic_space\": \"S\", \"pulled\": true}]}",
         NULL},
        {"{\"queues\": [{\"name\": \"X\", \"depth\": 2, \"delayed\": 1}]}",
         "queue 'X' has 2 messages on 'Old', 1 of them delayed"},
        {"{\"queues\": [{\"name\": \"Q\", \"consumers\": 1}]}",
         "queue 'Q' has 1 consumer on 'Old'"},
        {"{\"subscriptions\": [{\"name\": \"a##b\"}]}", "subscription 'a##b' exists only on 'Old'"},
        {"{\"open_requests\": 1}", "'Old' has 1 open request"},
        {"{\"prepared_transactions\": 2}", "'Old' has 2 prepared transactions"},
        {"{\"unseen\": [\"queues\"]}", "on 'Old': queues"},
    };
    place_q("moved_from");
    report_empty(old_bus());

    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        json_auto_t *report = readiness_new();
        json_auto_t *inventories = json_pack("[o]", json_loads(rows[i].inventory, 0, NULL));
        readiness_add(report, old_bus(), inventories);
        json_t *findings = json_object_get(report, "reasons");
        json_array_extend(findings, json_object_get(report, "unseen"));
        const char *got = json_string_value(json_array_get(findings, 0));
        cr_expect(g_strcmp0(got, rows[i].finding) == 0, "%s: got %s", rows[i].inventory, got);
        cr_expect_eq(json_is_true(json_object_get(report, "safe")), got == NULL);
    }
}

static ForeignBus *connect_engine(const char *id)
{
    ForeignBus *engine = engines_admit(old_bus(), id, NULL);
    engine->connected = true;
    return engine;
}

Test(engines, what_may_have_reached_the_first_engine_stays_with_it)
{
    place_q("hosted_on");
    cr_expect_eq(engines_admit(old_bus(), NULL, NULL), old_bus());
    cr_expect_eq(engines_admit(old_bus(), "one", NULL), old_bus());
    send_to("Q", 1, NULL);
    const ForeignBus *second = connect_engine("two");
    send_to("Q", 2, NULL);
    cr_expect_str_eq(cross(second), "2");
    cr_expect_str_eq(engine_at(old_bus(), 0)->key, "Old");
    cr_expect_null(engines_admit(old_bus(), NULL, NULL));

    cr_expect_not(engines_forget(old_bus(), "two", NULL));
    cr_assert(engines_forget(old_bus(), "one", NULL));
    for (int second_passed = 0; second_passed < 3; second_passed++)
        pass_time(1000);
    cr_expect_str_eq(cross(second), "1");
    cr_expect_eq(engine_count(old_bus()), 1);
}

Test(engines, sends_alternate_but_a_group_or_a_reply_waits_for_its_engine)
{
    place_q("hosted_on");
    engines_admit(old_bus(), "one", NULL);
    ForeignBus *both[] = {connect_engine("two"), connect_engine("one")};
    for (int number = 1; number <= 4; number++)
        send_to("Q", number, NULL);
    cr_expect_str_eq(cross(both[1]), "1 3");
    cr_expect_str_eq(cross(both[0]), "2 4");

    send_to("Q", 5, "group");
    int home = *cross(both[1]) != '\0';
    cross(both[0]);
    both[home]->connected = false;
    send_to("Q", 6, "group");
    send_to("Q", 7, NULL);
    cr_expect_str_eq(cross(both[!home]), "7");
    cr_expect_str_eq(cross(both[home]), "6");

    g_autofree char *reply = g_strconcat("Back?busName=Old&engine=", both[home]->engine_id, NULL);
    send_to(reply, 8, NULL);
    cr_expect_str_eq(cross(both[home]), "8");
}

Test(engines, a_cluster_that_becomes_indirect_waits_for_each_engine_in_doubt)
{
    place_q("hosted_on");
    const ForeignBus *first = connect_engine("one");
    send_to("Far?busName=Old", 1, NULL);
    EACH_VALUE (TransmissionQueue, xmitq, first->xmitqs)
        xmitq_set_doubt(xmitq, DOUBT_LINK);
    engines_admit(old_bus(), "two", NULL);
    send_to("Far?busName=Old", 2, NULL);

    Topology *topology = test_topology();
    define(topology, DEFINITION_FOREIGN_BUS, "A", NULL, "Hub", "inbound", "true", NULL);
    define(topology, DEFINITION_FOREIGN_BUS, "A", NULL, "Old", "next_hop", "Hub", NULL);
    apply_topology(topology);
    send_to("Far?busName=Old", 3, NULL);
    pass_time(1000);
    cr_expect_eq(reroute_count_waiting(old_bus()), 1);
    cr_expect_str_eq(cross(bus_foreign(test_bus, "Hub")), "");

    reroute_give_up(old_bus());
    for (int second = 0; second < 4; second++)
        pass_time(1000);
    cr_expect_str_eq(cross(bus_foreign(test_bus, "Hub")), "1 2 3");
    cr_expect_eq(old_bus()->mode, FOREIGN_INDIRECT);
    cr_expect_eq(old_bus()->engines->len, 0);
}
