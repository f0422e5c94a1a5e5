/* bridge/operations/buses.c: shows buses and their links to foreign buses; stops and starts links.
 */
#include "bridge/admin/lookup.h"
#include "bridge/admin/stats.h"
#include "bridge/foreign/describe.h"
#include "bridge/foreign/foreign_links.h"
#include "bridge/operations/operations.h"
#include "busmodel/foreign/engines.h"
#include "busmodel/foreign/forward.h"
#include "busmodel/foreign/reroute.h"
#include "busmodel/routing/route.h"

/* The queues of `bus` that it names as an exception destination anywhere, by name. */
static GHashTable *exception_queues(const Bus *bus)
{
    g_autoptr(GHashTable) addresses = name_table_new(NULL, NULL);
    GHashTable *queues = name_table_new(NULL, NULL);
    const Destination *system = bus_destination(bus, SYSTEM_EXCEPTION_DESTINATION);
    g_hash_table_insert(queues, system->name, system->queue);

    EACH_VALUE (Definition, definition, broker_topology(bus->broker)->definitions) {
        const char *address = definition_text(definition, "exception_destination");
        if (address && g_str_equal(definition->bus, bus->name))
            g_hash_table_add(addresses, (char *)address);
    }
    EACH_VALUE (char, address, addresses) {
        RouteRequest request = {.role = ROLE_SEND, .address = address};
        g_autoptr(Route) route = route_resolve(system->bus, NULL, &request, NULL);
        const Destination *found = route ? route->destination : NULL;
        if (found && found->bus == bus && found->queue)
            g_hash_table_insert(queues, found->name, found->queue);
    }
    return queues;
}

static void put_dead_letters(const Bus *bus, json_t *row)
{
    g_autoptr(GHashTable) by_name = exception_queues(bus);
    g_autoptr(GPtrArray) queues = values_by_name(by_name);
    json_t *depths = json_object();
    uint64_t total = 0;
    for (guint i = 0; i < queues->len; i++) {
        const Queue *queue = queues->pdata[i];
        total += queue_depth(queue);
        if (queue_depth(queue))
            row_put_number(depths, queue->destination->name, queue_depth(queue));
    }
    row_put_number(row, "dead_letters", total);
    json_object_set_new(row, "dead_letters_by_queue", depths);
}

json_t *bus_row(const AdminCall *call, const Bus *bus)
{
    uint64_t connections = 0, depth = 0;
    for (GList *node = call->runtime->network.connections.head; node; node = node->next)
        connections += OWNER_OF(node, Connection, network_node)->bus == bus;
    EACH_VALUE (Queue, queue, broker_queues(call->broker))
        depth += queue->bus == bus ? queue_depth(queue) - queue_hidden_count(queue) : 0;

    json_t *row = json_pack("{ss}", "name", bus->name);
    row_put_origin(row, bus->definition);
    row_put_number(row, "destinations", g_hash_table_size(bus->destinations));
    row_put_number(row, "subscriptions", g_hash_table_size(bus->subscriptions));
    row_put_number(row, "foreign_buses", g_hash_table_size(bus->foreign_buses));
    row_put_number(row, "connections", connections);
    row_put_number(row, "depth", depth);
    put_dead_letters(bus, row);
    return row;
}

static bool list_buses(AdminCall *call, GError **error)
{
    g_autoptr(GPtrArray) buses = call_buses(call, ROLE_CONNECT, NULL);
    json_t *rows = json_array();
    for (guint i = 0; i < buses->len; i++)
        json_array_append_new(rows, bus_row(call, buses->pdata[i]));
    return call_answer(call, rows);
}

const Operation bus_list_operation = {
    .name = "bus list",
    .summary = "List the buses of this process",
    .columns = (const Column[]){{"name", "NAME"},
                                {"destinations", "DESTINATIONS"},
                                {"subscriptions", "SUBSCRIPTIONS"},
                                {"connections", "CONNECTIONS"},
                                {"depth", "DEPTH"},
                                {"dead_letters", "DEAD-LETTERS"},
                                {0}},
    .run = list_buses,
};

static bool show_bus(AdminCall *call, GError **error)
{
    const Bus *bus = lookup_bus(call, "name", error);
    if (!bus || !call_may(call, bus, ROLE_CONNECT, NULL, error))
        return false;
    json_t *row = bus_row(call, bus);
    json_object_set_new(row, "attributes", attributes_shown(call, bus->definition));
    return call_answer(call, row);
}

const Operation bus_show_operation = {
    .name = "bus show",
    .summary = "Show a bus's statistics and roles",
    .parameters = (const Parameter[]){{.name = "name",
                                       .placeholder = "NAME",
                                       .positional = true,
                                       .help = "The bus; optional when there is one"},
                                      {0}},
    .run = show_bus,
};

void link_rows_append(const AdminCall *call, const Bus *bus, json_t *rows)
{
    g_autoptr(GPtrArray) foreign_buses = values_by_name(bus->foreign_buses);
    for (guint i = 0; i < foreign_buses->len; i++)
        json_array_append_new(
            rows, link_describe(foreign_buses->pdata[i], call->runtime->foreign_links != NULL));
}

static bool list_links(AdminCall *call, GError **error)
{
    g_autoptr(GPtrArray) buses = call_buses(call, ROLE_CONNECT, error);
    if (!buses)
        return false;
    json_t *rows = json_array();
    for (guint i = 0; i < buses->len; i++)
        link_rows_append(call, buses->pdata[i], rows);
    return call_answer(call, rows);
}

const Operation link_list_operation = {
    .name = "link list",
    .summary = "List the links to foreign buses",
    .parameters = (const Parameter[]){PARAMETER_BUS_FILTER, {0}},
    .columns = (const Column[]){{"bus", "BUS"},
                                {"name", "NAME"},
                                {"kind", "KIND"},
                                {"state", "STATE"},
                                {"depth", "DEPTH"},
                                {"blocked", "BLOCKED"},
                                {"oldest_seconds", "OLDEST"},
                                {"retry_in_seconds", "RETRY-IN"},
                                {"last_error", "LAST-ERROR"},
                                {0}},
    .run = list_links,
};

static const Parameter LINK_PARAMETERS[] = {
    PARAMETER_WORD("name", "NAME", "The foreign bus"), PARAMETER_BUS, {0}};

static ForeignBus *named_link(const AdminCall *call, Role role, GError **error)
{
    const Bus *bus = call_bus(call, role, error);
    return bus ? lookup_foreign_bus(bus, call_text(call, "name"), error) : NULL;
}

static bool show_link(AdminCall *call, GError **error)
{
    const ForeignBus *foreign = named_link(call, ROLE_CONNECT, error);
    return foreign &&
           call_answer(call, link_describe(foreign, call->runtime->foreign_links != NULL));
}

const Operation link_show_operation = {
    .name = "link show",
    .summary = "Show a link's state and its transmission queues",
    .parameters = LINK_PARAMETERS,
    .run = show_link,
};

static bool set_stopped(AdminCall *call, bool stopped, GError **error)
{
    ForeignBus *foreign = named_link(call, ROLE_ADMINISTER, error);
    if (!foreign)
        return false;
    if (foreign->mode == FOREIGN_INDIRECT)
        return bus_fail(error, BUS_ERROR_INVALID,
                        "'%s' has no link of its own: it is reached through '%s'", foreign->name,
                        foreign->next_hop->name);
    forward_set_stopped(foreign, stopped);
    return call_answer_summary(call, "%s the link from '%s' to '%s'",
                               stopped ? "Stopped" : "Started", foreign->bus->name, foreign->name);
}

static bool stop_link(AdminCall *call, GError **error)
{
    return set_stopped(call, true, error);
}

const Operation link_stop_operation = {
    .name = "link stop",
    .summary = "Stop a link; its messages wait",
    .details = "The link stays stopped across restarts, until 'link start'.",
    .traits = OPERATION_CHANGES,
    .parameters = LINK_PARAMETERS,
    .run = stop_link,
};

static bool start_link(AdminCall *call, GError **error)
{
    return set_stopped(call, false, error);
}

const Operation link_start_operation = {
    .name = "link start",
    .summary = "Resume a stopped link",
    .traits = OPERATION_CHANGES,
    .parameters = LINK_PARAMETERS,
    .run = start_link,
};

static bool resend(AdminCall *call, GError **error)
{
    ForeignBus *foreign = named_link(call, ROLE_ADMINISTER, error);
    if (foreign == NULL)
        return false;
    uint64_t count = reroute_count_waiting(foreign);
    if (count == 0)
        return bus_fail(error, BUS_ERROR_INVALID,
                        "no message waits for a former direct link to '%s'", foreign->name);
    if (!call_flag(call, "force"))
        return call_ask(call, 0,
                        "Send %" G_GUINT64_FORMAT " message%s by way of '%s', though '%s' may have "
                        "some of them already?",
                        count, plural(count), foreign->next_hop->name, foreign->name);
    reroute_give_up(foreign);
    return call_answer_summary(call, "Sending %" G_GUINT64_FORMAT " message%s by way of '%s'",
                               count, plural(count), foreign->next_hop->name);
}

const Operation link_resend_operation = {
    .name = "link resend",
    .summary = "Give up on a former direct link, and use the next hop",
    .details = "The foreign bus gets those messages twice that it had not confirmed yet.",
    .traits = OPERATION_CHANGES | OPERATION_CONFIRMS,
    .parameters =
        (const Parameter[]){
            PARAMETER_WORD("name", "NAME", "The foreign bus"), PARAMETER_BUS, PARAMETER_FORCE, {0}},
    .run = resend,
};

static bool forget_engine(AdminCall *call, GError **error)
{
    ForeignBus *foreign = named_link(call, ROLE_ADMINISTER, error);
    const char *id = call_text(call, "engine");
    if (foreign == NULL)
        return false;
    if (!call_flag(call, "force"))
        return call_ask(call, 0,
                        "Send the messages of engine %s to the others, though it may have some of "
                        "them already?",
                        id);
    return engines_forget(foreign, id, error) &&
           call_answer_summary(call, "Forgot engine %s of foreign bus '%s'", id, foreign->name);
}

const Operation link_forget_engine_operation = {
    .name = "link forget-engine",
    .summary = "Give up on a messaging engine that will not come back",
    .details = "What waited for it goes to the other engines of the foreign bus.",
    .traits = OPERATION_CHANGES | OPERATION_CONFIRMS,
    .parameters =
        (const Parameter[]){PARAMETER_WORD("name", "NAME", "The foreign bus"),
                            PARAMETER_WORD("engine", "ENGINE", "Its id, from 'link show'"),
                            PARAMETER_BUS,
                            PARAMETER_FORCE,
                            {0}},
    .run = forget_engine,
};
