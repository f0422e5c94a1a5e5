#include "busmodel/routing/route.h"
#include "busmodel/bus/state.h"
#include "busmodel/queue/queue.h"
#include "busmodel/routing/destination.h"
#include "busmodel/routing/mediate.h"
#include "busmodel/routing/topic_tree.h"

const char *destination_type_name(DestinationType type)
{
    static const char *const NAMES[] = {"", "queue", "topic", "temporary-queue", "temporary-topic"};
    return NAMES[type];
}

static bool is_topic(DestinationType type)
{
    return type == TYPE_TOPIC || type == TYPE_TEMPORARY_TOPIC;
}

static DestinationType type_of_prefix(AddressPrefix prefix)
{
    switch (prefix) {
    case PREFIX_NONE:
        return TYPE_OPEN;
    case PREFIX_QUEUE:
        return TYPE_QUEUE;
    case PREFIX_TEMPORARY_QUEUE:
        return TYPE_TEMPORARY_QUEUE;
    case PREFIX_TEMPORARY_TOPIC:
        return TYPE_TEMPORARY_TOPIC;
    default:
        return TYPE_TOPIC;
    }
}

/* Only the prefix counts here, so the rest need not be a valid address. */
static DestinationType type_of_text(const char *text)
{
    static const struct {
        const char *prefix;
        DestinationType type;
    } PREFIXES[] = {
        {"queue://", TYPE_QUEUE},
        {"topic://", TYPE_TOPIC},
        {"dsub://", TYPE_TOPIC},
        {TEMPORARY_QUEUE_PREFIX, TYPE_TEMPORARY_QUEUE},
        {TEMPORARY_TOPIC_PREFIX, TYPE_TEMPORARY_TOPIC},
    };
    for (size_t i = 0; text != NULL && i < G_N_ELEMENTS(PREFIXES); i++)
        if (g_str_has_prefix(text, PREFIXES[i].prefix))
            return PREFIXES[i].type;
    return TYPE_OPEN;
}

static bool has_text(const char *text)
{
    return text != NULL && text[0] != '\0';
}

bool route_request_is_fixed(const RouteRequest *route_request)
{
    return has_text(route_request->address) && (route_request->capability != TYPE_OPEN ||
                                                type_of_text(route_request->address) != TYPE_OPEN);
}

G_GNUC_PRINTF(2, 3) static void explain(Route *route, const char *format, ...)
{
    if (route->steps == NULL)
        return;
    va_list arguments;
    va_start(arguments, format);
    g_ptr_array_add(route->steps, g_strdup_vprintf(format, arguments));
    va_end(arguments);
}

static const ListenerDialect *dialect_of(const RouteRequest *route_request)
{
    return route_request->dialect ? route_request->dialect : dialect_named(NULL);
}

/* The first row that says something wins. */
static void choose_type(Route *route, const RouteRequest *route_request)
{
    bool sends = route_request->role == ROLE_SEND;
    DestinationType written = type_of_prefix(route->address.prefix);
    DestinationType prefix = has_text(route_request->address) ? written : TYPE_OPEN;
    const struct {
        DestinationType type;
        const char *rule;
    } rows[] = {
        {route_request->capability, sends ? "target capability" : "source capability"},
        {prefix, sends ? "target address prefix" : "source address prefix"},
        {route_request->annotation, "annotation x-opt-jms-dest"},
        {type_of_text(route_request->to), "prefix of the message's to"},
        {sends && dialect_of(route_request)->topics_by_default ? TYPE_TOPIC : TYPE_QUEUE,
         "default"},
    };
    size_t row = 0;
    while (rows[row].type == TYPE_OPEN)
        row++;
    route->type = rows[row].type;
    route->rule = rows[row].rule;

    bool durable = route->address.prefix == PREFIX_DSUB && !sends;
    bool conflict = durable || is_topic(written) != is_topic(route->type);
    if (row == 0 && written != TYPE_OPEN && conflict)
        route->warning = g_strdup_printf(
            address_is_temporary(&route->address)
                ? "capability '%s' conflicts with the %s prefix of '%s', which still reaches its "
                  "temporary destination"
                : "capability '%s' conflicts with the %s prefix of '%s'; the capability wins",
            destination_type_name(route_request->capability),
            durable ? "dsub" : destination_type_name(written),
            has_text(route_request->address) ? route_request->address : route_request->to);
    if (address_is_temporary(&route->address) && route->type != written) {
        route->type = written;
        route->rule = "temporary destination's name";
    } else if (!address_is_temporary(&route->address) && route->type == TYPE_TEMPORARY_TOPIC) {
        route->type = TYPE_TOPIC; /* Only a subscription to it can be temporary. */
    }
    explain(route, "the type is %s, by the %s", destination_type_name(route->type), route->rule);
}

static bool reach_temporary(Route *route, GError **error)
{
    route->destination =
        address_is_temporary(&route->address)
            ? g_hash_table_lookup(route->bus->broker->temporaries, route->address.name)
            : temporary_named(route->bus, route->address.name);
    if (route->destination == NULL)
        return bus_fail(error, BUS_ERROR_NOT_FOUND,
                        "no temporary destination '%s'; one ends with the link that made it",
                        route->address.name);
    explain(route, "it ends at temporary destination '%s' on bus '%s'", route->destination->name,
            route->destination->bus->name);
    return true;
}

static bool reach_foreign(Route *route, const RouteRequest *route_request, const char *target_bus,
                          const char *name, GError **error)
{
    const Bus *bus = route->bus;
    ForeignBus *foreign = bus_foreign(bus, target_bus);
    if (foreign == NULL)
        return bus_fail(error, BUS_ERROR_NOT_FOUND, "bus '%s' has no foreign bus '%s'", bus->name,
                        target_bus);
    if (route_request->role != ROLE_SEND)
        return bus_fail(error, BUS_ERROR_NOT_ALLOWED,
                        "cannot consume from '%s' on foreign bus '%s'; connect to that bus instead",
                        name, target_bus);
    route->target_bus = g_strdup(target_bus);
    route->target_name = g_strdup(name);
    if (foreign->profile->link_protocol)
        route->options = address_format_options(&route->address);
    if (route->options != NULL)
        explain(route, "the JMS provider gets the options %s", route->options);

    Definition *definition = topology_find(bus->broker->topology, DEFINITION_FOREIGN_DESTINATION,
                                           bus->name, target_bus, name);
    if (definition != NULL) {
        Policy policy = policy_of(definition);
        policy_inherit(&route->policy, &policy);
        g_ptr_array_add(route->path, definition);
    }
    explain(route,
            definition ? "foreign destination '%s' on bus '%s' supplies its attributes"
                       : "no foreign destination describes '%s', so bus '%s' decides",
            name, target_bus);
    policy_inherit(&route->policy, &foreign->policy);
    g_ptr_array_add(route->path, foreign->definition);

    for (int hops = 0; hops <= CHAIN_LENGTH_MAX; hops++) {
        if (foreign->policy.send_allowed == 0)
            return bus_fail(error, BUS_ERROR_NOT_ALLOWED,
                            "foreign bus '%s' has send_allowed: false", foreign->name);
        if (foreign->next_hop == NULL) {
            route->first_hop = foreign;
            explain(route, "it leaves on the link to bus '%s'%s", foreign->name,
                    foreign->in_process ? ", in this process" : "");
            return true;
        }
        explain(route, "bus '%s' is reached through bus '%s'", foreign->name,
                foreign->next_hop->name);
        foreign = foreign->next_hop;
    }
    return bus_fail(error, BUS_ERROR_NOT_FOUND, "no chain of next hops reaches bus '%s'",
                    target_bus);
}

/* Follows aliases to a local destination or to the link that the message leaves on. */
static bool reach(Route *route, const RouteRequest *route_request, GError **error)
{
    const Bus *bus = route->bus;
    bool temporary = address_is_temporary(&route->address);
    bool topic = is_topic(route->type) && !temporary;
    const char *wanted = topic ? "topic space" : "queue";
    const char *on_bus = route->address.bus;
    const char *name = !topic                       ? route->address.name
                       : route->address.topic_space ? route->address.topic_space
                                                    : DEFAULT_TOPIC_SPACE;
    if (!has_text(name))
        return bus_fail(error, BUS_ERROR_INVALID, "the address names no %s", wanted);

    for (int hops = 0; hops <= CHAIN_LENGTH_MAX; hops++) {
        if (on_bus != NULL && strcmp(on_bus, bus->name) != 0)
            return reach_foreign(route, route_request, on_bus, name, error);
        if (route->type >= TYPE_TEMPORARY_QUEUE)
            return reach_temporary(route, error);
        Destination *found = bus_destination(bus, name);
        if (found == NULL && !topic && hops == 0 && temporary_named(bus, name) != NULL)
            return reach_temporary(route, error);
        if (found == NULL)
            return bus_fail(error, BUS_ERROR_NOT_FOUND, "bus '%s' has no %s '%s'%s", bus->name,
                            wanted, name,
                            route->address.prefix == PREFIX_QUEUE && strchr(name, '/') != NULL
                                ? "; if that starts with a queue manager, give it as ?busName="
                                : "");
        g_ptr_array_add(route->path, found->definition);
        policy_inherit(&route->policy, &found->policy);
        if (found->kind != DEFINITION_ALIAS) {
            if (topic != (found->kind == DEFINITION_TOPIC_SPACE))
                return bus_fail(
                    error, BUS_ERROR_NOT_FOUND, "bus '%s' has no %s '%s'; that is a %s", bus->name,
                    wanted, name,
                    topic ? "queue"
                          : "topic space, for addresses like topic://TOPIC?topicSpace=NAME");
            const QueueMove *move = found->queue ? found->queue->move : NULL;
            if (move && move->is_hosted_there && route_request->role == ROLE_RECEIVE)
                return bus_fail(
                    error, BUS_ERROR_NOT_ALLOWED,
                    "queue '%s' is hosted on bus '%s'; consume there, or move the queue", name,
                    move->old_bus);
            if (move && move->sends_there && route_request->role == ROLE_SEND) {
                explain(route, "queue '%s' is hosted on bus '%s'", name, move->old_bus);
                return reach_foreign(route, route_request, move->old_bus, name, error);
            }
            route->destination = found;
            explain(route, "it ends at %s '%s' on bus '%s'", wanted, name, bus->name);
            return true;
        }
        route->overrides = route->policy;
        name = definition_text(found->definition, "target");
        on_bus = definition_text(found->definition, "target_bus");
        explain(route, "alias '%s' leads to '%s' on bus '%s'", found->name, name,
                on_bus ? on_bus : bus->name);
    }
    return bus_fail(error, BUS_ERROR_NOT_ALLOWED, "aliases loop, or chain more than %d deep",
                    CHAIN_LENGTH_MAX);
}

static bool check_use(Route *route, const Identity *who, const RouteRequest *route_request,
                      GError **error)
{
    Definition *const *path = (Definition *const *)route->path->pdata;
    const char *topic = address_is_temporary(&route->address) ? NULL : route->topic;
    /* A name that a client chose can be guessed, so it is no permission to send. */
    if (route->path->len == 0 && route_request->role == ROLE_SEND &&
        !address_is_temporary(&route->address))
        return access_check(route->bus, who, ROLE_SEND, NULL, 0, NULL, error);
    if (route->path->len == 0)
        return access_check_temporary(route->bus, who, route_request->role, error);
    if (route_request->role != ROLE_SEND && topic != NULL) {
        TopicSyntax syntax =
            address_is_mqlight(&route->address) ? TOPIC_SYNTAX_MQLIGHT : TOPIC_SYNTAX_BUS;
        return topic_check_pattern(topic, syntax, error) &&
               access_check_subscribe(route->bus, who, path, route->path->len, topic, error);
    }
    if (route_request->role == ROLE_SEND && route->policy.send_allowed == 0)
        return bus_fail(error, BUS_ERROR_NOT_ALLOWED, "'%s' has send_allowed: false",
                        path[0]->name);
    /* A topic that a transmission queue brings may have come from an MQ Light client. */
    TopicSyntax syntax =
        dialect_of(route_request)->empty_topic_levels || route_request->topic != NULL
            ? TOPIC_SYNTAX_MQLIGHT
            : TOPIC_SYNTAX_BUS;
    return (topic == NULL || topic_check_published(topic, syntax, error)) &&
           access_check(route->bus, who, route_request->role, path, route->path->len, topic, error);
}

/* The address's own routing path, else that of the first definition that has one; or NULL. */
static GPtrArray *forward_path(const Route *route)
{
    GPtrArray *entries = NULL;
    for (char **entry = route->address.forward_path; entry != NULL && *entry != NULL; entry++)
        g_ptr_array_add(entries ? entries : (entries = g_ptr_array_new()), *entry);
    for (guint i = 0; entries == NULL && i < route->path->len; i++) {
        json_t *list = json_object_get(((Definition *)route->path->pdata[i])->attributes,
                                       "forward_routing_path");
        for (size_t at = 0; at < json_array_size(list); at++)
            g_ptr_array_add(entries ? entries : (entries = g_ptr_array_new()),
                            (char *)json_string_value(json_array_get(list, at)));
    }
    return entries;
}

static const char *address_text(const RouteRequest *route_request)
{
    if (has_text(route_request->address))
        return route_request->address;
    const char *to = route_request->to;
    if (dialect_of(route_request)->to_is_url && to != NULL &&
        (g_str_has_prefix(to, "amqp://") || g_str_has_prefix(to, "amqps://"))) {
        const char *path = strchr(strstr(to, "//") + 2, '/');
        return path ? path + 1 : NULL;
    }
    return to;
}

static Route *resolve_one(Bus *bus, const Identity *who, const RouteRequest *route_request,
                          GError **error)
{
    const char *text = address_text(route_request);
    if (!has_text(text)) {
        bus_fail(error, BUS_ERROR_INVALID,
                 route_request->role == ROLE_SEND
                     ? "no destination: the link has no target address and the message has no 'to'"
                     : "the link has no source address");
        return NULL;
    }
    if (MAX(strlen(text), bytes_of(route_request->topic).size) >
        (size_t)bus->broker->limits.name_length) {
        bus_fail(error, BUS_ERROR_LIMIT,
                 "the address is longer than %" G_GINT64_FORMAT " bytes (limits.name_length)",
                 bus->broker->limits.name_length);
        return NULL;
    }
    g_autoptr(Route) route = g_new(Route, 1);
    *route =
        (Route){.generation = bus->broker->generation,
                .deletions = bus->broker->deletions,
                .bus = bus,
                .overrides = POLICY_UNSET,
                .policy = POLICY_UNSET,
                .path = g_ptr_array_new(),
                .steps = route_request->explain ? g_ptr_array_new_with_free_func(g_free) : NULL};
    if (!address_parse(text, route_request->role != ROLE_SEND, &route->address, error))
        return NULL;
    choose_type(route, route_request);
    if (is_topic(route->type))
        route->topic = g_strdup(address_is_temporary(&route->address) ? ""
                                : route_request->topic                ? route_request->topic
                                                                      : route->address.name);
    if (!reach(route, route_request, error) || !check_use(route, who, route_request, error)) {
        if (route->path->len > 0 && ((Definition *)route->path->pdata[0])->kind == DEFINITION_ALIAS)
            g_prefix_error(error, "alias '%s': ", ((Definition *)route->path->pdata[0])->name);
        return NULL;
    }
    if (route->destination != NULL)
        policy_inherit(&route->policy, policy_defaults());
    return g_steal_pointer(&route);
}

static void move_text(char **to, char **from)
{
    g_free(*to);
    *to = g_steal_pointer(from);
}

/* Makes `route` end where `last` does, keeping what the sender and the first destination said. */
static void redirect(Route *route, Route *last)
{
    Policy first = route->policy;
    route->type = last->type;
    route->destination = last->destination;
    route->first_hop = last->first_hop;
    route->overrides = last->overrides;
    route->policy = last->policy;
    move_text(&route->topic, &last->topic);
    move_text(&route->options, &last->options);
    move_text(&route->target_bus, &last->target_bus);
    move_text(&route->target_name, &last->target_name);
    g_ptr_array_unref(route->path);
    route->path = g_ptr_array_ref(last->path);
    g_clear_pointer(&route->address.forward_path, g_strfreev);

    if (first.default_priority >= 0 && first.default_priority != PRIORITY_DEFAULT)
        route->policy.default_priority = first.default_priority;
    if (first.delivery_mode > DELIVERY_MODE_APPLICATION)
        route->policy.delivery_mode = first.delivery_mode;
    if (last->steps != NULL)
        g_ptr_array_extend_and_steal(route->steps, g_steal_pointer(&last->steps));
}

static void add_mediators(Route *route, const GPtrArray *path)
{
    for (guint i = 0; i < path->len; i++) {
        const json_t *rules =
            json_object_get(((Definition *)path->pdata[i])->attributes, "mediations");
        if (json_array_size(rules) > 0 && route->mediators == NULL)
            route->mediators = g_ptr_array_new();
        if (json_array_size(rules) > 0)
            g_ptr_array_add(route->mediators, path->pdata[i]);
    }
}

/* Only the last entry gets the message. The others must exist and allow it, and mediate it. */
static bool follow_path(Route *route, const GPtrArray *entries, const Identity *who, GError **error)
{
    g_autoptr(Route) last = NULL;
    for (guint i = 0; i < entries->len; i++) {
        const char *entry = entries->pdata[i];
        RouteRequest route_request = {
            .role = ROLE_SEND, .address = entry, .explain = route->steps != NULL};
        route_free(last);
        if ((last = resolve_one(route->bus, who, &route_request, error)) == NULL) {
            g_prefix_error(error, "forward routing path: ");
            return false;
        }
        explain(route, "its forward routing path goes on to '%s'", entry);
        add_mediators(route, last->path);
    }
    redirect(route, last);
    return true;
}

Route *route_resolve(Bus *bus, const Identity *who, const RouteRequest *route_request,
                     GError **error)
{
    g_autoptr(Route) route = resolve_one(bus, who, route_request, error);
    if (route != NULL && route_request->role == ROLE_SEND) {
        route->sent_to_topic = route->topic != NULL;
        add_mediators(route, route->path);
    }
    for (int redirects = 0; route != NULL && route_request->role == ROLE_SEND; redirects++) {
        g_autoptr(GPtrArray) entries = forward_path(route);
        if (entries == NULL)
            break;
        if (redirects == CHAIN_LENGTH_MAX) {
            bus_fail(error, BUS_ERROR_NOT_ALLOWED,
                     "forward routing paths loop, or redirect more than %d times",
                     CHAIN_LENGTH_MAX);
            return NULL;
        }
        if (!follow_path(route, entries, who, error))
            return NULL;
    }
    if (route != NULL && route->mediators != NULL && route->steps != NULL)
        mediation_explain(route);
    if (route != NULL && route->destination != NULL)
        route->ends_at_temporary = route->destination->definition == NULL;
    return g_steal_pointer(&route);
}

void route_free(Route *route)
{
    if (route == NULL)
        return;
    address_clear(&route->address);
    g_ptr_array_unref(route->path);
    g_clear_pointer(&route->steps, g_ptr_array_unref);
    g_clear_pointer(&route->mediators, g_ptr_array_unref);
    g_clear_pointer(&route->rules, g_array_unref);
    g_free(route->warning);
    g_free(route->topic);
    g_free(route->options);
    g_free(route->target_bus);
    g_free(route->target_name);
    g_free(route);
}

void route_cache_clear(RouteCache *cache)
{
    route_free(cache->route);
    g_free(cache->to);
    g_free(cache->topic);
    *cache = (RouteCache){0};
}

static bool is_current(const Route *route, const Broker *broker)
{
    return route->generation == broker->generation &&
           (route->deletions == broker->deletions ||
            (route->xmitq == NULL && !route->ends_at_temporary));
}

Route *route_cached(RouteCache *cache, Bus *bus, const Identity *who, const RouteRequest *link,
                    const Message *message, GError **error)
{
    bool current = cache->route != NULL && is_current(cache->route, bus->broker) &&
                   g_strcmp0(cache->topic, link->topic) == 0;
    if (current && cache->settled)
        return cache->route;

    RouteRequest route_request = *link;
    bool settled = !current && route_request_is_fixed(link);
    Bytes to = {0};
    if (!settled && message != NULL) {
        WireValue field = message_property(message, PROPERTY_TO);
        if (wire_is_text(&field))
            to = field.content;
        if (message->jms_destination >= 0 && message->jms_destination < TYPE_TEMPORARY_TOPIC)
            route_request.annotation = TYPE_QUEUE + message->jms_destination;
    }
    if (current && cache->annotation == route_request.annotation &&
        bytes_equal(to, bytes_of(cache->to)))
        return cache->route;

    route_cache_clear(cache);
    if (!has_text(link->address) && to.size > 0 &&
        !g_utf8_validate_len((const char *)to.data, to.size, NULL)) {
        bus_fail(error, BUS_ERROR_INVALID, "the message's 'to' is not UTF-8, or holds NUL");
        return NULL;
    }
    *cache = (RouteCache){.settled = settled,
                          .annotation = route_request.annotation,
                          .to = bytes_dup_text(to),
                          .topic = g_strdup(link->topic)};
    route_request.to = cache->to;
    return cache->route = route_resolve(bus, who, &route_request, error);
}
