#include "busmodel/routing/publish.h"
#include "busmodel/bus/state.h"
#include "busmodel/message/message_edit.h"
#include "busmodel/paging/budget.h"
#include "busmodel/paging/conversion.h"
#include "busmodel/routing/mediate.h"
#include "busmodel/routing/overflow.h"
#include "busmodel/routing/subscription.h"
#include "busmodel/routing/transmission_queue.h"

/* Applies the route's priority, delivery mode and lifetime. A transaction calls it twice for one
 * message, so a second call must change nothing. */
static void fill_envelope(Send send)
{
    const Route *route = send.route;
    Message *message = send.message;
    const Address *address = &route->address;
    int64_t fallback = route->policy.default_priority;
    if (address->priority >= 0 && !send.has_priority)
        message->priority = (int16_t)address->priority;
    else if (message->priority < 0 && !message->jms &&
             (route->first_hop != NULL || fallback != PRIORITY_DEFAULT))
        message->priority = (int16_t)fallback;

    int64_t mode = route->policy.delivery_mode > DELIVERY_MODE_APPLICATION
                       ? route->policy.delivery_mode
                       : address->delivery_mode;
    if (mode > DELIVERY_MODE_APPLICATION)
        message->durable = mode == DELIVERY_MODE_PERSISTENT;

    if (address->time_to_live > 0) {
        int64_t deadline = message->arrived + MIN(address->time_to_live, INT64_MAX / 2);
        message->expires = message->expires ? MIN(message->expires, deadline) : deadline;
        message->has_ttl = true;
    }
    if (route->topic != NULL)
        message_envelope_set(message, ENVELOPE_TOPIC, route->topic);
    if (route->first_hop != NULL)
        message_envelope_set(message, ENVELOPE_EXCEPTION, route->policy.exception_destination);
}

static bool subscription_wants(Subscription *subscription, const Message *message,
                               const char *topic, const char *client, bool roles)
{
    if (subscription->no_local != NULL && g_strcmp0(subscription->no_local, client) == 0)
        return false;
    if (subscription->kind == SUBSCRIPTION_PROXY &&
        message_envelope_has(message, ENVELOPE_SEEN, subscription->client))
        return false;
    const QueueMove *move = subscription->queue->move;
    if (move != NULL && move->is_pulled &&
        message_envelope_has(message, ENVELOPE_VIA, move->old_bus))
        return false;
    if (subscription->selector != NULL && !selector_matches(subscription->selector, message, 0))
        return false;
    return !roles || subscription_may_receive(subscription, topic);
}

/* A delayed message overtakes nothing, and would keep the other queue from ever being empty. */
static Queue *queue_to_join(Queue *queue, const Message *message)
{
    return G_LIKELY(queue->move == NULL) || message->deliver_at > queue->bus->broker->now
               ? queue
               : queue_for_new_messages(queue);
}

/* One transmission queue takes all topics of a shared space, so that their order is kept. */
static bool add_old_bus(const Destination *space, const Message *message, GPtrArray *matches,
                        GError **error)
{
    if (message_envelope_has(message, ENVELOPE_VIA, space->shared_with))
        return true;
    ForeignBus *old_bus = bus_foreign(space->bus, space->shared_with);
    Route route = {.bus = space->bus,
                   .first_hop = old_bus,
                   .target_bus = old_bus->name,
                   .target_name = space->name,
                   .topic = "",
                   .policy = POLICY_UNSET};
    const TransmissionQueue *xmitq = xmitq_for_message(&route, message, error);
    if (xmitq != NULL)
        g_ptr_array_add(matches, xmitq->queue);
    return xmitq != NULL;
}

/* Leaves the queues in broker->matches. */
static bool find_queues(Send send, const Publication *publication, GError **error)
{
    Route *route = send.route;
    Message *message = send.message;
    Broker *broker = route->bus->broker;
    GPtrArray *matches = broker->matches;
    matches->len = 0;
    if (!publication->rerouted)
        fill_envelope(send);
    if (route->destination == NULL) {
        TransmissionQueue *xmitq = xmitq_for_message(route, message, error);
        if (xmitq == NULL)
            return false;
        /* Most brokers read a message's lifetime from the header alone. */
        message->has_ttl |= !route->first_hop->profile->link_protocol;
        g_ptr_array_add(matches, xmitq->queue);
    } else if (route->destination->queue != NULL) {
        g_ptr_array_add(matches, queue_to_join(route->destination->queue, message));
    } else {
        topic_tree_match(route->destination->topics, route->topic, matches);
        bool roles = access_enforced(broker);
        uint64_t number = ++broker->publications;
        guint kept = 0;
        for (guint i = 0; i < matches->len; i++) {
            Subscription *subscription = matches->pdata[i];
            if (subscription->last_match != number &&
                subscription_wants(subscription, message, route->topic, publication->client, roles))
                matches->pdata[kept++] = queue_to_join(subscription->queue, message);
            subscription->last_match = number;
        }
        matches->len = kept;
        if (route->destination->shared_with != NULL &&
            !add_old_bus(route->destination, message, matches, error))
            return false;
    }

    for (guint i = 0; i < matches->len; i++) {
        g_autoptr(GError) refusal = NULL;
        if (!queue_check_room(matches->pdata[i], &route->policy, message_size(message), &refusal) &&
            !(publication->overflows && refusal->code == BUS_ERROR_FULL)) {
            g_propagate_error(error, g_steal_pointer(&refusal));
            return false;
        }
        if (refusal != NULL && publication->refusable && overflow_is_full(matches->pdata[i]))
            return bus_fail(error, BUS_ERROR_FULL,
                            "%s, and its overflow holds its share of disk or memory",
                            refusal->message);
    }
    return true;
}

/* A copy whose reply-to names this bus, so that the reply comes home; NULL if it needs none. */
static Message *with_home_address(const Bus *bus, const Message *message)
{
    WireValue field = message_property(message, PROPERTY_REPLY_TO);
    if (message->envelope[ENVELOPE_VIA] != NULL || !wire_is_text(&field) ||
        !g_utf8_validate_len((const char *)field.content.data, field.content.size, NULL))
        return NULL;
    g_autofree char *reply_to = bytes_dup_text(field.content);
    g_autofree char *home = field.content.size > 0 ? address_with_bus(reply_to, bus->name) : NULL;
    return home ? message_with_text_property(message, PROPERTY_REPLY_TO, home) : NULL;
}

static bool leaves_by_link_protocol(const Route *route, const Queue *queue)
{
    if (queue->xmitq == NULL)
        return queue->leaves_bus;
    if (route->first_hop == NULL)
        return true; /* A shared topic space. */
    return route->first_hop->profile->link_protocol &&
           (strcmp(route->target_bus, route->first_hop->name) == 0 ||
            bus_foreign(route->bus, route->target_bus)->profile->link_protocol);
}

/* Notes every bus that gets the publication from here, so that none passes it to another of them,
 * and every moved subscription, so that its pull does not bring it again.
 */
static void note_proxies(const Route *route, Message *message, Queue *const *queues, size_t count)
{
    g_autofree char *own = publish_seen_name(route->destination, NULL);
    if (message->envelope[ENVELOPE_SEEN] == NULL) {
        const Broker *broker = route->bus->broker;
        message->envelope[ENVELOPE_SEEN] = g_strdup_printf(
            "%.18s %" G_GUINT64_FORMAT "\n", broker->incarnation, broker->publications);
    }
    if (!message_envelope_has(message, ENVELOPE_SEEN, own))
        message_envelope_add(message, ENVELOPE_SEEN, own);
    for (size_t i = 0; i < count; i++) {
        const Subscription *subscription = queues[i]->subscription;
        if (subscription != NULL && subscription->kind == SUBSCRIPTION_PROXY) {
            message_envelope_add(message, ENVELOPE_SEEN, subscription->client);
        } else if (subscription != NULL && subscription->queue->move != NULL) {
            g_autofree char *name = publish_seen_name(subscription->space, subscription);
            message_envelope_add(message, ENVELOPE_SEEN, name);
        }
    }
}

bool publication_id(const Message *message, Bytes *source, uint64_t *number)
{
    const char *line = message->envelope[ENVELOPE_SEEN];
    /* From an older bridge, the first line is a "bus/topic space" too. */
    if (line == NULL || line[strcspn(line, "/\n")] != '\n' || line[strcspn(line, " \n")] != ' ')
        return false;
    *source = (Bytes){(const uint8_t *)line, strcspn(line, " ")};
    *number = g_ascii_strtoull(line + source->size, NULL, 10);
    return true;
}

/* A transmission queue simply takes more: its limit is there to hold back local senders. */
static void divert_from_full(const Route *route, const Message *message, Queue **queues,
                             size_t count, Publication *publication)
{
    for (size_t i = 0; route->destination != NULL && i < count; i++) {
        Queue *queue = queues[i];
        if (queue->xmitq != NULL || queue->is_held)
            continue;
        queues[i] = overflow_choose(
            queue, !queue_check_room(queue, &route->policy, message_size(message), NULL));
        if (queues[i] == queue)
            continue;
        if (publication->overflowed == 0 || overflow_is_full(queue))
            publication->overflowed = queue->id;
        if (!queue->durable && queue->subscription != NULL)
            subscription_check_backlog(queue->subscription);
    }
}

static void trace_arrival(const Route *route, const Message *message, size_t queues)
{
    g_autofree char *detail =
        route->destination == NULL
            ? g_strdup_printf("%s by the %s; queued for %s", destination_type_name(route->type),
                              route->rule, route->xmitq->address)
        : route->topic != NULL
            ? g_strdup_printf("topic by the %s; '%s' matches %zu subscriptions", route->rule,
                              route->topic, queues)
            : g_strdup_printf("%s by the %s; routed from '%s'", destination_type_name(route->type),
                              route->rule, route->address.name);
    BROKER_TRACE(route->bus->broker, .event = "arrival", .bus = route->bus,
                 .destination = route->destination,
                 .queue = route->destination ? route->destination->queue : route->xmitq->queue,
                 .message = message, .detail = detail);
}

static bool needs_disk(const Broker *broker, const Message *message)
{
    return broker->matches->len > 0 && (message->durable || budget_must_spill(broker->budget));
}

/* Leaves the queues in broker->matches. */
static bool check_send(Send send, const Publication *publication, GError **error)
{
    const Broker *broker = send.route->bus->broker;
    return find_queues(send, publication, error) &&
           (publication->together || !needs_disk(broker, send.message) ||
            budget_may_store(broker->budget, send.message->size, error));
}

/* Just after check_send. */
static void make_send(Send send, Publication *publication)
{
    Route *route = send.route;
    Message *message = send.message;
    Broker *broker = route->bus->broker;
    Queue **queues = (Queue **)broker->matches->pdata;
    size_t count = broker->matches->len;

    if (broker->trace != NULL)
        trace_arrival(route, message, count);
    if (count == 0 && message->durable)
        BROKER_TRACE(broker, .history = HISTORY_ACCEPTED, .bus = route->bus,
                     .destination = route->destination, .message = message,
                     .detail = "no subscription takes it");
    if (route->destination != NULL)
        route->destination->published++;

    size_t leaving = 0;
    for (size_t i = 0; i < count; i++) {
        Queue *queue = queues[i];
        if (!queue->durable && queue->subscription != NULL && route->policy.max_size < 0)
            subscription_check_backlog(queue->subscription);
        if (leaves_by_link_protocol(route, queue)) {
            queues[i] = queues[leaving];
            queues[leaving++] = queue;
        }
    }
    if (leaving > 0 && route->destination != NULL)
        note_proxies(route, message, queues, count);
    if (publication->overflows)
        divert_from_full(route, message, queues, count, publication);
    g_autoptr(Message) edited = leaving > 0 ? with_home_address(route->bus, message) : NULL;
    size_t first = edited ? leaving : 0;
    publication->awaits_commit |= queue_add(queues, first, edited, publication->together);
    if (count > first)
        publication->awaits_commit |=
            queue_add(queues + first, count - first, message, publication->together);
}

static bool reserve(Send send, const Publication *publication, GPtrArray *reserved, GError **error)
{
    if (!find_queues(send, publication, error))
        return false;
    const Broker *broker = send.route->bus->broker;
    const GPtrArray *matches = broker->matches;
    MemoryBudget *budget = broker->budget;
    if (reserved->len == 0)
        budget->promised = 0;
    if (!publication->together && needs_disk(broker, send.message) &&
        !budget_may_store(budget, budget->promised += send.message->size, error))
        return false;
    for (guint i = 0; i < matches->len; i++) {
        Queue *queue = matches->pdata[i];
        queue->reserved_bytes += message_size(send.message);
        if (queue->reserved++ == 0)
            g_ptr_array_add(reserved, queue);
    }
    return true;
}

static bool check_not_refused(const Mediation *mediation, GError **error)
{
    const GError *refusal = mediation->refusal;
    return refusal == NULL || bus_fail(error, refusal->code, "%s", refusal->message);
}

static bool reserve_all(const Mediation *mediation, const Publication *publication,
                        GPtrArray *reserved, GError **error)
{
    if (!check_not_refused(mediation, error))
        return false;
    for (guint i = 0; i < mediation->count; i++)
        if (!reserve(mediation_send(mediation, i), publication, reserved, error))
            return false;
    return true;
}

/* Whether all its sends can be made. A single one is then ready for make_send. */
static bool check_mediation(const Mediation *mediation, const Publication *publication,
                            GError **error)
{
    if (mediation->count == 1 && mediation->refusal == NULL)
        return check_send(mediation->first, publication, error);
    g_autoptr(GPtrArray) reserved = g_ptr_array_new();
    bool possible = reserve_all(mediation, publication, reserved, error);
    publish_release(reserved);
    return possible;
}

static bool publish_mediated(Send send, Publication *publication, GError **error)
{
    fill_envelope(send);
    g_auto(Mediation) mediation = {0};
    mediate(send.route, send.message, &mediation);
    if (!check_mediation(&mediation, publication, error))
        return false;
    mediation_report(&mediation, send.route, send.message);
    publication->together |= mediation.count > 1;
    for (guint i = 0; i < mediation.count; i++) {
        if (mediation.count > 1 && !check_send(mediation_send(&mediation, i), publication, error))
            return false;
        make_send(mediation_send(&mediation, i), publication);
    }
    if (send.message->body != NULL)
        conversions_forget(send.route->bus->broker->conversions, send.message);
    return true;
}

bool publish_prepare(Route *route, Message *message, GError **error)
{
    if (message->body == NULL || route->mediators == NULL)
        return true;
    fill_envelope((Send){.route = route, .message = message});
    g_auto(Mediation) mediation = {0};
    mediate(route, message, &mediation);
    return check_not_refused(&mediation, error);
}

bool publish(Route *route, Message *message, Publication *publication, GError **error)
{
    Send send = {.route = route, .message = message};
    if (G_UNLIKELY(route->mediators != NULL) && !publication->unmediated && !publication->rerouted)
        return publish_mediated(send, publication, error);
    if (!check_send(send, publication, error))
        return false;
    make_send(send, publication);
    return true;
}

bool publish_reserve(Route *route, Message *message, const char *client, GPtrArray *reserved,
                     GError **error)
{
    Send send = {.route = route, .message = message};
    Publication publication = {.client = client};
    if (route->mediators == NULL)
        return reserve(send, &publication, reserved, error);
    fill_envelope(send);
    g_auto(Mediation) mediation = {0};
    mediate(route, message, &mediation);
    return reserve_all(&mediation, &publication, reserved, error);
}

void publish_release(const GPtrArray *reserved)
{
    for (guint i = 0; i < reserved->len; i++) {
        Queue *queue = reserved->pdata[i];
        queue->reserved = queue->reserved_bytes = 0;
    }
}

uint32_t publish_queue_room(const Queue *queue, const Policy *policy)
{
    int64_t depth = (int64_t)queue_depth(queue), bytes = (int64_t)queue->entries.bytes;
    int64_t room = policy->max_depth < 0 ? UINT32_MAX : policy->max_depth - depth;
    if (policy->max_size >= 0 && bytes > 0)
        room = MIN(room, (policy->max_size - bytes) / MAX(bytes / depth, 1));
    return (uint32_t)CLAMP(room, 0, (int64_t)UINT32_MAX);
}

uint32_t publish_room(Route *route)
{
    if ((route->policy.max_depth < 0 && route->policy.max_size < 0) || route->mediators != NULL ||
        (route->destination != NULL && route->destination->queue == NULL))
        return UINT32_MAX;
    if (route->destination == NULL && xmitq_for(route, NULL) == NULL)
        return 0;
    const Queue *queue = route->destination ? queue_for_new_messages(route->destination->queue)
                                            : route->xmitq->queue;
    return publish_queue_room(queue, &route->policy);
}

bool publish_await_room(const Route *route, Waiter *waiter)
{
    Queue *queue = route->destination ? route->destination->queue
                   : route->xmitq     ? route->xmitq->queue
                                      : NULL;
    if (queue != NULL)
        queue_await_room(queue_for_new_messages(queue), waiter);
    return queue != NULL;
}

char *publish_seen_name(const Destination *space, const Subscription *subscription)
{
    return subscription ? g_strdup_printf("%s/%s/%" G_GUINT64_FORMAT, space->bus->name, space->name,
                                          subscription->queue->id)
                        : g_strconcat(space->bus->name, "/", space->name, NULL);
}
