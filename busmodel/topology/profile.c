#include "busmodel/topology/profile.h"

/* Several sessions, because some brokers answer a bad attach by ending its session. */
#define THIRD_PARTY .sessions = 32, .max_window = 4096, .pull_window = 2048

/* The first is the default. */
static const BrokerProfile PROFILES[] = {
    {.name = "busbridge",
     .link_protocol = true,
     .honours_delay = true,
     .keeps_annotations = true,
     .sessions = 1,
     .max_window = 16384},
    /* A pull has credit for two of the connector's transactions. */
    {.name = "jms",
     .link_protocol = true,
     .connector = true,
     .sessions = 1,
     .max_window = 16384,
     .pull_window = 8192},
    /* Artemis remembers 20,000 ids, which must cover all that can be sent again. */
    {.name = "artemis",
     THIRD_PARTY,
     .capabilities = true,
     .temporary_queues = true,
     .duplicate_property = "_AMQ_DUPL_ID",
     .honours_delay = true,
     .keeps_annotations = true},
    /* It honours a delay only with schedulerSupport, which is off by default. */
    {.name = "activemq",
     THIRD_PARTY,
     .queue_prefix = "queue://",
     .topic_prefix = "topic://",
     .whole_address_prefix = "temp-",
     .temporary_queues = true,
     .keeps_annotations = true},
    {.name = "rabbitmq",
     THIRD_PARTY,
     .queue_prefix = "/queues/",
     .topic_prefix = "/exchanges/amq.topic/",
     .whole_address_prefix = "/",
     .host_prefix = "vhost:",
     .escapes_names = true,
     .temporary_queues = true,
     .subscribe = SUBSCRIBE_NEVER,
     .keeps_annotations = true,
     .refuses_foreign_user = true,
     .needs_body = true,
     .bare_rejection_is_full = true,
     .releases_unroutable = true},
    {.name = "ibm-mq",
     .queue_managers = true,
     .capabilities = true,
     .topic_names_link = true,
     .subscribe = SUBSCRIBE_MQLIGHT,
     .refuses_annotations = true,
     .refuses_numeric_ids = true,
     .sessions = 1,
     .begins_once = true,
     .max_window = 4096,
     .pull_window = 2048},
    {.name = "solace",
     THIRD_PARTY,
     .queue_prefix = "queue://",
     .topic_prefix = "topic://",
     .temporary_queues = true,
     .address_refusal = "amqp:not-allowed"},
    /* Each pulled message has a lock that runs out, so few are on their way at once. */
    {.name = "service-bus",
     .subscribe = SUBSCRIBE_ENTITY,
     .sessions = 32,
     .max_window = 4096,
     .pull_window = 256},
    {.name = "generic", THIRD_PARTY, .capabilities = true, .temporary_queues = true},
};

const char *PROFILE_NAMES[G_N_ELEMENTS(PROFILES) + 1];

__attribute__((constructor)) static void list_names(void)
{
    for (size_t i = 0; i < G_N_ELEMENTS(PROFILES); i++)
        PROFILE_NAMES[i] = PROFILES[i].name;
}

const BrokerProfile *profile_of(const Definition *foreign_bus)
{
    const char *name = definition_text(foreign_bus, "kind");
    for (size_t i = 0; i < G_N_ELEMENTS(PROFILES); i++)
        if (g_strcmp0(PROFILES[i].name, name) == 0)
            return &PROFILES[i];
    return &PROFILES[0];
}

ForeignMode foreign_mode_of(const Topology *topology, const Definition *foreign_bus)
{
    if (definition_text(foreign_bus, "next_hop") != NULL)
        return FOREIGN_INDIRECT;
    if (json_array_size(json_object_get(foreign_bus->attributes, "url")) > 0)
        return FOREIGN_OUTBOUND;
    bool local =
        profile_is_busbridge(profile_of(foreign_bus)) && !definition_flag(foreign_bus, "inbound") &&
        topology_find(topology, DEFINITION_BUS, foreign_bus->name, NULL, foreign_bus->name);
    return local ? FOREIGN_IN_PROCESS : FOREIGN_INBOUND;
}

Definition *topology_linked_bus(const Topology *topology, const Definition *foreign_bus)
{
    if (foreign_mode_of(topology, foreign_bus) != FOREIGN_IN_PROCESS)
        return NULL;
    return topology_find(topology, DEFINITION_BUS, foreign_bus->name, NULL, foreign_bus->name);
}
