/* A link that a client receives on: from a queue, as a browser, or through a subscription. */
#include "bridge/amqp/outgoing_link.h"
#include "bridge/base/log.h"
#include "bridge/client/client.h"
#include "busmodel/bus/annotations.h"
#include "busmodel/routing/destination.h"
#include "busmodel/routing/subscription_identity.h"

/* The Node client of MQ Light always states this max-message-size, and takes any size. */
enum { MQLIGHT_NOMINAL_SIZE = 10000 };

typedef struct {
    OutgoingLink outgoing;
    Client *client;
    RouteRequest route_request; /* Its address is the link's. */
    Subscription *subscription;
    Destination *temporary; /* Made by this link, and ends with it. */
    bool by_name;           /* It named no source, which is how JMS unsubscribes. */
    Waiter opening;
    GList node;
} ClientConsumer;

typedef struct {
    char *selector;
    bool no_local;
    WireMap applied; /* For our attach. */
} Filters;

static void filters_clear(Filters *filters)
{
    g_free(filters->selector);
    wire_map_clear(&filters->applied);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Filters, filters_clear)

static bool is_mqlight(const Subscription *subscription)
{
    return subscription != NULL && subscription_syntax(subscription) == TOPIC_SYNTAX_MQLIGHT;
}

static void on_prepare(OutgoingLink *outgoing, OutgoingMessage *prepared)
{
    const Subscription *subscription = OWNER_OF(outgoing, ClientConsumer, outgoing)->subscription;
    if (!is_mqlight(subscription))
        return;
    /* The Java client parses `to` as a URI and the Node client does not. Only Node asks for mixed.
     */
    g_autoptr(Message) original = prepared->message;
    prepared->message = mqlight_adapt(original, outgoing->link.settle_mode != SEND_MIXED);
}

static void on_disposition(OutgoingLink *outgoing, Entry *entry, const Disposition *disposition)
{
    const AmqpLink *link = &outgoing->link;
    g_autoptr(GError) unmerged = NULL;
    if (disposition->state == AMQP_MODIFIED &&
        !annotations_add(link->connection->network->broker, outgoing->consumer.queue->id, entry->id,
                         &disposition->annotations, &unmerged))
        log_connection(G_LOG_LEVEL_WARNING, link->connection->id, link->name,
                       "ignored the annotations of a modified outcome: %s", unmerged->message);

    Transaction *transaction =
        disposition->transaction
            ? client_transaction(OWNER_OF(outgoing, ClientConsumer, outgoing)->client,
                                 disposition->transaction)
            : NULL;
    if (transaction != NULL)
        transaction_settle(transaction, &outgoing->consumer, entry, disposition->outcome);
    else if (disposition->transaction != 0)
        consumer_settle(&outgoing->consumer, entry, OUTCOME_FAILED, NULL);
    else
        consumer_settle(&outgoing->consumer, entry, disposition->outcome,
                        disposition->description ? disposition->description
                                                 : disposition->condition);
}

static void on_ended(OutgoingLink *outgoing, DetachCause cause, const Condition *why,
                     GError **error)
{
    ClientConsumer *client_consumer = OWNER_OF(outgoing, ClientConsumer, outgoing);
    Subscription *subscription = outgoing->evicted ? NULL : client_consumer->subscription;
    bool closed = cause == DETACH_CLOSED;
    waiter_cancel(&client_consumer->opening);
    list_leave(&client_consumer->client->consumers, &client_consumer->node);
    if (client_consumer->by_name && closed &&
        (subscription == NULL || subscription->queue->consumers.length > 0))
        bus_fail(error, BUS_ERROR_IN_USE, "the subscription has a subscriber, so it stays");
    else if (client_consumer->by_name && closed)
        subscription_delete(subscription, "it was unsubscribed");
    else if (subscription != NULL)
        subscription_leave(subscription, closed);
    g_clear_pointer(&client_consumer->temporary, temporary_delete);
    g_free(client_consumer);
}

static void open_link(Waiter *waiter)
{
    ClientConsumer *client_consumer = OWNER_OF(waiter, ClientConsumer, opening);
    amqp_link_open(&client_consumer->outgoing.link);
    outgoing_link_suspend(&client_consumer->outgoing, false);
}

/* Reads the filters that we apply. Only those may be repeated in our attach. */
static bool read_filters(const ClientConsumer *client_consumer, const Terminus *source, bool topic,
                         Filters *filters, GError **error)
{
    const Limits *limits = client_consumer->client->connection->network->limits;

    WireItems items = wire_items(&source->filter);
    for (WireValue key, value; wire_items_next(&items, &key) && wire_items_next(&items, &value);) {
        if (!wire_is_text(&key))
            continue;
        if (value.descriptor == AMQP_SELECTOR_FILTER) {
            if (!wire_is_text(&value) || filters->selector != NULL)
                return bus_fail(error, BUS_ERROR_INVALID,
                                "a source may have one selector, which is a string");
            if (value.content.size > (size_t)limits->selector_length)
                return bus_fail(error, BUS_ERROR_LIMIT,
                                "the selector is longer than %" G_GINT64_FORMAT
                                " bytes (limits.selector_length)",
                                limits->selector_length);
            filters->selector = bytes_dup_text(value.content);
            if (filters->selector[strspn(filters->selector, " \t\r\n\f")] == '\0')
                g_clear_pointer(&filters->selector, g_free);
        } else if (value.descriptor == AMQP_NO_LOCAL_FILTER && topic) {
            filters->no_local = true;
        } else {
            continue;
        }
        g_autofree char *name = bytes_dup_text(key.content);
        wire_put_value(wire_map_add(&filters->applied, name), &value);
    }
    return true;
}

static bool start(ClientConsumer *client_consumer, Queue *queue, Selector *selector, GError **error)
{
    Connection *connection = client_consumer->client->connection;
    client_consumer->outgoing.suspended = true;
    client_consumer->outgoing.needs_value = is_mqlight(client_consumer->subscription);
    if (!outgoing_link_start(&client_consumer->outgoing, queue, selector, error))
        return false;
    /* A subscriber may rely on a lasting subscription as soon as it has our attach. */
    if (client_consumer->subscription != NULL && queue->durable)
        commit_after(broker_commits(connection->network->broker), &client_consumer->opening);
    else
        open_link(&client_consumer->opening);
    return true;
}

static Route *resolve(const ClientConsumer *client_consumer, GError **error)
{
    Connection *connection = client_consumer->client->connection;
    g_autoptr(Route) route = route_resolve(connection->bus, &connection->identity,
                                           &client_consumer->route_request, error);
    if (route != NULL && route->destination->creator != NULL &&
        route->destination->creator != client_consumer->client) {
        bus_fail(error, BUS_ERROR_NOT_ALLOWED,
                 "only the connection that made '%s' may consume from it",
                 route->destination->name);
        return NULL;
    }
    return g_steal_pointer(&route);
}

/* Proton settles with no outcome what its application never saw, so that must mean released. MQ
 * Light confirms that way, though. */
static void choose_default_outcome(ClientConsumer *client_consumer, Terminus *source, bool mqlight)
{
    OutgoingLink *outgoing = &client_consumer->outgoing;
    uint64_t stated = source->default_outcome.descriptor;
    if (stated < AMQP_ACCEPTED || stated > AMQP_MODIFIED)
        source->default_outcome = mqlight ? (WireValue){0} : RELEASED_OUTCOME;
    outgoing->link.default_outcome = outcome_of(&source->default_outcome, OUTCOME_ACCEPTED);

    /* A whole prefetch is marked, but not blamed: that would make dead letters of it. */
    Outcome final = outcome_of(&source->default_outcome, OUTCOME_RELEASED);
    if (final != OUTCOME_FAILED && final != OUTCOME_FAILED_HERE)
        outgoing->final_outcome = final;
    else if (!client_consumer->client->settles_all_seen)
        outgoing->final_outcome = OUTCOME_INTERRUPTED;
}

static bool attach_to_source(ClientConsumer *client_consumer, Terminus *source, GError **error)
{
    Client *client = client_consumer->client;
    OutgoingLink *outgoing = &client_consumer->outgoing;
    AmqpLink *link = &outgoing->link;
    if (!terminus_create(client, source, true, &client_consumer->temporary, error))
        return false;
    amqp_link_set_terminus(link, source);
    client_consumer->route_request =
        (RouteRequest){.role = source->copies ? ROLE_BROWSE : ROLE_RECEIVE,
                       .capability = terminus_type(source),
                       .address = link->address};
    g_autoptr(Route) route = resolve(client_consumer, error);
    g_auto(Filters) filters = {0};
    if (route == NULL ||
        !read_filters(client_consumer, source, route->topic != NULL, &filters, error))
        return false;
    source->filter = wire_map_value(&filters.applied);
    choose_default_outcome(client_consumer, source, address_is_mqlight(&route->address));
    amqp_link_set_terminus(link, source);
    if (address_is_mqlight(&route->address) && link->max_message_size == MQLIGHT_NOMINAL_SIZE)
        link->max_message_size = 0;
    if (route->warning != NULL)
        log_connection(G_LOG_LEVEL_WARNING, client->connection->id, link->name, "%s",
                       route->warning);
    if (route->policy.receive_allowed == 0)
        log_connection(G_LOG_LEVEL_WARNING, client->connection->id, link->name,
                       "'%s' delivers nothing while it has receive_allowed: false",
                       client_consumer->route_request.address);
    outgoing->consumer.overrides = route->overrides;

    if (route->topic == NULL) {
        Selector *selector = filters.selector ? selector_compile(filters.selector, error) : NULL;
        outgoing->consumer.browser = source->copies;
        return (filters.selector == NULL || selector != NULL) &&
               start(client_consumer, route->destination->queue, selector, error);
    }
    SubscriptionRequest request = {.address = client_consumer->route_request.address,
                                   .selector = filters.selector,
                                   .no_local = filters.no_local ? client->id : NULL,
                                   .joins = client->shares_id,
                                   .who = &client->connection->identity};
    SubscriberLink subscriber = {.client = client->id,
                                 .link_name = link->name,
                                 .capability = terminus_type(source),
                                 .durable = source->durable > 0 && source->expiry == EXPIRY_NEVER,
                                 .shared = wire_has_symbol(&source->capabilities, "shared"),
                                 .global = wire_has_symbol(&source->capabilities, "global"),
                                 .timeout = source->timeout};
    G_GNUC_UNUSED g_autofree char *name =
        subscription_identify(&route->address, &subscriber, &request);
    client_consumer->subscription = subscription_open(route, &request, error);
    return client_consumer->subscription != NULL &&
           start(client_consumer, client_consumer->subscription->queue, NULL, error);
}

/* Answers with the stored source. The client then consumes, or closes the link to unsubscribe. */
static bool attach_by_name(ClientConsumer *client_consumer, GError **error)
{
    AmqpLink *link = &client_consumer->outgoing.link;
    Subscription *subscription =
        subscription_of_link_name(link->connection->bus, client_consumer->client->id, link->name);
    if (subscription == NULL)
        return bus_fail(error, BUS_ERROR_NOT_FOUND,
                        "the link has no source address, and no durable subscription is named '%s'",
                        link->name);
    g_auto(WireMap) filter = {0};
    if (subscription->selector != NULL)
        filter_put_selector(&filter, selector_text(subscription->selector));
    link->default_outcome = OUTCOME_RELEASED;
    amqp_link_set_terminus(link, &(Terminus){.address = subscription->address,
                                             .default_outcome = RELEASED_OUTCOME,
                                             .durable = DURABLE_UNSETTLED_STATE,
                                             .expiry = EXPIRY_NEVER,
                                             .own_capabilities = "topic",
                                             .filter = wire_map_value(&filter)});

    client_consumer->route_request =
        (RouteRequest){.role = ROLE_RECEIVE, .capability = TYPE_TOPIC, .address = link->address};
    if (!subscription_check_owner(subscription, &client_consumer->client->connection->identity,
                                  error))
        return false;
    g_autoptr(Route) route = resolve(client_consumer, error);
    if (route == NULL)
        return false;
    client_consumer->by_name = true;
    if (subscription->queue->consumers.length > 0) {
        amqp_link_open(link);
        return true;
    }
    client_consumer->subscription = subscription;
    client_consumer->outgoing.consumer.overrides = route->overrides;
    return start(client_consumer, subscription->queue, NULL, error);
}

bool client_consumer_attach(Client *client, const Attach *attach, GError **error)
{
    static const OutgoingLinkCalls CALLS = {
        .prepare = on_prepare, .disposition = on_disposition, .ended = on_ended};
    ClientConsumer *client_consumer = g_new0(ClientConsumer, 1);
    client_consumer->client = client;
    client_consumer->opening.wake = open_link;
    list_join(&client->consumers, &client_consumer->node, client_consumer);
    outgoing_link_bind(&client_consumer->outgoing, &CALLS, client->connection, attach);
    client_consumer->outgoing.presettled = attach->settle_mode == SEND_SETTLED;
    client_consumer->outgoing.consumer.application = &client->application;

    Terminus source = attach->source;
    bool named = source.address != NULL || source.dynamic;
    /* A link that is stolen leaves a queue first, which may allow one consumer; but a subscription
     * last, which may end with its last subscriber. */
    AmqpLink *link = &client_consumer->outgoing.link, *older = amqp_link_namesake(link);
    if (named && older != NULL &&
        OWNER_OF(older, ClientConsumer, outgoing.link)->subscription == NULL)
        amqp_link_take_name(link);
    if (!(named ? attach_to_source(client_consumer, &source, error)
                : attach_by_name(client_consumer, error)))
        return false;
    if (client_consumer->outgoing.consumer.queue != NULL)
        amqp_link_take_name(link);
    return true;
}

/* Whether its source still leads where it did, and its user may still consume there. */
static bool review(ClientConsumer *client_consumer, GError **error)
{
    Consumer *consumer = &client_consumer->outgoing.consumer;
    g_autoptr(Route) route = resolve(client_consumer, error);
    if (route == NULL)
        return false;
    if (route->destination != (client_consumer->subscription ? client_consumer->subscription->space
                                                             : consumer->queue->destination))
        return bus_fail(error, BUS_ERROR_NOT_FOUND,
                        "'%s' leads to another destination now; attach again",
                        client_consumer->route_request.address);
    consumer_set_overrides(consumer, &route->overrides);
    return true;
}

void client_consumers_review(Client *client)
{
    for (GList *node = client->consumers.head; node != NULL;) {
        ClientConsumer *client_consumer = node->data;
        g_autoptr(GError) error = NULL;
        node = node->next;
        if (client_consumer->outgoing.consumer.queue == NULL || review(client_consumer, &error))
            continue;
        bool ends_others = client_consumer->temporary != NULL;
        amqp_link_close(&client_consumer->outgoing.link, G_LOG_LEVEL_WARNING,
                        connection_condition(client->connection, error), error->message);
        if (ends_others)
            node = client->consumers.head;
    }
}
