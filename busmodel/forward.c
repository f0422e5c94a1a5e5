#include "busmodel/dead_letter.h"
#include "busmodel/internal.h"

static char *lane_address(const char *far_bus, const char *far_name, bool is_topic,
                          const char *topic)
{
    if (is_topic)
        return address_format(PREFIX_TOPIC, topic ? topic : "", far_bus, far_name);
    AddressPrefix prefix =
        g_str_has_prefix(far_name, TEMPORARY_QUEUE_PREFIX)   ? PREFIX_TEMPORARY_QUEUE
        : g_str_has_prefix(far_name, TEMPORARY_TOPIC_PREFIX) ? PREFIX_TEMPORARY_TOPIC
                                                             : PREFIX_QUEUE;
    return address_format(prefix, far_name, far_bus, NULL);
}

static Lane *lane_new(ForeignBus *first_hop, uint64_t id, const char *far_bus, const char *far_name,
                      bool is_topic, const char *topic)
{
    Lane *lane = g_new(Lane, 1);
    *lane = (Lane){.first_hop = first_hop,
                   .far_bus = g_strdup(far_bus),
                   .far_name = g_strdup(far_name),
                   .is_topic = is_topic,
                   .topic = g_strdup(topic),
                   .address = lane_address(far_bus, far_name, is_topic, topic)};
    lane->queue = queue_new(first_hop->bus, id,
                            g_strdup_printf("the transmission queue for %s", lane->address), true);
    lane->queue->lane = lane;
    g_hash_table_insert(first_hop->lanes, lane->address, lane);
    first_hop->bus->broker->lane_count++;
    return lane;
}

Lane *lane_for(Route *route, GError **error)
{
    if (route->lane != NULL)
        return route->lane;
    ForeignBus *first_hop = route->first_hop;
    Broker *broker = route->bus->broker;
    bool is_topic =
        route->topic != NULL && !g_str_has_prefix(route->far_name, TEMPORARY_TOPIC_PREFIX);
    const char *kind = definition_text(first_hop->definition, "kind");
    const char *topic =
        is_topic && kind != NULL && strcmp(kind, "busbridge") != 0 ? route->topic : NULL;
    g_autofree char *address = lane_address(route->far_bus, route->far_name, is_topic, topic);

    Lane *lane = g_hash_table_lookup(first_hop->lanes, address);
    if (lane == NULL) {
        if (strlen(address) > (size_t)broker->limits.name_length) {
            bus_fail(error, BUS_ERROR_LIMIT,
                     "with its bus, the address is longer than %" G_GINT64_FORMAT
                     " bytes (limits.name_length)",
                     broker->limits.name_length);
            return NULL;
        }
        if (broker->lane_count >= (size_t)broker->limits.subscriptions) {
            bus_fail(error, BUS_ERROR_FULL,
                     "messages wait for %zu foreign destinations already (limits.subscriptions)",
                     broker->lane_count);
            return NULL;
        }
        lane = lane_new(first_hop, 0, route->far_bus, route->far_name, is_topic, topic);
        queue_put_record(lane->queue, RECORD_LANE,
                         json_pack("{sI ss ss ss ss sb ss*}", "id", (json_int_t)lane->queue->id,
                                   "bus", route->bus->name, "first_hop", first_hop->name, "far_bus",
                                   lane->far_bus, "far_name", lane->far_name, "is_topic", is_topic,
                                   "topic", topic));
        mover_start(lane);
        if (broker->hooks.lane_added != NULL)
            broker->hooks.lane_added(broker->hooks.context, lane);
    }
    lane->queue->policy.exception_destination = route->policy.exception_destination;
    return route->lane = lane;
}

bool lane_restore(Broker *broker, json_t *record)
{
    json_int_t id;
    const char *bus_name, *first_hop, *far_bus, *far_name, *topic = NULL;
    int is_topic;
    if (json_unpack(record, "{sI ss ss ss ss sb s?s}", "id", &id, "bus", &bus_name, "first_hop",
                    &first_hop, "far_bus", &far_bus, "far_name", &far_name, "is_topic", &is_topic,
                    "topic", &topic) != 0)
        return false;
    Bus *bus = broker_bus(broker, bus_name);
    ForeignBus *foreign = bus ? bus_foreign(bus, first_hop) : NULL;
    if (foreign == NULL)
        return false;
    Lane *lane = lane_new(foreign, (uint64_t)id, far_bus, far_name, is_topic, topic);
    g_autoptr(Route) route =
        route_resolve(bus, NULL, &(Clues){.role = ROLE_SEND, .address = lane->address}, NULL);
    if (route != NULL)
        lane->queue->policy.exception_destination = route->policy.exception_destination;
    return true;
}

void lane_delete(Lane *lane)
{
    Broker *broker = lane->first_hop->bus->broker;
    g_hash_table_remove(lane->first_hop->lanes, lane->address);
    queue_put_record(lane->queue, RECORD_LANE, NULL);
    queue_delete(lane->queue, "its transmission queue was deleted");
    broker->lane_count--;
    broker->generation++;
    g_free(lane->far_bus);
    g_free(lane->far_name);
    g_free(lane->topic);
    g_free(lane->address);
    g_free(lane);
}

static bool names_unknown_bus(const Bus *bus, const char *text)
{
    g_auto(Address) address = {0};
    return address_parse(text, false, &address, NULL) && address.bus != NULL &&
           strcmp(address.bus, bus->name) != 0 && bus_foreign(bus, address.bus) == NULL;
}

static Reason reason_for(const Bus *bus, const char *address, const GError *error)
{
    switch (error->code) {
    case BUS_ERROR_NOT_FOUND:
        return names_unknown_bus(bus, address) ? REASON_FOREIGN_BUS_NOT_FOUND : REASON_NOT_FOUND;
    case BUS_ERROR_NOT_ALLOWED:
        return REASON_SEND_DISALLOWED;
    case BUS_ERROR_UNAUTHORIZED:
        return REASON_NOT_AUTHORIZED;
    default:
        return REASON_GENERAL;
    }
}

/* For a message that is about to leave again: NULL, or why it must not. */
static char *check_hops(const Bus *bus, const Message *message)
{
    int64_t hops = 0;
    for (const char *at = message->notes[NOTE_VIA]; *at != '\0'; at++)
        hops += *at == '\n';
    bool loops = message_note_has(message, NOTE_VIA, bus->name);
    if (!loops && hops < bus->broker->limits.hops)
        return NULL;
    g_autofree char *via = g_strdelimit(g_strdup(message->notes[NOTE_VIA]), "\n", ' ');
    return loops ? g_strdup_printf("its route loops: it came back to bus '%s' by way of %s",
                                   bus->name, g_strchomp(via))
                 : g_strdup_printf("it has crossed %" G_GINT64_FORMAT " links (limits.hops): %s",
                                   hops, g_strchomp(via));
}

bool forward_arrive(Bus *bus, const Identity *who, const char *from, const char *address,
                    RouteCache *cache, Message *message)
{
    g_autoptr(GError) error = NULL;
    Clues clues = {.role = ROLE_SEND, .address = address, .topic = message->notes[NOTE_TOPIC]};
    Route *route = route_cached(cache, bus, who, &clues, NULL, &error);
    if (route != NULL && publish_room(route) == 0)
        return false;

    message_note_add(message, NOTE_VIA, from);
    g_autofree char *too_far =
        route != NULL && route->destination == NULL ? check_hops(bus, message) : NULL;
    if (route != NULL)
        BROKER_TRACE(bus->broker, .event = "hop", .bus = bus, .destination = route->destination,
                     .message = message, .detail = from);
    if (too_far != NULL) {
        dead_letter_message(bus, message, address, NULL, REASON_ROUTE_TOO_LONG, too_far);
        return true;
    }
    /* Hidden until the commit, which also records that the link has delivered it. */
    if (route != NULL && publish(route, message, &(Publication){.together = true}, &error))
        return true;
    if (error->code == BUS_ERROR_FULL)
        return false;
    dead_letter_message(bus, message, address, NULL, reason_for(bus, address, error),
                        error->message);
    return true;
}

uint32_t forward_room(Bus *bus, const Identity *who, const char *address, RouteCache *cache)
{
    g_autofree char *topic = g_strdup(cache->topic);
    Route *route =
        route_cached(cache, bus, who,
                     &(Clues){.role = ROLE_SEND, .address = address, .topic = topic}, NULL, NULL);
    return route ? publish_room(route) : UINT32_MAX;
}

void forward_set_stopped(ForeignBus *foreign, bool stopped)
{
    Broker *broker = foreign->bus->broker;
    g_autofree char *key = bus_record_key(foreign->bus, foreign->name);
    foreign->stopped = stopped;
    broker_put_record(broker, RECORD_STOPPED_LINK, key, stopped ? json_true() : NULL);
    movers_stop(broker);
    if (broker->hooks.topology_changed != NULL)
        broker->hooks.topology_changed(broker->hooks.context);
    movers_start(broker);
}
