#include "busmodel/foreign/reply_address.h"
#include "busmodel/bus/state.h"
#include "busmodel/message/message_edit.h"
#include "busmodel/routing/route.h"
#include "busmodel/topology/remote_address.h"

#define ANNOTATION_REPLY_TYPE "x-opt-jms-reply-to"

/* NULL if it has none that could be an address. */
static char *reply_to_of(const Message *message)
{
    WireValue field = message_property(message, PROPERTY_REPLY_TO);
    bool usable = wire_is_text(&field) && field.content.size > 0 &&
                  g_utf8_validate_len((const char *)field.content.data, field.content.size, NULL);
    return usable ? bytes_dup_text(field.content) : NULL;
}

static bool replies_to_topic(const Message *message)
{
    WireValue value = message_lookup(message, SECTION_ANNOTATIONS, ANNOTATION_REPLY_TYPE);
    int64_t type;
    return wire_integer(&value, &type) && (type == REPLY_TOPIC || type == REPLY_TEMPORARY_TOPIC);
}

static Route *resolve(const ForeignBus *foreign, const char *address, bool topic)
{
    RouteRequest request = {
        .role = ROLE_SEND, .address = address, .annotation = topic ? TYPE_TOPIC : TYPE_OPEN};
    return route_resolve(foreign->bus, NULL, &request, NULL);
}

static bool ends_on(const Route *route, const ForeignBus *foreign)
{
    return route != NULL && route->first_hop == foreign;
}

Message *reply_readdress(const Message *request, const char *address, ReplyType type)
{
    g_autoptr(Message) edited = message_with_text_property(request, PROPERTY_REPLY_TO, address);
    if (message_lookup(request, SECTION_ANNOTATIONS, ANNOTATION_REPLY_TYPE).type == WIRE_NULL)
        return g_steal_pointer(&edited);

    const uint8_t byte[] = {0x51, (uint8_t)type};
    return message_with_pair(edited, SECTION_ANNOTATIONS, ANNOTATION_REPLY_TYPE,
                             (Bytes){byte, sizeof byte});
}

Message *reply_through_link(const ForeignBus *foreign, Message *message)
{
    g_autofree char *reply_to = reply_to_of(message);
    g_auto(Address) written = {0};
    if (reply_to == NULL || (address_parse(reply_to, false, &written, NULL) && written.bus != NULL))
        return message_ref(message);

    bool topic = replies_to_topic(message);
    g_autofree char *name = remote_name(foreign_link_definition(foreign), reply_to, &topic);
    /* An alias of that name may lead there already, with roles and attributes of its own. */
    g_autofree char *local = address_format(topic ? PREFIX_TOPIC : PREFIX_QUEUE, name, NULL, NULL);
    g_autoptr(Route) route = resolve(foreign, local, topic);
    g_autofree char *address =
        address_format(topic ? PREFIX_TOPIC : PREFIX_QUEUE, name,
                       ends_on(route, foreign) ? foreign->bus->name : foreign->name, NULL);
    return g_utf8_validate(address, -1, NULL)
               ? reply_readdress(message, address, topic ? REPLY_TOPIC : REPLY_QUEUE)
               : message_ref(message);
}

static bool same_end(const Route *a, const Route *b)
{
    return a != NULL && b != NULL && a->destination == b->destination &&
           g_strcmp0(a->topic, b->topic) == 0 && g_strcmp0(a->target_bus, b->target_bus) == 0 &&
           g_strcmp0(a->target_name, b->target_name) == 0;
}

/* The broker's queue that a pull empties into `wanted`. A pull of the queue that reply-to names
 * comes first, wherever it leads: the requester meant the broker's queue. */
static char *find_pulled_queue(const ForeignBus *foreign, const char *reply_to, const Route *wanted)
{
    g_autofree char *best = NULL;
    bool topic = false;
    g_autofree char *named = remote_name(foreign_link_definition(foreign), reply_to, &topic);

    EACH_VALUE (PullRule, pull, foreign->pulls) {
        g_auto(Address) from = {0};
        if (!address_parse(pull->from, false, &from, NULL) || from.prefix > PREFIX_QUEUE)
            continue;
        if (!topic && strcmp(from.name, named) == 0)
            return g_steal_pointer(&from.name);
        g_autoptr(Route) route = wanted ? resolve(foreign, pull->to, false) : NULL;
        if (same_end(route, wanted) && (best == NULL || strcmp(from.name, best) < 0)) {
            g_free(best);
            best = g_steal_pointer(&from.name);
        }
    }
    return g_steal_pointer(&best);
}

static void find_way(ReplyRoute *reply, const ForeignBus *foreign, bool topic)
{
    g_autoptr(Route) route = resolve(foreign, reply->reply_to, topic);
    g_auto(RemoteTerminus) remote = {0};

    reply->topic = ends_on(route, foreign) && route->type == TYPE_TOPIC;
    g_autofree char *name = ends_on(route, foreign)
                                ? g_strdup(reply->topic ? route->topic : route->target_name)
                                : find_pulled_queue(foreign, reply->reply_to, route);
    if (name != NULL &&
        remote_target(foreign_link_definition(foreign), name, reply->topic, &remote, NULL)) {
        reply->way = REPLY_TO_REMOTE;
        reply->address = g_steal_pointer(&remote.address);
    } else if (name == NULL && route != NULL) {
        bool unmarked = route->type == TYPE_TOPIC && route->address.prefix == PREFIX_NONE;
        reply->way = REPLY_TO_TEMPORARY;
        reply->address = g_strconcat(unmarked ? "topic://" : "", reply->reply_to, NULL);
    }
}

ReplyWay reply_route_find(ReplyRoute *route, const ForeignBus *foreign, const Message *request)
{
    g_autofree char *reply_to = reply_to_of(request);
    uint64_t generation = foreign->bus->broker->generation;

    if (reply_to == NULL)
        return REPLY_UNCHANGED;
    if (route->generation != generation || g_strcmp0(route->reply_to, reply_to) != 0) {
        reply_route_clear(route);
        route->reply_to = g_steal_pointer(&reply_to);
        route->generation = generation;
        find_way(route, foreign, replies_to_topic(request));
    }
    return route->way;
}

void reply_route_clear(ReplyRoute *route)
{
    g_free(route->address);
    g_free(route->reply_to);
    *route = (ReplyRoute){0};
}
