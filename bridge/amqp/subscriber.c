/* A link that a client receives on: from a queue, as a browser, or through a subscription. */
#include "bridge/amqp/client.h"
#include "bridge/amqp/outlet.h"
#include "bridge/log.h"
#include "busmodel/subscription.h"

typedef struct {
    Outlet outlet;
    Client *client;
    Clues clues; /* Its address is Proton's. */
    Subscription *subscription;
    Destination *temporary; /* Made by this link, and ends with it. */
    bool by_name;           /* It named no source, which is how JMS unsubscribes. */
    Waiter opening;
    GList link;
} Subscriber;

typedef struct {
    char *selector;
    bool no_local;
} Filters;

static void filters_clear(Filters *filters)
{
    g_free(filters->selector);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Filters, filters_clear)

static void subscriber_prepare(Outlet *outlet, Departure *departure)
{
    const Subscription *subscription = OWNER_OF(outlet, Subscriber, outlet)->subscription;
    if (subscription == NULL || subscription_syntax(subscription) != TOPIC_SYNTAX_MQLIGHT)
        return;
    /* The Java client parses `to` as a URI and the Node client does not. Only Node asks for mixed.
     */
    g_autoptr(Message) original = departure->message;
    departure->message = mqlight_adapt(
        original, pn_link_remote_snd_settle_mode(outlet->endpoint.link) != PN_SND_MIXED);
}

static void subscriber_verdict(Outlet *outlet, Entry *entry, const Verdict *verdict)
{
    Transaction *transaction =
        verdict->transaction
            ? client_transaction(OWNER_OF(outlet, Subscriber, outlet)->client, verdict->transaction)
            : NULL;
    if (transaction != NULL)
        transaction_settle(transaction, &outlet->consumer, entry, verdict->outcome);
    else if (verdict->transaction != 0)
        consumer_settle(&outlet->consumer, entry, OUTCOME_FAILED, NULL);
    else
        consumer_settle(&outlet->consumer, entry, verdict->outcome,
                        verdict->description ? verdict->description : verdict->condition);
}

static void subscriber_ended(Outlet *outlet, Ending ending, const pn_condition_t *why,
                             GError **error)
{
    Subscriber *subscriber = OWNER_OF(outlet, Subscriber, outlet);
    Subscription *subscription = outlet->evicted ? NULL : subscriber->subscription;
    bool closed = ending == ENDING_CLOSED;
    waiter_cancel(&subscriber->opening);
    list_leave(&subscriber->client->subscribers, &subscriber->link);
    if (subscriber->by_name && closed &&
        (subscription == NULL || subscription->queue->consumers.length > 0))
        bus_fail(error, BUS_ERROR_IN_USE, "the subscription has a subscriber, so it stays");
    else if (subscriber->by_name && closed)
        subscription_delete(subscription, "it was unsubscribed");
    else if (subscription != NULL)
        subscription_leave(subscription, closed);
    g_clear_pointer(&subscriber->temporary, temporary_delete);
    g_free(subscriber);
}

static void open_link(Waiter *waiter)
{
    Subscriber *subscriber = OWNER_OF(waiter, Subscriber, opening);
    pn_link_open(subscriber->outlet.endpoint.link);
    outlet_hold(&subscriber->outlet, false);
    connection_touch(subscriber->client->connection);
}

/* Reads the filters that we apply, and echoes only those. */
static bool read_filters(const Subscriber *subscriber, const Terminus *source, bool topic,
                         Filters *filters, GError **error)
{
    const Limits *limits = subscriber->client->connection->network->limits;
    g_autoptr(GByteArray) echo = g_byte_array_new();
    size_t start = wire_open(echo, WIRE_MAP);
    uint32_t count = 0;
    WireItems items = wire_items(&source->fields[SOURCE_FILTER]);
    for (WireValue key, value; wire_items_next(&items, &key) && wire_items_next(&items, &value);) {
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
        wire_put_raw(echo, key.encoded);
        wire_put_raw(echo, value.encoded);
        count += 2;
    }
    wire_close(echo, start, count);
    pn_data_t *reply = pn_terminus_filter(pn_link_source(subscriber->outlet.endpoint.link));
    pn_data_clear(reply);
    if (count > 0)
        pn_data_decode(reply, (const char *)echo->data, echo->len);
    return true;
}

/* Which subscription a topic source means. Returns its name, which `request` borrows. */
static char *identify(const Subscriber *subscriber, const Terminus *source, const Address *address,
                      SubscriptionRequest *request)
{
    const char *link_name = pn_link_name(subscriber->outlet.endpoint.link);
    bool durable = source->fields[TERMINUS_DURABLE].natural > 0 &&
                   bytes_equal(source->fields[TERMINUS_EXPIRY].content, bytes_of("never"));
    request->client = subscriber->client->id;
    if (address->prefix == PREFIX_PRIVATE || address->prefix == PREFIX_SHARE) {
        request->ttl = (uint32_t)MIN(source->fields[TERMINUS_TIMEOUT].natural, UINT32_MAX);
        request->kind = address->share ? SUBSCRIPTION_MQLIGHT_SHARED : SUBSCRIPTION_MQLIGHT_PRIVATE;
        request->client = address->share ? "" : request->client;
        return address->share ? g_strconcat(address->share, ":", address->name, NULL)
                              : g_strdup(address->name);
    }
    if (address->prefix == PREFIX_DSUB) {
        request->kind = SUBSCRIPTION_DSUB;
        request->client = "";
    } else if (wire_has_symbol(source->capabilities, "shared")) {
        request->kind = durable ? SUBSCRIPTION_SHARED_DURABLE : SUBSCRIPTION_SHARED_VOLATILE;
        request->client = wire_has_symbol(source->capabilities, "global") ? "" : request->client;
        return g_strndup(link_name, strcspn(link_name, "|"));
    } else {
        request->kind = durable ? SUBSCRIPTION_DURABLE : SUBSCRIPTION_TEMPORARY;
    }
    return g_strdup(link_name);
}

static bool start(Subscriber *subscriber, Queue *queue, Selector *selector, GError **error)
{
    Connection *connection = subscriber->client->connection;
    subscriber->outlet.held = true;
    if (!outlet_start(&subscriber->outlet, queue, selector, error))
        return false;
    /* A subscriber may rely on a lasting subscription as soon as it has our attach. */
    if (subscriber->subscription != NULL && queue->durable)
        broker_after_commit(connection->network->broker, &subscriber->opening);
    else
        open_link(&subscriber->opening);
    return true;
}

static Route *resolve(const Subscriber *subscriber, GError **error)
{
    Connection *connection = subscriber->client->connection;
    g_autoptr(Route) route =
        route_resolve(connection->bus, &connection->identity, &subscriber->clues, error);
    if (route != NULL && route->destination->creator != NULL &&
        route->destination->creator != subscriber->client) {
        bus_fail(error, BUS_ERROR_NOT_ALLOWED,
                 "only the connection that made '%s' may consume from it",
                 route->destination->name);
        return NULL;
    }
    return g_steal_pointer(&route);
}

static bool attach_to_source(Subscriber *subscriber, const Terminus *source, GError **error)
{
    Client *client = subscriber->client;
    Outlet *outlet = &subscriber->outlet;
    pn_link_t *link = outlet->endpoint.link;
    pn_terminus_t *reply = pn_link_source(link);
    pn_terminus_copy(reply, pn_link_remote_source(link));
    if (wire_is_true(&source->fields[TERMINUS_DYNAMIC]) &&
        (subscriber->temporary = terminus_create(client, source, reply, error)) == NULL)
        return false;
    bool copies = bytes_equal(source->fields[SOURCE_DISTRIBUTION].content, bytes_of("copy"));
    subscriber->clues = (Clues){.role = copies ? ROLE_BROWSE : ROLE_RECEIVE,
                                .capability = source->type,
                                .address = pn_terminus_get_address(reply)};
    g_autoptr(Route) route = resolve(subscriber, error);
    g_auto(Filters) filters = {0};
    if (route == NULL || !read_filters(subscriber, source, route->topic != NULL, &filters, error))
        return false;
    if (route->warning != NULL)
        log_connection(G_LOG_LEVEL_WARNING, client->connection->id, pn_link_name(link), "%s",
                       route->warning);
    if (route->policy.receive_allowed == 0)
        log_connection(G_LOG_LEVEL_WARNING, client->connection->id, pn_link_name(link),
                       "'%s' delivers nothing while it has receive_allowed: false",
                       subscriber->clues.address);
    outlet->consumer.overrides = route->overrides;
    outlet->default_outcome = outcome_of(&source->fields[SOURCE_DEFAULT_OUTCOME], OUTCOME_ACCEPTED);

    if (route->topic == NULL) {
        Selector *selector = filters.selector ? selector_compile(filters.selector, error) : NULL;
        outlet->consumer.browser = copies;
        return (filters.selector == NULL || selector != NULL) &&
               start(subscriber, route->destination->queue, selector, error);
    }
    SubscriptionRequest request = {.address = subscriber->clues.address,
                                   .selector = filters.selector,
                                   .no_local = filters.no_local ? client->id : NULL,
                                   .who = &client->connection->identity};
    g_autofree char *name = identify(subscriber, source, &route->address, &request);
    request.name = name;
    subscriber->subscription = subscription_open(route, &request, error);
    return subscriber->subscription != NULL &&
           start(subscriber, subscriber->subscription->queue, NULL, error);
}

static Subscription *find_by_link_name(const Client *client, const char *link_name)
{
    const Bus *bus = client->connection->bus;
    g_autofree char *name = g_strndup(link_name, strcspn(link_name, "|"));
    bool global = g_str_has_prefix(link_name + strlen(name), "|global");
    Subscription *found = subscription_find(bus, SUBSCRIPTION_DURABLE, global ? "" : client->id,
                                            global ? name : link_name);
    return found ? found : subscription_find(bus, SUBSCRIPTION_DSUB, "", global ? name : link_name);
}

/* Answers with the stored source. The client then consumes, or closes the link to unsubscribe. */
static bool attach_by_name(Subscriber *subscriber, GError **error)
{
    pn_link_t *link = subscriber->outlet.endpoint.link;
    Subscription *subscription = find_by_link_name(subscriber->client, pn_link_name(link));
    if (subscription == NULL)
        return bus_fail(error, BUS_ERROR_NOT_FOUND,
                        "the link has no source address, and no durable subscription is named '%s'",
                        pn_link_name(link));
    pn_terminus_t *reply = pn_link_source(link);
    pn_terminus_set_type(reply, PN_SOURCE);
    pn_terminus_set_address(reply, subscription->address);
    pn_terminus_set_durability(reply, PN_DELIVERIES);
    pn_terminus_set_expiry_policy(reply, PN_EXPIRE_NEVER);
    pn_data_fill(pn_terminus_capabilities(reply), "@T[s]", PN_SYMBOL, "topic");
    if (subscription->selector != NULL)
        pn_data_fill(pn_terminus_filter(reply), "{sDLS}", "jms-selector", AMQP_SELECTOR_FILTER,
                     selector_text(subscription->selector));

    subscriber->clues = (Clues){
        .role = ROLE_RECEIVE, .capability = TYPE_TOPIC, .address = pn_terminus_get_address(reply)};
    if (!subscription_check_owner(subscription, &subscriber->client->connection->identity, error))
        return false;
    g_autoptr(Route) route = resolve(subscriber, error);
    if (route == NULL)
        return false;
    subscriber->by_name = true;
    if (subscription->queue->consumers.length > 0) {
        pn_link_open(link);
        return true;
    }
    subscriber->subscription = subscription;
    subscriber->outlet.consumer.overrides = route->overrides;
    return start(subscriber, subscription->queue, NULL, error);
}

bool subscriber_attach(Client *client, pn_link_t *link, GError **error)
{
    static const OutletCalls CALLS = {
        .prepare = subscriber_prepare, .verdict = subscriber_verdict, .ended = subscriber_ended};
    Subscriber *subscriber = g_new0(Subscriber, 1);
    subscriber->client = client;
    subscriber->opening.wake = open_link;
    list_join(&client->subscribers, &subscriber->link, subscriber);
    outlet_bind(&subscriber->outlet, &CALLS, client->connection, link);
    subscriber->outlet.presettled = pn_link_remote_snd_settle_mode(link) == PN_SND_SETTLED;
    subscriber->outlet.counts_loss = true;

    Terminus source;
    terminus_read(client->connection, true, &source);
    bool named = source.fields[TERMINUS_ADDRESS].type != WIRE_NULL ||
                 wire_is_true(&source.fields[TERMINUS_DYNAMIC]);
    return named ? attach_to_source(subscriber, &source, error) : attach_by_name(subscriber, error);
}

/* Whether its source still leads where it did, and its user may still consume there. */
static bool review(Subscriber *subscriber, GError **error)
{
    Consumer *consumer = &subscriber->outlet.consumer;
    g_autoptr(Route) route = resolve(subscriber, error);
    if (route == NULL)
        return false;
    if (route->destination !=
        (subscriber->subscription ? subscriber->subscription->space : consumer->queue->destination))
        return bus_fail(error, BUS_ERROR_NOT_FOUND,
                        "'%s' leads to another destination now; attach again",
                        subscriber->clues.address);
    consumer->overrides = route->overrides;
    outlet_hold(&subscriber->outlet, true);
    outlet_hold(&subscriber->outlet, subscriber->opening.list != NULL);
    return true;
}

void subscribers_review(Client *client)
{
    for (GList *link = client->subscribers.head; link != NULL;) {
        Subscriber *subscriber = link->data;
        g_autoptr(GError) error = NULL;
        link = link->next;
        if (subscriber->outlet.consumer.queue == NULL || review(subscriber, &error))
            continue;
        bool ends_others = subscriber->temporary != NULL;
        endpoint_close(&subscriber->outlet.endpoint, G_LOG_LEVEL_WARNING,
                       connection_condition(client->connection, error), error->message);
        if (ends_others)
            link = client->subscribers.head;
    }
}
