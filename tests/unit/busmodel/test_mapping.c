#include "busmodel/foreign/publication_filter.h"
#include "busmodel/mapping/mapping.h"
#include "busmodel/mapping/proxy.h"
#include "delivery_fixture.h"

static Broker *broker;

/* Each pair of letters in `mappings` is a bus, and one whose default topic space it maps. */
static void start(const char *mappings)
{
    Topology *topology = topology_new();
    for (const char *const *name = (const char *[]){"A", "B", "C", "D", NULL}; *name; name++)
        define(topology, DEFINITION_BUS, *name, NULL, *name, NULL);
    for (; *mappings != '\0'; mappings += 2) {
        char bus[] = {mappings[0], 0}, foreign[] = {mappings[1], 0};
        define(topology, DEFINITION_FOREIGN_BUS, bus, NULL, foreign, NULL);
        define(topology, DEFINITION_MAPPING, bus, foreign, DEFAULT_TOPIC_SPACE, "local",
               DEFAULT_TOPIC_SPACE, NULL);
    }
    broker = broker_with(topology);
    test_bus = broker_bus(broker, "A");
}

static void tear_down(void)
{
    broker_free(broker);
}

TestSuite(mapping, .fini = tear_down);

static void settle(void)
{
    for (work_until_idle(broker); commit_is_needed(broker->commits); work_until_idle(broker))
        commit_complete(broker->commits, commit_seal(broker->commits));
}

static Route *route_to(const char *bus, Role role, const char *address)
{
    return route_resolve(broker_bus(broker, bus), NULL,
                         &(RouteRequest){.role = role, .address = address}, NULL);
}

static Subscription *subscribe(const char *bus, const char *name, const char *address)
{
    g_autoptr(Route) route = route_to(bus, ROLE_RECEIVE, address);
    return subscription_open(
        route, &(SubscriptionRequest){.kind = SUBSCRIPTION_DSUB, .name = name, .address = address},
        NULL);
}

static unsigned proxy_patterns(void)
{
    unsigned count = 0;
    settle();
    EACH_VALUE (Bus, bus, broker->buses)
        EACH_VALUE (Subscription, subscription, bus->subscriptions)
            count += subscription->patterns ? g_hash_table_size(subscription->patterns) : 0;
    return count;
}

Test(mapping, interest_cannot_keep_itself_alive_round_a_ring)
{
    start("ABBCCA");
    Subscription *one = subscribe("A", "one", "topic://t"),
                 *two = subscribe("A", "two", "topic://t");
    cr_expect_eq(proxy_patterns(), 2);
    subscription_delete(one, "test");
    cr_expect_eq(proxy_patterns(), 2);
    subscription_delete(two, "test");
    cr_expect_eq(proxy_patterns(), 0);
}

Test(mapping, a_diamond_delivers_once)
{
    start("DBDCBACA");
    Subscription *subscriber = subscribe("D", "one", "topic://t");
    cr_assert_eq(proxy_patterns(), 4);
    g_autoptr(Route) route = route_to("A", ROLE_SEND, "topic://t");
    for (int number = 0; number < 5000; number++) {
        g_autoptr(Message) message = numbered(number, 0, NULL);
        cr_assert(publish(route, message, &(Publication){0}, NULL));
    }
    settle();
    cr_expect_eq(queue_depth(subscriber->queue), 5000);
}

Test(mapping, a_restart_keeps_the_old_patterns_until_the_new_are_complete)
{
    static const char *const NOTICES[] = {
        "{'add': [{'pattern': 'old'}, {'pattern': 'both'}]}",
        "{'restart': true, 'add': [{'pattern': 'both'}]}",
        "{'add': [{'pattern': 'new'}, 1, {'pattern': 2}]}", "{'complete': true}",
        "{'remove': [{'pattern': 'new'}, {'pattern': 'both', 'mqlight': true}]}"};
    static const unsigned PATTERNS[] = {2, 2, 3, 2, 1};

    start("");
    for (size_t i = 0; i < G_N_ELEMENTS(NOTICES); i++) {
        g_autofree char *text = g_strdelimit(g_strdup(NOTICES[i]), "'", '"');
        json_auto_t *notice = json_loads(text, 0, NULL);
        json_object_update_new(notice, json_pack("{ssssss}", "type", "changes", "remote",
                                                 DEFAULT_TOPIC_SPACE, "local", "S"));
        proxies_apply(broker_bus(broker, "A"), NULL, "X", notice);
        cr_expect_eq(proxy_patterns(), PATTERNS[i], "after %s", NOTICES[i]);
    }
}

Test(mapping, odd_mappings_are_left_out_and_other_peers_alone)
{
    json_auto_t *good =
        json_pack("{ss s[{sssss[{ss}i{si}]}]}", "type", "interest", "mappings", "remote",
                  DEFAULT_TOPIC_SPACE, "local", "S", "patterns", "pattern", "t", 1, "pattern", 2);
    json_auto_t *odd = json_pack("{ss s[i{ss}{sssss[]}]}", "type", "interest", "mappings", 1,
                                 "remote", "S", "remote", "Missing", "local", "S", "patterns");

    start("");
    Bus *bus = broker_bus(broker, "A");
    proxies_apply(bus, NULL, "X", good);
    proxies_apply(bus, NULL, "XY", good);
    proxies_apply(bus, NULL, "X", odd);
    cr_expect_eq(broker->subscription_count, 1);
    cr_expect_not_null(subscription_find(bus, SUBSCRIPTION_PROXY, "XY/S", DEFAULT_TOPIC_SPACE));
}

Test(mapping, what_is_remembered_of_publications_is_bounded)
{
    start("");
    const Destination *space = bus_destination(broker_bus(broker, "A"), DEFAULT_TOPIC_SPACE);
    g_autoptr(Message) message = numbered(0, 0, NULL);
    for (int block = 0; block < 6000; block++) {
        g_autofree char *id = g_strdup_printf("source %d\n", block * 4096);
        message_envelope_set(message, ENVELOPE_SEEN, id);
        cr_assert_not(publication_filter_has(broker->publication_filter, space, message));
        publication_filter_add(broker->publication_filter, space, message);
        broker->now++;
        settle();
    }
    cr_expect(publication_filter_has(broker->publication_filter, space, message));
    cr_expect_lt(g_hash_table_size(broker_records(broker, RECORD_PUBLICATIONS)), 5000);
}
