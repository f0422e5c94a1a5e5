#include "busmodel/routing/destination.h"
#include "busmodel/routing/route.h"
#include "model_fixture.h"

static Broker *broker;
static Bus *bus;

static void set_up(void)
{
    Topology *topology = topology_new();
    define(topology, DEFINITION_BUS, "A", NULL, "A", NULL);
    define(topology, DEFINITION_QUEUE, "A", NULL, "N", NULL);
    define(topology, DEFINITION_QUEUE, "A", NULL, "Shut", "send_allowed", "false",
           "default_priority", "2", "max_depth", "9", NULL);
    define(topology, DEFINITION_QUEUE, "A", NULL, "Onward", "forward_routing_path", "N", NULL);
    define(topology, DEFINITION_TOPIC_SPACE, "A", NULL, "S", NULL);
    define(topology, DEFINITION_ALIAS, "A", NULL, "Open", "target", "Shut", "send_allowed", "true",
           "default_priority", "8", NULL);
    define(topology, DEFINITION_ALIAS, "A", NULL, "Chain", "target", "Open", NULL);
    define(topology, DEFINITION_ALIAS, "A", NULL, "Space", "target", "S", NULL);
    define(topology, DEFINITION_ALIAS, "A", NULL, "Away", "target", "Picks", "target_bus", "B",
           NULL);
    define(topology, DEFINITION_ALIAS, "A", NULL, "Loop", "target", "Loop", NULL);
    define(topology, DEFINITION_FOREIGN_BUS, "A", NULL, "B", "url", "amqp://127.0.0.1:1", NULL);
    define(topology, DEFINITION_FOREIGN_BUS, "A", NULL, "C", "next_hop", "B", NULL);
    define(topology, DEFINITION_FOREIGN_BUS, "A", NULL, "Closed", "next_hop", "B", "send_allowed",
           "false", NULL);
    define(topology, DEFINITION_FOREIGN_DESTINATION, "A", "B", "Picks", "default_priority", "7",
           NULL);
    broker = broker_with(topology);
    bus = broker_bus(broker, "A");
}

static void tear_down(void)
{
    broker_free(broker);
}

TestSuite(route, .init = set_up, .fini = tear_down);

/* "BUS:NAME", then "/TOPIC", " via HOP" and " !" for a warning where they apply; or the error. */
static char *outcome(const RouteRequest *route_request)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Route) route = route_resolve(bus, NULL, route_request, &error);
    if (route == NULL)
        return g_strdup(error->message);
    return g_strconcat(
        route->destination ? route->destination->bus->name : route->target_bus, ":",
        route->destination ? route->destination->name : route->target_name, route->topic ? "/" : "",
        route->topic ? route->topic : "", route->first_hop ? " via " : "",
        route->first_hop ? route->first_hop->name : "", route->warning ? " !" : "", NULL);
}

static void expect(RouteRequest route_request, const char *want)
{
    g_autofree char *got = outcome(&route_request);
    cr_expect_str_eq(
        got, want,
        "role %d, capability %d, address %s, annotation %d, to %s: got '%s', wanted '%s'",
        route_request.role, route_request.capability,
        route_request.address ? route_request.address : "none", route_request.annotation,
        route_request.to ? route_request.to : "none", got, want);
}

#define QUEUE "A:N"
#define TOPIC "A:" DEFAULT_TOPIC_SPACE "/N"

Test(route, every_combination_in_a_senders_request)
{
    static const char *const PREFIXED[] = {"N", "queue://N", "topic://N"};
    for (int capability = TYPE_OPEN; capability <= TYPE_TOPIC; capability++)
        for (int target = -1; target <= TYPE_TOPIC; target++)
            for (int annotation = TYPE_OPEN; annotation <= TYPE_TOPIC; annotation++)
                for (int to = TYPE_OPEN; to <= TYPE_TOPIC; to++)
                    for (int mqlight = 0; mqlight <= 1; mqlight++) {
                        int type = capability   ? capability
                                   : target > 0 ? target
                                   : annotation ? annotation
                                   : to         ? to
                                   : mqlight    ? TYPE_TOPIC
                                                : TYPE_QUEUE;
                        int written = target < 0 ? to : target;
                        bool warns = capability && written && written != capability;
                        expect((RouteRequest){.role = ROLE_SEND,
                                              .capability = capability,
                                              .address = target < 0 ? NULL : PREFIXED[target],
                                              .annotation = annotation,
                                              .to = PREFIXED[to],
                                              .dialect = mqlight ? dialect_named("mqlight") : NULL},
                               type == TYPE_QUEUE ? (warns ? QUEUE " !" : QUEUE)
                                                  : (warns ? TOPIC " !" : TOPIC));
                    }
}

Test(route, addresses_that_a_sender_writes)
{
    static const char *const ROWS[][2] = {
        {"N?busName=A", QUEUE},
        {"topic://a/b?topicSpace=S", "A:S/a/b"},
        {"topic://a?topicSpace=Space", "A:S/a"},
        {"Chain", "A:Shut"},
        {"Away", "B:Picks via B"},
        {"Anything?busName=B", "B:Anything via B"},
        {"Q?busName=C", "C:Q via B"},
        {"topic://t?busName=B", "B:" DEFAULT_TOPIC_SPACE "/t via B"},
        {"#P2P/QTMP/x?busName=B", "B:#P2P/QTMP/x via B"},
        {"Onward", QUEUE},
        {"Onward?forwardRP=N<#>Picks:B", "B:Picks via B"},
        {"N?forwardRP=Gone<#>N", "forward routing path: bus 'A' has no queue 'Gone'"},
        {"Gone", "bus 'A' has no queue 'Gone'"},
        {"topic://t?topicSpace=Gone", "bus 'A' has no topic space 'Gone'"},
        {"topic://t?topicSpace=N", "bus 'A' has no topic space 'N'; that is a queue"},
        {"N?busName=Z", "bus 'A' has no foreign bus 'Z'"},
        {"Shut", "'Shut' has send_allowed: false"},
        {"Q?busName=Closed", "foreign bus 'Closed' has send_allowed: false"},
        {"Loop", "alias 'Loop': aliases loop, or chain more than 64 deep"},
        {NULL, "no destination: the link has no target address and the message has no 'to'"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(ROWS); i++)
        expect((RouteRequest){.role = ROLE_SEND, .address = ROWS[i][0]}, ROWS[i][1]);
}

Test(route, a_receivers_source)
{
    static const struct {
        DestinationType capability;
        const char *address, *want;
    } ROWS[] = {
        {TYPE_OPEN, "N", QUEUE},
        {TYPE_OPEN, "queue://N", QUEUE},
        {TYPE_OPEN, "topic://N", TOPIC},
        {TYPE_OPEN, "dsub://N", TOPIC},
        {TYPE_OPEN, "private:N", TOPIC},
        {TYPE_OPEN, "share:s:N", TOPIC},
        {TYPE_OPEN, "topic://a/*", "A:" DEFAULT_TOPIC_SPACE "/a/*"},
        {TYPE_OPEN, "Shut", "A:Shut"},
        {TYPE_OPEN, "Onward", "A:Onward"},
        {TYPE_TOPIC, "N", TOPIC},
        {TYPE_TOPIC, "dsub://N", TOPIC " !"},
        {TYPE_TOPIC, "queue://N", TOPIC " !"},
        {TYPE_QUEUE, "topic://N", QUEUE " !"},
        {TYPE_QUEUE, "dsub://N", QUEUE " !"},
        {TYPE_OPEN, "N?busName=B",
         "cannot consume from 'N' on foreign bus 'B'; connect to that bus instead"},
        {TYPE_OPEN, NULL, "the link has no source address"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(ROWS); i++)
        expect((RouteRequest){.role = ROLE_RECEIVE,
                              .capability = ROWS[i].capability,
                              .address = ROWS[i].address},
               ROWS[i].want);
}

Test(route, a_temporary_name_always_reaches_its_destination)
{
    for (DefinitionKind kind = DEFINITION_QUEUE; kind <= DEFINITION_TOPIC_SPACE; kind++) {
        Destination *temporary = temporary_create(bus, kind, bus, NULL);
        g_autofree char *name = g_strdup(temporary->name);
        for (int stated_type = TYPE_OPEN; stated_type <= TYPE_TEMPORARY_TOPIC; stated_type++) {
            const RouteRequest ways[] = {
                {.role = ROLE_SEND, .capability = stated_type, .address = name},
                {.role = ROLE_SEND, .annotation = stated_type, .to = name},
                {.role = ROLE_RECEIVE, .capability = stated_type, .address = name}};
            for (size_t i = 0; i < G_N_ELEMENTS(ways); i++) {
                g_autoptr(Route) route = route_resolve(bus, NULL, &ways[i], NULL);
                cr_assert(route != NULL && route->destination == temporary, "type %d, way %zu",
                          stated_type, i);
            }
        }
        temporary_delete(temporary);
        cr_expect_null(
            route_resolve(bus, NULL, &(RouteRequest){.role = ROLE_SEND, .address = name}, NULL));
    }
    expect((RouteRequest){.role = ROLE_SEND, .annotation = TYPE_TEMPORARY_QUEUE, .to = "N"},
           "no temporary destination 'N'; one ends with the link that made it");
}

Test(route, aliases_and_foreign_destinations_override_what_they_set)
{
    g_autoptr(Route) alias =
        route_resolve(bus, NULL, &(RouteRequest){.role = ROLE_SEND, .address = "Chain"}, NULL);
    cr_expect(alias->policy.default_priority == 8 && alias->policy.max_depth == 9 &&
              alias->policy.max_failed_deliveries == 5);
    g_autoptr(Route) described =
        route_resolve(bus, NULL, &(RouteRequest){.role = ROLE_SEND, .address = "Away"}, NULL);
    cr_expect_eq(described->policy.default_priority, 7);
    g_autoptr(Route) unknown = route_resolve(
        bus, NULL, &(RouteRequest){.role = ROLE_SEND, .address = "X?busName=B"}, NULL);
    cr_expect_lt(unknown->policy.default_priority, 0, "the far bus decides");
}

Test(route, deleting_a_temporary_destination_renews_only_the_routes_to_such)
{
    Destination *temporary = temporary_create(bus, DEFINITION_QUEUE, bus, NULL);
    g_autofree char *name = g_strdup(temporary->name);
    RouteRequest to_queue = {.role = ROLE_SEND, .address = "queue://N"};
    RouteRequest to_temporary = {.role = ROLE_SEND, .address = name};
    RouteCache kept = {0}, dropped = {0};
    route_cached(&kept, bus, NULL, &to_queue, NULL, NULL)->rule = "first";
    cr_assert_not_null(route_cached(&dropped, bus, NULL, &to_temporary, NULL, NULL));

    temporary_delete(temporary);
    cr_expect_str_eq(route_cached(&kept, bus, NULL, &to_queue, NULL, NULL)->rule, "first");
    cr_expect_null(route_cached(&dropped, bus, NULL, &to_temporary, NULL, NULL));
    route_cache_clear(&kept);
    route_cache_clear(&dropped);
}
