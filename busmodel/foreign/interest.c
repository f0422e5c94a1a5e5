#include "busmodel/foreign/interest.h"
#include "busmodel/bus/state.h"

static bool path_has(const json_t *path, const char *place)
{
    size_t i;
    json_t *step;
    json_array_foreach (path, i, step)
        if (g_strcmp0(json_string_value(step), place) == 0)
            return true;
    return false;
}

/* Of several paths for one pattern the shortest stays, so that the exchange settles. */
static void offer(json_t *wanted, const char *pattern, bool mqlight, json_t *path, const char *here)
{
    g_autofree char *key = g_strconcat(mqlight ? "m" : "b", pattern, NULL);
    json_t *rival = json_object_get(json_object_get(wanted, key), "path");
    if (rival != NULL && json_array_size(rival) <= json_array_size(path) + 1)
        return;

    json_t *longer = json_array();
    json_array_extend(longer, path);
    json_array_append_new(longer, json_string(here));
    json_t *item = json_pack("{ssso}", "pattern", pattern, "path", longer);
    if (mqlight)
        json_object_set_new(item, "mqlight", json_true());
    json_object_set_new(wanted, key, item);
}

static void offer_proxy(json_t *wanted, const Subscription *proxy, const char *here,
                        const char *there)
{
    size_t i;
    json_t *item;
    json_array_foreach (proxy->interest, i, item) {
        const char *pattern = json_string_value(json_object_get(item, "pattern"));
        json_t *path = json_object_get(item, "path");
        if (pattern != NULL && json_array_size(path) > 0 && !path_has(path, here) &&
            !path_has(path, there))
            offer(wanted, pattern, json_is_true(json_object_get(item, "mqlight")), path, here);
    }
}

json_t *interest_collect(const Destination *local, const char *target_bus, const char *remote)
{
    g_autofree char *here = g_strjoin("/", local->bus->name, local->name, NULL);
    g_autofree char *there = g_strjoin("/", target_bus, remote, NULL);
    json_t *wanted = json_object();

    for (GList *at = local->subscriptions.head; at != NULL; at = at->next) {
        const Subscription *subscription = OWNER_OF(at, Subscription, space_node);
        if (subscription->kind == SUBSCRIPTION_PROXY)
            offer_proxy(wanted, subscription, here, there);
        else
            offer(wanted, subscription->pattern,
                  subscription_syntax(subscription) == TOPIC_SYNTAX_MQLIGHT, NULL, here);
    }

    json_t *patterns = json_array(), *item;
    const char *key;
    json_object_foreach (wanted, key, item)
        json_array_append(patterns, item);
    json_decref(wanted);
    return json_pack("{ssssso}", "remote", remote, "local", local->name, "patterns", patterns);
}

char *interest_space_address(const char *space)
{
    return address_format(PREFIX_TOPIC, "", NULL, space);
}

Subscription *interest_open_proxy(Bus *bus, const Identity *who, const char *peer,
                                  const char *remote, const char *local, GError **error)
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

/* Without what is past the limits on a client's subscriptions. */
static json_t *bounded(const json_t *patterns, const Limits *limits)
{
    json_t *kept = json_array(), *item;
    size_t i;
    json_array_foreach (patterns, i, item)
        if (i < (size_t)limits->subscriptions &&
            json_string_length(json_object_get(item, "pattern")) <= (size_t)limits->name_length)
            json_array_append(kept, item);
    return kept;
}

static Subscription *apply_mapping(Bus *bus, const Identity *who, const char *peer, json_t *mapping)
{
    const char *remote, *local;
    json_t *patterns;
    if (json_unpack(mapping, "{ssssso}", "remote", &remote, "local", &local, "patterns",
                    &patterns) != 0 ||
        !json_is_array(patterns))
        return NULL;

    g_autofree char *client = g_strjoin("/", peer, local, NULL);
    Subscription *proxy = subscription_find(bus, SUBSCRIPTION_PROXY, client, remote);
    if (proxy == NULL)
        proxy = interest_open_proxy(bus, who, peer, remote, local, NULL);
    json_auto_t *wanted = bounded(patterns, &bus->broker->limits);
    if (proxy != NULL && !json_equal(proxy->interest, wanted) &&
        subscription_check_owner(proxy, who, NULL))
        subscription_set_interest(proxy, json_incref(wanted));
    return proxy;
}

void interest_apply(Bus *bus, const Identity *who, const char *peer, const json_t *mappings)
{
    g_autoptr(GHashTable) listed = g_hash_table_new(NULL, NULL);
    size_t i;
    json_t *mapping;
    json_array_foreach (mappings, i, mapping)
        g_hash_table_add(listed, apply_mapping(bus, who, peer, mapping));

    g_autofree char *prefix = g_strconcat(peer, "/", NULL);
    g_autoptr(GPtrArray) unlisted = g_ptr_array_new();
    EACH_VALUE (Subscription, proxy, bus->subscriptions)
        if (proxy->kind == SUBSCRIPTION_PROXY && g_str_has_prefix(proxy->client, prefix) &&
            !g_hash_table_contains(listed, proxy) && subscription_check_owner(proxy, who, NULL))
            g_ptr_array_add(unlisted, proxy);
    for (i = 0; i < unlisted->len; i++)
        subscription_delete(unlisted->pdata[i], "its topic space mapping was removed");
}
