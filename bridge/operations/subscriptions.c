/* bridge/operations/subscriptions.c: lists, shows, creates and deletes subscriptions. */
#include "bridge/admin/listing.h"
#include "bridge/admin/scan.h"
#include "bridge/admin/stats.h"
#include "bridge/operations/operations.h"
#include "busmodel/mapping/interest.h"
#include "busmodel/migration/move.h"
#include "busmodel/routing/destination.h"

static json_t *subscription_row(const Subscription *subscription, Stats *stats)
{
    const Queue *queue = subscription->queue;
    json_t *row = json_object();
    row_put_number(row, "id", queue->id);
    row_put_text(row, "bus", queue->bus->name);
    row_put_text(row, "topic_space", subscription->space->name);
    row_put_text(row, "name", subscription->name);
    row_put_text(row, "client", subscription->client);
    row_put_text(row, "kind", subscription_kind_name(subscription->kind));
    row_put_text(row, "pattern", subscription->pattern);
    row_put_text(row, "selector",
                 subscription->selector ? selector_text(subscription->selector) : NULL);
    stats_add(stats, queue);
    stats_put(stats, row);
    row_put_number(row, "queue_id", queue->id);
    return row;
}

static json_t *row_for_id(const AdminCall *call, const char *id)
{
    const Queue *queue = broker_queue(call->broker, g_ascii_strtoull(id, NULL, 10));
    return queue ? subscription_row(queue->subscription, &(Stats){0}) : NULL;
}

static bool list_subscriptions(AdminCall *call, GError **error)
{
    g_autoptr(GPtrArray) buses = call_buses(call, ROLE_CONNECT, error);
    if (!buses)
        return false;
    GPtrArray *ids = g_ptr_array_new_with_free_func(g_free);
    for (guint i = 0; i < buses->len; i++) {
        g_autoptr(GPtrArray) subscriptions =
            values_by_name(((Bus *)buses->pdata[i])->subscriptions);
        for (guint j = 0; j < subscriptions->len; j++) {
            const Subscription *subscription = subscriptions->pdata[j];
            g_ptr_array_add(ids, g_strdup_printf("%" PRIu64, subscription->queue->id));
        }
    }
    return listing_start(call, ids, row_for_id);
}

const Operation subscription_list_operation = {
    .name = "subscription list",
    .summary = "List subscriptions",
    .parameters = (const Parameter[]){PARAMETER_BUS_FILTER, {0}},
    .columns = (const Column[]){{"id", "ID"},
                                {"bus", "BUS"},
                                {"topic_space", "TOPIC-SPACE"},
                                {"name", "NAME"},
                                {"client", "CLIENT"},
                                {"kind", "KIND"},
                                {"pattern", "PATTERN"},
                                STATS_COLUMNS,
                                {0}},
    .run = list_subscriptions,
};

#define PARAMETER_SUBSCRIPTION                                                                     \
    PARAMETER_WORD("subscription", "SUBSCRIPTION", "Its id, or its name if no other has the same")

static Subscription *named_subscription(const AdminCall *call, Role role, GError **error)
{
    const Bus *bus = call_bus(call, role, error);
    return bus ? lookup_subscription(bus, call_text(call, "subscription"), error) : NULL;
}

static bool show_subscription(AdminCall *call, GError **error)
{
    const Subscription *subscription = named_subscription(call, ROLE_CONNECT, error);
    if (!subscription)
        return false;
    Stats stats = {0};
    json_t *row = subscription_row(subscription, &stats);
    stats_put_priorities(&stats, row);
    row_put_text(row, "address", subscription->address);
    json_object_set_new(row, "no_local", json_boolean(subscription->no_local));
    if (!call->who || call->who->user)
        row_put_text(row, "owner", subscription->owner.user);
    if (subscription->ttl)
        row_put_number(row, "ttl_seconds", subscription->ttl);
    if (subscription->ends_at)
        row_put_number(row, "ends_in_seconds",
                       MAX(subscription->deadline - broker_monotonic(call->broker), 0) / 1000);
    if (subscription->patterns)
        json_object_set_new(row, "interest", interest_of_proxy(subscription));
    return call_answer(call, row);
}

const Operation subscription_show_operation = {
    .name = "subscription show",
    .summary = "Show a subscription",
    .parameters = (const Parameter[]){PARAMETER_SUBSCRIPTION, PARAMETER_BUS, {0}},
    .run = show_subscription,
};

static bool create_subscription(AdminCall *call, GError **error)
{
    const char *name = call_text(call, "name");
    Bus *bus = call_bus(call, ROLE_ADMINISTER, error);
    if (!bus || !name_check(DEFINITION_QUEUE, name, error))
        return false;
    const char *client = call_text(call, "client_id");
    SubscriptionKind kind = call_flag(call, "shared") ? SUBSCRIPTION_SHARED_DURABLE
                            : client                  ? SUBSCRIPTION_DURABLE
                                                      : SUBSCRIPTION_DSUB;
    if (client != NULL && *client == '\0')
        return bus_fail(error, BUS_ERROR_INVALID, "the client id is empty");
    const char *moved_from = call_text(call, "moved_from");
    const ForeignBus *old_bus = moved_from ? bus_foreign(bus, moved_from) : NULL;
    if (moved_from != NULL &&
        (old_bus == NULL || !old_bus->profile->connector || old_bus->mode != FOREIGN_INBOUND))
        return bus_fail(error, BUS_ERROR_NOT_FOUND, "--moved-from needs a foreign bus of kind jms");
    if (moved_from != NULL && client == NULL)
        return bus_fail(error, BUS_ERROR_INVALID,
                        "--moved-from needs the subscription's --client-id");
    if (subscription_find(bus, kind, client, name))
        return bus_fail(error, BUS_ERROR_IN_USE, "subscription '%s' exists already", name);

    RouteRequest route_request = {
        .role = ROLE_RECEIVE, .capability = TYPE_TOPIC, .address = call_text(call, "topic")};
    g_autoptr(Route) route = route_resolve(bus, call->who, &route_request, error);
    SubscriptionRequest request = {.kind = kind,
                                   .client = client,
                                   .name = name,
                                   .address = route_request.address,
                                   .selector = call_text(call, "selector"),
                                   .who = call->who};
    Subscription *subscription = route ? subscription_open(route, &request, error) : NULL;
    if (subscription != NULL && old_bus != NULL)
        move_subscription(subscription, old_bus);
    return subscription &&
           call_answer_summary(call, "Created subscription '%s' to '%s' in topic space '%s'", name,
                               subscription->pattern, subscription->space->name);
}

const Operation subscription_create_operation = {
    .name = "subscription create",
    .summary = "Start a durable subscription ahead of its subscriber",
    .details = "With --client-id or --shared, a JMS subscriber resumes it by NAME. Otherwise a "
               "receiver does whose link is named NAME and whose source is dsub://TOPIC.",
    .traits = OPERATION_CHANGES,
    .parameters =
        (const Parameter[]){
            PARAMETER_WORD("name", "NAME", "The subscription"),
            PARAMETER_WORD("topic", "TOPIC", "The address of a topic or pattern"),
            PARAMETER_BUS,
            PARAMETER_SELECTOR,
            {.name = "client_id",
             .placeholder = "ID",
             .help = "The JMS client id of its subscriber"},
            {.name = "moved_from",
             .placeholder = "BUS",
             .help = "Take over the messages of the same subscription on this old bus"},
            {.name = "shared", .type = PARAMETER_FLAG, .help = "Several subscribers may share it"},
            {0}},
    .run = create_subscription,
};

static bool finish_delete(AdminCall *call, GError **error)
{
    const Scan *scan = call->state;
    const Queue *queue =
        broker_queue(call->broker, g_array_index(scan->queues, uint64_t, scan->queues->len - 1));
    g_autoptr(GPtrArray) left = queue ? subscription_queues(queue->subscription) : NULL;
    uint64_t messages = scan->visited + (left ? queues_depth(left) : 0);
    if (!scan_check_deletable(scan, error))
        return false;
    if (queue)
        subscription_delete(queue->subscription, "an administrator deleted the subscription");
    call_answer_summary(call, "Deleted %s with %" PRIu64 " message%s", scan->label, messages,
                        plural(messages));
    row_put_number(call->result, "messages", messages);
    return true;
}

static bool delete_subscription(AdminCall *call, GError **error)
{
    static const ScanCalls calls = {
        .skips_taken = true, .visit = scan_remove, .finish = finish_delete};
    const Subscription *subscription = named_subscription(call, ROLE_ADMINISTER, error);
    Scan *scan = subscription ? scan_new(call, subscription->queue->label, error) : NULL;
    if (!scan)
        return false;
    scan_add_queues(scan, subscription_queues(subscription));
    if (!scan_check_deletable(scan, error))
        return false;
    if (call_flag(call, "force"))
        return scan_start(scan, &calls);
    return call_ask(call, scan->total, "Delete %s with %" PRIu64 " message%s?", scan->label,
                    scan->total, plural(scan->total));
}

const Operation subscription_delete_operation = {
    .name = "subscription delete",
    .summary = "End a subscription, with its messages",
    .details = "Its subscribers are detached.",
    .traits = OPERATION_CHANGES | OPERATION_CONFIRMS,
    .parameters = (const Parameter[]){PARAMETER_SUBSCRIPTION, PARAMETER_BUS, PARAMETER_FORCE, {0}},
    .run = delete_subscription,
};
