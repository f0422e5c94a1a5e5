#include "busmodel/mapping/proxy.h"
#include "busmodel/bus/state.h"
#include "busmodel/mapping/interest.h"

Subscription *proxy_open(Bus *bus, const Identity *who, const char *peer, const char *remote,
                         const char *local, GError **error)
{
    g_autofree char *address = interest_space_address(remote);
    g_autofree char *client = g_strjoin("/", peer, local, NULL);
    g_autoptr(Route) route =
        route_resolve(bus, who, &(RouteRequest){.role = ROLE_RECEIVE, .address = address}, error);
    if (route == NULL)
        return NULL;

    SubscriptionRequest request = {.kind = SUBSCRIPTION_PROXY,
                                   .client = client,
                                   .name = remote,
                                   .address = address,
                                   .who = who};
    return subscription_open(route, &request, error);
}

void proxies_review(Bus *bus)
{
    EACH_VALUE (Subscription, proxy, bus->subscriptions) {
        if (proxy->kind != SUBSCRIPTION_PROXY || proxy->trusted)
            continue;
        g_autoptr(GError) error = NULL;
        RouteRequest request = {.role = ROLE_RECEIVE, .address = proxy->address};
        route_free(route_resolve(bus, &proxy->owner, &request, &error));
        if (g_error_matches(error, BUS_ERROR, BUS_ERROR_UNAUTHORIZED))
            queue_evict_consumers(proxy->queue, BUS_ERROR_UNAUTHORIZED, error->message);
    }
}

/* Each pattern has its own record, so that a change costs the same however many there are. `path`
 * is NULL for one that has gone. */
static void save_pattern(const Subscription *proxy, const char *key, const char *path)
{
    g_autofree char *name = g_strdup_printf("%" G_GUINT64_FORMAT "\n%s", proxy->queue->id, key);
    json_auto_t *record = path ? json_pack("[Iss]", (json_int_t)proxy->queue->id, key, path) : NULL;
    batch_put_record(broker_batch(proxy->space->bus->broker), RECORD_PROXY_PATTERN, name, record);
}

static void free_pattern(gpointer item)
{
    ProxyPattern *pattern = item;
    g_free(pattern->path);
    g_free(pattern);
}

/* Returns whether anything changed. The limits are those on a client's subscriptions. */
static bool bind_pattern(Subscription *proxy, const char *key, const char *path)
{
    const Limits *limits = broker_limits(proxy->space->bus->broker);
    TopicSyntax syntax = key[0] == 'm' ? TOPIC_SYNTAX_MQLIGHT : TOPIC_SYNTAX_BUS;

    if (proxy->patterns == NULL)
        proxy->patterns = name_table_new(g_free, free_pattern);
    ProxyPattern *pattern = g_hash_table_lookup(proxy->patterns, key);
    if (pattern == NULL) {
        if (g_hash_table_size(proxy->patterns) >= limits->subscriptions ||
            strlen(key + 1) > (size_t)limits->name_length ||
            !topic_check_pattern(key + 1, syntax, NULL)) {
            proxy->refused_patterns++;
            return false;
        }
        pattern = g_new0(ProxyPattern, 1);
        pattern->binding = topic_tree_bind(proxy->space->topics, key + 1, syntax, proxy);
        g_hash_table_insert(proxy->patterns, g_strdup(key), pattern);
    }
    pattern->stale = false;
    if (g_strcmp0(pattern->path, path) == 0)
        return false;
    g_free(pattern->path);
    pattern->path = g_strdup(path);
    interest_changed(proxy->space, key);
    return true;
}

static void add_patterns(Subscription *proxy, const json_t *items)
{
    size_t i;
    json_t *item;
    json_array_foreach (items, i, item) {
        g_autofree char *key = interest_item_key(item);
        g_autofree char *path = interest_item_path(item);
        if (key != NULL && bind_pattern(proxy, key, path))
            save_pattern(proxy, key, path);
    }
}

static void remove_pattern(Subscription *proxy, const char *key)
{
    const ProxyPattern *pattern =
        proxy->patterns ? g_hash_table_lookup(proxy->patterns, key) : NULL;
    if (pattern == NULL)
        return;
    topic_tree_unbind(proxy->space->topics, pattern->binding);
    g_hash_table_remove(proxy->patterns, key);
    save_pattern(proxy, key, NULL);
    interest_changed(proxy->space, key);
}

static void mark_stale(Subscription *proxy)
{
    proxy->refused_patterns = 0;
    if (proxy->patterns != NULL)
        EACH_VALUE (ProxyPattern, pattern, proxy->patterns)
            pattern->stale = true;
}

static void remove_stale(Subscription *proxy)
{
    g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);
    GHashTableIter at;
    const char *key;
    const ProxyPattern *pattern;

    if (proxy->patterns == NULL)
        return;
    for (g_hash_table_iter_init(&at, proxy->patterns);
         g_hash_table_iter_next(&at, (gpointer *)&key, (gpointer *)&pattern);)
        if (pattern->stale)
            g_ptr_array_add(keys, g_strdup(key));
    for (guint i = 0; i < keys->len; i++)
        remove_pattern(proxy, keys->pdata[i]);
}

void proxy_clear(Subscription *subscription)
{
    mark_stale(subscription);
    remove_stale(subscription);
    g_clear_pointer(&subscription->patterns, g_hash_table_unref);
}

/* `mapping` has "remote" and "local". */
static Subscription *find_or_open(Bus *bus, const Identity *who, const char *peer, json_t *mapping)
{
    const char *remote, *local;
    if (json_unpack(mapping, "{ssss}", "remote", &remote, "local", &local) != 0)
        return NULL;

    g_autofree char *client = g_strjoin("/", peer, local, NULL);
    Subscription *proxy = subscription_find(bus, SUBSCRIPTION_PROXY, client, remote);
    if (proxy == NULL)
        return proxy_open(bus, who, peer, remote, local, NULL);
    return subscription_check_owner(proxy, who, NULL) ? proxy : NULL;
}

static void apply_changes(Subscription *proxy, const json_t *notice)
{
    size_t i;
    json_t *item;

    if (json_is_true(json_object_get(notice, "restart")))
        mark_stale(proxy);
    json_array_foreach (json_object_get(notice, "remove"), i, item) {
        g_autofree char *key = interest_item_key(item);
        if (key != NULL)
            remove_pattern(proxy, key);
    }
    add_patterns(proxy, json_object_get(notice, "add"));
    if (json_is_true(json_object_get(notice, "complete")))
        remove_stale(proxy);
}

static void apply_list(Bus *bus, const Identity *who, const char *peer, const json_t *mappings)
{
    g_autoptr(GHashTable) listed = g_hash_table_new(NULL, NULL);
    size_t i;
    json_t *mapping;
    json_array_foreach (mappings, i, mapping) {
        Subscription *proxy = find_or_open(bus, who, peer, mapping);
        const json_t *patterns = json_object_get(mapping, "patterns");
        g_hash_table_add(listed, proxy);
        if (proxy != NULL && json_is_array(patterns)) {
            mark_stale(proxy);
            add_patterns(proxy, patterns);
            remove_stale(proxy);
        }
    }

    g_autofree char *prefix = g_strconcat(peer, "/", NULL);
    g_autoptr(GPtrArray) unlisted = g_ptr_array_new();
    EACH_VALUE (Subscription, proxy, bus->subscriptions)
        if (proxy->kind == SUBSCRIPTION_PROXY && g_str_has_prefix(proxy->client, prefix) &&
            !g_hash_table_contains(listed, proxy) && subscription_check_owner(proxy, who, NULL))
            g_ptr_array_add(unlisted, proxy);
    for (i = 0; i < unlisted->len; i++)
        subscription_delete(unlisted->pdata[i], "its topic space mapping was removed");
}

void proxies_apply(Bus *bus, const Identity *who, const char *peer, json_t *notice)
{
    const char *type = json_string_value(json_object_get(notice, "type"));
    const json_t *mappings = json_object_get(notice, "mappings");
    Subscription *proxy;

    if (g_strcmp0(type, "interest") == 0 && json_is_array(mappings))
        apply_list(bus, who, peer, mappings);
    else if (g_strcmp0(type, "changes") == 0 && (proxy = find_or_open(bus, who, peer, notice)))
        apply_changes(proxy, notice);
}

bool proxy_restore_pattern(Broker *broker, json_t *record)
{
    json_int_t id;
    const char *key, *path;
    if (json_unpack(record, "[Iss]", &id, &key, &path) != 0 || key[0] == '\0')
        return false;
    const Queue *queue = broker_queue(broker, (uint64_t)id);
    if (queue != NULL && queue->subscription != NULL)
        bind_pattern(queue->subscription, key, path);
    return true;
}

void proxy_upgrade_record(Broker *broker, json_t *record)
{
    const json_t *items = json_object_get(record, "interest");
    if (items == NULL)
        return;
    Queue *queue = broker_queue(broker, json_integer_value(json_object_get(record, "id")));
    add_patterns(queue->subscription, items);
    json_object_del(record, "interest");
    queue_put_record(queue, RECORD_SUBSCRIPTION, json_incref(record));
}
