#include "busmodel/routing/subscription.h"
#include "busmodel/bus/state.h"
#include "busmodel/paging/budget.h"
#include "busmodel/routing/overflow.h"

static const struct {
    const char *name;
    char key_space; /* Kinds with the same letter share their names. */
    bool stored;
    bool single; /* One subscriber at a time. */
} KINDS[] = {
    [SUBSCRIPTION_TEMPORARY] = {"temporary", 't', false, true},
    [SUBSCRIPTION_DURABLE] = {"durable", 'd', true, true},
    [SUBSCRIPTION_DSUB] = {"dsub", 's', true, true},
    [SUBSCRIPTION_SHARED_DURABLE] = {"shared-durable", 'd', true, false},
    [SUBSCRIPTION_SHARED_VOLATILE] = {"shared-volatile", 'v', false, false},
    [SUBSCRIPTION_MQLIGHT_PRIVATE] = {"mqlight-private", 'p', true, true},
    [SUBSCRIPTION_MQLIGHT_SHARED] = {"mqlight-shared", 'h', true, false},
    [SUBSCRIPTION_PROXY] = {"proxy", 'x', true, true},
};

const char *subscription_kind_name(SubscriptionKind kind)
{
    return KINDS[kind].name;
}

static bool is_mqlight(SubscriptionKind kind)
{
    return kind == SUBSCRIPTION_MQLIGHT_PRIVATE || kind == SUBSCRIPTION_MQLIGHT_SHARED;
}

TopicSyntax subscription_syntax(const Subscription *subscription)
{
    return is_mqlight(subscription->kind) ? TOPIC_SYNTAX_MQLIGHT : TOPIC_SYNTAX_BUS;
}

static char *key_for(SubscriptionKind kind, const char *client, const char *name)
{
    client = client ? client : "";
    return g_strdup_printf("%c%zu:%s%s", KINDS[kind].key_space, strlen(client), client, name);
}

Subscription *subscription_find(const Bus *bus, SubscriptionKind kind, const char *client,
                                const char *name)
{
    g_autofree char *key = key_for(kind, client, name);
    return g_hash_table_lookup(bus->subscriptions, key);
}

static const char *selector_of(const Subscription *subscription)
{
    return subscription->selector ? selector_text(subscription->selector) : NULL;
}

static void save(const Subscription *subscription)
{
    if (!subscription->queue->durable)
        return;
    queue_put_record(
        subscription->queue, RECORD_SUBSCRIPTION,
        json_pack("{sI ss ss ss ss ss ss* ss* ss* ss* ss* sO* sb sI sI}", "id",
                  (json_int_t)subscription->queue->id, "bus", subscription->space->bus->name,
                  "space", subscription->space->name, "kind", KINDS[subscription->kind].name,
                  "client", subscription->client, "name", subscription->name, "address",
                  subscription->address, "pattern", subscription->pattern, "selector",
                  selector_of(subscription), "no_local", subscription->no_local, "user",
                  subscription->owner.user, "groups", subscription->owner.groups, "trusted",
                  subscription->trusted, "ttl", (json_int_t)subscription->ttl, "ends_at",
                  (json_int_t)subscription->ends_at));
}

static bool is_trusted(const Bus *bus, const Identity *who)
{
    return who == NULL || !access_enforced(bus->broker);
}

/* Takes `selector`. `id` is 0 for a new one. */
static Subscription *subscription_new(Destination *space, uint64_t id,
                                      const SubscriptionRequest *request, const char *pattern,
                                      Selector *selector)
{
    Bus *bus = space->bus;
    Subscription *subscription = g_new(Subscription, 1);
    *subscription = (Subscription){.kind = request->kind,
                                   .space = space,
                                   .client = g_strdup(request->client ? request->client : ""),
                                   .name = g_strdup(request->name),
                                   .address = g_strdup(request->address),
                                   .pattern = g_strdup(pattern),
                                   .selector = selector,
                                   .no_local = g_strdup(request->no_local),
                                   .owner = identity_copy(request->who),
                                   .trusted = is_trusted(bus, request->who),
                                   .ttl = request->ttl};
    subscription->queue = queue_new(bus, id, g_strdup_printf("subscription '%s'", request->name),
                                    KINDS[request->kind].stored && space->definition != NULL);
    subscription->queue->subscription = subscription;
    subscription->queue->leaves_bus = request->kind == SUBSCRIPTION_PROXY;
    queue_set_policy(subscription->queue, space->policy);
    subscription->key = request->kind == SUBSCRIPTION_TEMPORARY
                            ? g_strdup_printf("t%" G_GUINT64_FORMAT, subscription->queue->id)
                            : key_for(request->kind, request->client, request->name);
    g_hash_table_insert(bus->subscriptions, subscription->key, subscription);
    list_join(&space->subscriptions, &subscription->space_node, subscription);
    if (pattern != NULL && topic_check_pattern(pattern, subscription_syntax(subscription), NULL))
        subscription->binding = topic_tree_bind(space->topics, pattern,
                                                subscription_syntax(subscription), subscription);
    bus->broker->subscription_changed(subscription, true);
    bus->broker->subscription_count++;
    return subscription;
}

void subscription_delete(Subscription *subscription, const char *reason)
{
    Destination *space = subscription->space;
    Broker *broker = space->bus->broker;
    broker->subscription_changed(subscription, false);
    if (subscription->binding != NULL)
        topic_tree_unbind(space->topics, subscription->binding);
    g_hash_table_remove(space->bus->subscriptions, subscription->key);
    list_leave(&space->subscriptions, &subscription->space_node);
    list_leave(&broker->abandoned, &subscription->abandoned_node);
    broker->subscription_count--;
    if (subscription->queue->durable)
        queue_put_record(subscription->queue, RECORD_SUBSCRIPTION, NULL);
    queue_delete(subscription->queue, reason);

    g_clear_pointer(&subscription->selector, selector_free);
    char *texts[] = {subscription->key,     subscription->client,  subscription->name,
                     subscription->address, subscription->pattern, subscription->no_local};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        g_free(texts[i]);
    identity_clear(&subscription->owner);
    g_free(subscription);
}

bool subscription_check_owner(const Subscription *subscription, const Identity *who, GError **error)
{
    const char *owner = subscription->owner.user;
    if (who == NULL || (owner == NULL && subscription->trusted) ||
        g_strcmp0(owner, who->user) == 0 || !access_enforced(subscription->space->bus->broker))
        return true;
    return bus_fail(error, BUS_ERROR_UNAUTHORIZED, "subscription '%s' belongs to another user",
                    subscription->name);
}

/* The subscriber's address says which aliases it came through. If that does not lead to the
 * topic space now, the space's own roles decide. */
static bool owner_may_receive(const Subscription *subscription)
{
    Destination *space = subscription->space;
    const Identity *owner = &subscription->owner;
    RouteRequest request = {
        .role = ROLE_RECEIVE, .capability = TYPE_TOPIC, .address = subscription->address};
    g_autoptr(Route) route =
        request.address ? route_resolve(space->bus, NULL, &request, NULL) : NULL;

    if (route == NULL || route->destination != space)
        return access_may_receive(space->bus, owner, &space->definition, 1);
    return access_may_receive(space->bus, owner, (Definition **)route->path->pdata,
                              route->path->len);
}

bool subscription_may_receive(Subscription *subscription, const char *topic)
{
    const Destination *space = subscription->space;
    const Broker *broker = space->bus->broker;
    AccessCache *cache = &subscription->access;

    /* Only its creator can subscribe to a temporary topic, which has no definition. */
    if (space->definition == NULL || !access_enforced(broker))
        return true;
    /* One from before the first user collects for whoever resumes it, but a client that stayed
     * attached gets only what its roles allow. */
    if (subscription->trusted &&
        (subscription->kind == SUBSCRIPTION_PROXY || subscription->queue->consumers.length == 0))
        return true;
    if (!cache->known || cache->generation != broker->generation)
        *cache = (AccessCache){true, broker->generation, owner_may_receive(subscription)};
    return access_may_receive_topic(space, &subscription->owner, topic, cache->granted);
}

static Subscription *resume(Subscription *subscription, const SubscriptionRequest *request)
{
    const char *user = request->who ? request->who->user : NULL;
    if ((KINDS[subscription->kind].single && !request->joins) ||
        g_strcmp0(subscription->owner.user, user) != 0)
        queue_evict_consumers(subscription->queue, BUS_ERROR_IN_USE,
                              "a newer link took over its subscription");
    list_leave(&subscription->space->bus->broker->abandoned, &subscription->abandoned_node);

    bool trusted = is_trusted(subscription->space->bus, request->who);
    /* The groups of a user from another source are kept, as they decide while the user is away. */
    json_t *groups = request->who ? request->who->groups : NULL;
    bool same_groups =
        groups == subscription->owner.groups || json_equal(groups, subscription->owner.groups);
    if (g_strcmp0(subscription->owner.user, user) == 0 && same_groups &&
        subscription->trusted == trusted &&
        g_strcmp0(subscription->address, request->address) == 0 && subscription->ends_at == 0 &&
        subscription->ttl == request->ttl)
        return subscription;
    identity_clear(&subscription->owner);
    g_free(subscription->address);
    subscription->owner = identity_copy(request->who);
    subscription->address = g_strdup(request->address);
    subscription->trusted = trusted;
    subscription->access = (AccessCache){0};
    subscription->ttl = request->ttl;
    subscription->ends_at = 0;
    save(subscription);
    return subscription;
}

Subscription *subscription_open(const Route *route, const SubscriptionRequest *request,
                                GError **error)
{
    Destination *space = route->destination;
    Broker *broker = space->bus->broker;
    const char *pattern = request->kind == SUBSCRIPTION_PROXY ? NULL : route->topic;
    g_autoptr(Selector) selector = NULL;
    if (request->selector != NULL &&
        (selector = selector_compile(request->selector, error)) == NULL)
        return NULL;

    Subscription *existing =
        request->kind == SUBSCRIPTION_TEMPORARY
            ? NULL
            : subscription_find(space->bus, request->kind, request->client, request->name);
    if (existing != NULL) {
        if (!subscription_check_owner(existing, request->who, error))
            return NULL;
        if (existing->kind != request->kind) {
            bus_fail(error, BUS_ERROR_NOT_ALLOWED, "subscription '%s' exists already as a %s one",
                     request->name, KINDS[existing->kind].name);
            return NULL;
        }
        if (existing->ends_at != 0 && existing->deadline <= broker->monotonic) {
            subscription_delete(existing, "its ttl ran out");
        } else if (existing->space == space && g_strcmp0(existing->pattern, pattern) == 0 &&
                   g_strcmp0(selector_of(existing), request->selector) == 0 &&
                   g_strcmp0(existing->no_local, request->no_local) == 0) {
            return resume(existing, request);
        } else if (existing->queue->consumers.length > 0) {
            bus_fail(error, BUS_ERROR_IN_USE,
                     "subscription '%s' is in use with another topic or selector", request->name);
            return NULL;
        } else {
            g_warning("subscription '%s' has a new topic or selector, so its %" G_GUINT64_FORMAT
                      " waiting messages go",
                      request->name, queue_depth(existing->queue));
            subscription_delete(existing, "it was replaced");
        }
    }

    if (broker->subscription_count >= (size_t)broker->limits.subscriptions) {
        bus_fail(error, BUS_ERROR_LIMIT,
                 "there are %zu subscriptions already (limits.subscriptions)",
                 broker->subscription_count);
        return NULL;
    }
    if (KINDS[request->kind].stored && !budget_may_move(broker->budget, 0, error))
        return NULL;
    Subscription *subscription =
        subscription_new(space, 0, request, pattern, g_steal_pointer(&selector));
    save(subscription);
    return subscription;
}

static void count_down(Subscription *subscription)
{
    Broker *broker = subscription->space->bus->broker;
    list_join(&broker->abandoned, &subscription->abandoned_node, subscription);
    if (subscription->ends_at == 0) {
        subscription->ends_at = broker->now + (int64_t)subscription->ttl * 1000;
        save(subscription);
    }
    subscription->deadline = broker->monotonic + MIN(subscription->ends_at - broker->now,
                                                     (int64_t)subscription->ttl * 1000);
}

void subscription_leave(Subscription *subscription, bool closed)
{
    SubscriptionKind kind = subscription->kind;
    if (is_mqlight(kind) && closed && subscription->ttl != 0) {
        subscription->ttl = 0;
        save(subscription);
    }
    if (subscription->queue->consumers.length > 0 || kind == SUBSCRIPTION_DSUB)
        return;
    if (is_mqlight(kind) && subscription->ttl > 0)
        count_down(subscription);
    else if (is_mqlight(kind) || closed || !KINDS[kind].stored)
        subscription_delete(subscription, "its last subscriber left");
}

void subscription_check_backlog(Subscription *subscription)
{
    Broker *broker = subscription->space->bus->broker;
    const Queue *queue = overflow_depth(subscription->queue) > 0 ? subscription->queue->overflow
                                                                 : subscription->queue;
    if (!budget_is_hoarding(broker->budget, queue->entries.bytes, queue_depth(queue)))
        return;
    subscription->overgrown = true;
    list_join(&broker->abandoned, &subscription->abandoned_node, subscription);
    broker->next_sweep = broker->monotonic;
}

static void end_overgrown(Subscription *subscription)
{
    const Queue *queue = subscription->queue;
    g_autofree char *size = g_format_size_full(queue->entries.bytes, G_FORMAT_SIZE_IEC_UNITS);
    g_autofree char *reason =
        g_strdup_printf("it is not durable, and its subscriber fell %" G_GUINT64_FORMAT
                        " messages (%s) behind, which is more than its share of disk or memory",
                        queue_depth(queue), size);
    g_warning("client '%s': ended %s: %s", subscription->client, queue->label, reason);
    subscription_delete(subscription, reason);
}

void subscriptions_sweep(Broker *broker)
{
    for (GList *node = broker->abandoned.head, *next; node != NULL; node = next) {
        Subscription *subscription = node->data;
        next = node->next;
        if (subscription->overgrown)
            end_overgrown(subscription);
        else if (subscription->deadline <= broker->monotonic)
            subscription_delete(subscription, "its ttl ran out");
    }
}

bool subscription_restore(Broker *broker, json_t *record)
{
    SubscriptionRequest request = {0};
    Identity owner = {0};
    json_int_t id, ttl, ends_at;
    const char *bus_name, *space_name, *kind, *pattern = NULL;
    int trusted;
    if (json_unpack(record, "{sI ss ss ss ss ss s?s s?s s?s s?s s?s s?o sb sI sI}", "id", &id,
                    "bus", &bus_name, "space", &space_name, "kind", &kind, "client",
                    &request.client, "name", &request.name, "address", &request.address, "pattern",
                    &pattern, "selector", &request.selector, "no_local", &request.no_local, "user",
                    &owner.user, "groups", &owner.groups, "trusted", &trusted, "ttl", &ttl,
                    "ends_at", &ends_at) != 0)
        return false;
    while (request.kind < SUBSCRIPTION_PROXY && strcmp(KINDS[request.kind].name, kind) != 0)
        request.kind++;
    Bus *bus = broker_bus(broker, bus_name);
    Destination *space = bus ? bus_destination(bus, space_name) : NULL;
    if (space == NULL || space->topics == NULL || strcmp(KINDS[request.kind].name, kind) != 0)
        return false;
    Selector *selector = request.selector ? selector_compile(request.selector, NULL) : NULL;
    if (request.selector != NULL && selector == NULL)
        return false;

    request.who = &owner;
    request.ttl = (uint32_t)ttl;
    Subscription *subscription = subscription_new(space, (uint64_t)id, &request, pattern, selector);
    subscription->ends_at = ends_at;
    subscription->trusted = trusted;
    if (is_mqlight(request.kind))
        count_down(subscription);
    return true;
}
