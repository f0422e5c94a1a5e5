/* bridge/operations/explain.c: says where an address leads and why, and sends nothing. */
#include "bridge/admin/lookup.h"
#include "bridge/admin/stats.h"
#include "bridge/operations/operations.h"
#include "busmodel/security/users.h"

static bool read_type(const AdminCall *call, const char *key, DestinationType *type, GError **error)
{
    const char *name = call_text(call, key);
    if (!name)
        return true;
    for (*type = TYPE_QUEUE; *type <= TYPE_TEMPORARY_TOPIC; (*type)++)
        if (g_str_equal(name, destination_type_name(*type)))
            return true;
    return bus_fail(error, BUS_ERROR_INVALID,
                    "'%s' takes queue, topic, temporary-queue or temporary-topic", key);
}

static json_t *route_to_json(const Route *route)
{
    json_t *json = json_object(), *steps = json_array();
    row_put_text(json, "type", destination_type_name(route->type));
    row_put_text(json, "rule", route->rule);
    row_put_text(json, "warning", route->warning);
    for (guint i = 0; route->steps && i < route->steps->len; i++)
        json_array_append_new(steps, json_string(route->steps->pdata[i]));
    json_object_set_new(json, "steps", steps);
    row_put_text(json, "bus", route->destination ? route->bus->name : route->target_bus);
    row_put_text(json, "destination",
                 route->destination ? route->destination->name : route->target_name);
    row_put_text(json, "topic", route->topic);
    row_put_text(json, "first_hop", route->first_hop ? route->first_hop->name : NULL);
    json_object_set_new(json, "in_force", policy_to_json(&route->policy));
    return json;
}

static bool explain(AdminCall *call, GError **error)
{
    const char *address = call_text(call, "address"), *user = call_text(call, "user");
    RouteRequest route_request = {.role = call_flag(call, "receive") ? ROLE_RECEIVE : ROLE_SEND,
                                  .address = *address ? address : NULL,
                                  .to = call_text(call, "to"),
                                  .dialect =
                                      dialect_named(call_flag(call, "mqlight") ? "mqlight" : NULL),
                                  .explain = true};
    Bus *bus = call_bus(call, user ? ROLE_ADMINISTER : ROLE_CONNECT, error);
    if (!bus || !read_type(call, "capability", &route_request.capability, error) ||
        !read_type(call, "jms_dest", &route_request.annotation, error))
        return false;
    if (user && !user_exists(call->broker, user))
        return fail_unknown(error, "user", user, NULL, broker_records(call->broker, RECORD_USER));

    const Identity *who = user ? &(Identity){.user = (char *)user} : call->who;
    if (user && !access_check(bus, who, ROLE_CONNECT, NULL, 0, NULL, error))
        return false;
    g_autoptr(Route) route = route_resolve(bus, who, &route_request, error);
    return route && call_answer(call, route_to_json(route));
}

const Operation explain_operation = {
    .name = "explain",
    .summary = "Show where an address leads, by which rule, and the attributes in force",
    .details = "It sends nothing. An address that would be refused exits with 2 and the reason.",
    .traits = OPERATION_CONTENT,
    .parameters =
        (const Parameter[]){
            PARAMETER_WORD("address", "ADDRESS", "A link's address; '' for an anonymous sender"),
            PARAMETER_BUS,
            {.name = "receive", .type = PARAMETER_FLAG, .help = "As a receiver, not a sender"},
            {.name = "capability",
             .placeholder = "TYPE",
             .help = "The link's capability: queue, topic, temporary-queue or temporary-topic"},
            {.name = "jms_dest",
             .placeholder = "TYPE",
             .help = "The type that the message's x-opt-jms-dest gives"},
            {.name = "to", .placeholder = "ADDRESS", .help = "The message's 'to' property"},
            {.name = "mqlight", .type = PARAMETER_FLAG, .help = "As on an mqlight listener"},
            {.name = "user", .placeholder = "NAME", .help = "Check this user's roles too"},
            {0}},
    .run = explain,
};
