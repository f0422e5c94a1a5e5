#include "busmodel/routing/subscription_identity.h"
#include "model_fixture.h"

static Broker *broker;
static Bus *bus;

static void set_up(void)
{
    Topology *topology = topology_new();
    define(topology, DEFINITION_BUS, "A", NULL, "A", NULL);
    broker = broker_with(topology);
    bus = broker_bus(broker, "A");
}

static void tear_down(void)
{
    broker_free(broker);
}

TestSuite(subscription_identity, .init = set_up, .fini = tear_down);

static Subscription *subscribe(const char *address, SubscriberLink link)
{
    g_autoptr(Route) route = route_resolve(
        bus, NULL,
        &(RouteRequest){.role = ROLE_RECEIVE, .address = address, .capability = link.capability},
        NULL);
    cr_assert(route != NULL, "%s", address);
    link.client = "app";
    link.link_name = link.link_name ? link.link_name : "s|2";
    SubscriptionRequest request = {.address = address};
    G_GNUC_UNUSED g_autofree char *name = subscription_identify(&route->address, &link, &request);
    return subscription_open(route, &request, NULL);
}

Test(subscription_identity, follows_the_prefix_the_capabilities_and_the_terminus)
{
    static const struct {
        const char *address;
        SubscriberLink link;
        const char *want;
    } rows[] = {
        {"topic://t", {0}, "temporary app s|2"},
        {"topic://t", {.durable = true}, "durable app s|2"},
        {"topic://t", {.shared = true}, "shared-volatile app s"},
        {"topic://t", {.shared = true, .durable = true}, "shared-durable app s"},
        {"topic://t", {.shared = true, .durable = true, .global = true}, "shared-durable  s"},
        {"dsub://t", {0}, "dsub  s|2"},
        {"dsub://t", {.capability = TYPE_TOPIC}, "temporary app s|2"},
        {"dsub://t", {.capability = TYPE_TOPIC, .durable = true}, "durable app s|2"},
        {"t", {.capability = TYPE_TEMPORARY_TOPIC, .durable = true}, "temporary app s|2"},
        {"private:a/#", {.durable = true}, "mqlight-private app a/#"},
        {"share:team:a/#", {0}, "mqlight-shared  team:a/#"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        Subscription *made = subscribe(rows[i].address, rows[i].link);
        g_autofree char *got =
            g_strjoin(" ", subscription_kind_name(made->kind), made->client, made->name, NULL);
        cr_expect_str_eq(got, rows[i].want, "row %zu: got %s", i, got);
        subscription_delete(made, "");
    }
}

Test(subscription_identity, a_link_name_alone_finds_a_durable_one)
{
    Subscription *own = subscribe("topic://t", (SubscriberLink){.link_name = "s", .durable = true});
    Subscription *global = subscribe(
        "topic://t",
        (SubscriberLink){.link_name = "s|global", .durable = true, .shared = true, .global = true});
    Subscription *dsub = subscribe("dsub://t", (SubscriberLink){.link_name = "d"});
    subscribe("topic://t", (SubscriberLink){.link_name = "v", .shared = true});

    cr_expect_eq(subscription_of_link_name(bus, "app", "s"), own);
    cr_expect_eq(subscription_of_link_name(bus, "other", "s|global"), global);
    cr_expect_eq(subscription_of_link_name(bus, "other", "d"), dsub);
    cr_expect_null(subscription_of_link_name(bus, "other", "s"));
    cr_expect_null(subscription_of_link_name(bus, "app", "v"));
}
Test(subscription_identity, an_mqlight_ttl_runs_on_the_monotonic_clock)
{
    subscription_leave(subscribe("private:t", (SubscriberLink){.timeout = 60}), false);
    broker_set_time(broker, (Clock){.wall = START_TIME + 600000, .monotonic = 59000});
    work_until_idle(broker);
    cr_expect_not_null(subscription_find(bus, SUBSCRIPTION_MQLIGHT_PRIVATE, "app", "t"));
    broker_set_time(broker, (Clock){.wall = START_TIME - 600000, .monotonic = 61000});
    work_until_idle(broker);
    cr_expect_null(subscription_find(bus, SUBSCRIPTION_MQLIGHT_PRIVATE, "app", "t"));
}
