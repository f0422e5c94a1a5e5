#include "busmodel/mapping/proxy.h"
#include "busmodel/bus/state.h"
#include "busmodel/mapping/interest.h"
#include "busmodel/routing/overflow.h"

/* By a proxy's id: since when it has had no consumer, or `true` once it has lapsed. */
#define RECORD_ABSENCE "proxy-absence"

/* After a start, a bus gets up to this long to connect, since the absence may have been ours. */
enum { GRACE_SECONDS = 3600 };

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

static void remove_patterns(Subscription *proxy)
{
    mark_stale(proxy);
    remove_stale(proxy);
}

static char *absence_key(const Subscription *proxy)
{
    return g_strdup_printf("%" G_GUINT64_FORMAT, proxy->queue->id);
}

static const json_t *absence_of(const Subscription *proxy)
{
    g_autofree char *key = absence_key(proxy);
    return broker_record(proxy->space->bus->broker, RECORD_ABSENCE, key);
}

/* Takes `value`, which may be NULL. */
static void set_absence(const Subscription *proxy, json_t *value)
{
    g_autofree char *key = absence_key(proxy);
    if (value != NULL || absence_of(proxy) != NULL)
        broker_put_record(proxy->space->bus->broker, RECORD_ABSENCE, key, value);
}

void proxy_count(Subscription *subscription, bool added)
{
    GQueue *proxies = &subscription->space->bus->broker->proxies;
    if (subscription->kind != SUBSCRIPTION_PROXY)
        return;
    if (added) {
        g_queue_push_tail(proxies, subscription);
        return;
    }
    g_queue_remove(proxies, subscription);
    set_absence(subscription, NULL);
    remove_patterns(subscription);
    g_clear_pointer(&subscription->patterns, g_hash_table_unref);
}

bool proxy_has_lapsed(const Subscription *proxy)
{
    return json_is_true(absence_of(proxy));
}

static bool is_overdue(const Broker *broker, const json_t *absence)
{
    int64_t seconds = broker->limits.proxy_seconds;
    return broker->now - json_integer_value(absence) >= seconds * 1000 &&
           broker->monotonic - broker->started_at >= MIN(seconds, GRACE_SECONDS) * 1000;
}

void proxies_sweep(Broker *broker)
{
    for (GList *node = broker->proxies.head, *next; node != NULL; node = next) {
        Subscription *proxy = node->data;
        const json_t *absence = absence_of(proxy);
        next = node->next;

        if (proxy->queue->consumers.length > 0) {
            set_absence(proxy, NULL);
        } else if (absence == NULL) {
            set_absence(proxy, json_integer(broker->now));
        } else if (json_is_true(absence)) {
            remove_patterns(proxy);
            if (queue_depth(proxy->queue) + overflow_depth(proxy->queue) == 0)
                subscription_delete(proxy, "its bus stayed away");
        } else if (is_overdue(broker, absence)) {
            g_warning("bus '%s': no more publications are kept for '%s', which has stayed away "
                      "(limits.proxy_seconds)",
                      proxy->space->bus->name, proxy->client);
            set_absence(proxy, json_true());
            remove_patterns(proxy);
        }
    }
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
