#include "busmodel/mapping/interest.h"
#include "busmodel/base/text.h"

/* Only a space that is watched has one. */
struct Interest {
    GHashTable *counts; /* Of its own subscriptions, by key. */
    GHashTable *proxies;
    GQueue watches;
};

void interest_changed(const Destination *space, const char *key)
{
    for (GList *at = space->interest ? space->interest->watches.head : NULL; at; at = at->next)
        ((InterestWatch *)at->data)->changed(at->data, key);
}

void interest_count(Subscription *subscription, bool added)
{
    struct Interest *interest = subscription->space->interest;
    if (interest == NULL)
        return;
    if (subscription->kind == SUBSCRIPTION_PROXY) {
        (void)(added ? g_hash_table_add(interest->proxies, subscription)
                     : g_hash_table_remove(interest->proxies, subscription));
        return;
    }
    bool mqlight = subscription_syntax(subscription) == TOPIC_SYNTAX_MQLIGHT;
    g_autofree char *key = g_strconcat(mqlight ? "m" : "b", subscription->pattern, NULL);
    size_t before = GPOINTER_TO_SIZE(g_hash_table_lookup(interest->counts, key));
    size_t after = added ? before + 1 : before - 1;

    if (after > 0)
        g_hash_table_insert(interest->counts, g_strdup(key), GSIZE_TO_POINTER(after));
    else
        g_hash_table_remove(interest->counts, key);
    if (before == 0 || after == 0)
        interest_changed(subscription->space, key);
}

void interest_watch(InterestWatch *watch, Destination *space)
{
    if (space->interest == NULL) {
        space->interest = g_new(struct Interest, 1);
        *space->interest = (struct Interest){.counts = name_table_new(g_free, NULL),
                                             .proxies = g_hash_table_new(NULL, NULL)};
        for (GList *at = space->subscriptions.head; at != NULL; at = at->next)
            interest_count(at->data, true);
    }
    watch->space = space;
    list_join(&space->interest->watches, &watch->node, watch);
    space->mappings++;
}

void interest_unwatch(InterestWatch *watch)
{
    Destination *space = watch->space;
    list_leave(&space->interest->watches, &watch->node);
    if (--space->mappings > 0)
        return;
    g_hash_table_unref(space->interest->counts);
    g_hash_table_unref(space->interest->proxies);
    g_clear_pointer(&space->interest, g_free);
}

static void list_keys(InterestWatch *watch, GHashTable *table)
{
    GHashTableIter at;
    const char *key;
    for (g_hash_table_iter_init(&at, table); g_hash_table_iter_next(&at, (gpointer *)&key, NULL);)
        watch->changed(watch, key);
}

void interest_list(InterestWatch *watch)
{
    list_keys(watch, watch->space->interest->counts);
    EACH_VALUE (Subscription, proxy, watch->space->interest->proxies)
        if (proxy->patterns != NULL)
            list_keys(watch, proxy->patterns);
}

const char *interest_path(const Destination *space, const char *key, const char *here,
                          const char *there)
{
    const char *best = NULL;

    if (g_hash_table_contains(space->interest->counts, key))
        return "";
    EACH_VALUE (Subscription, proxy, space->interest->proxies) {
        const ProxyPattern *pattern =
            proxy->patterns ? g_hash_table_lookup(proxy->patterns, key) : NULL;
        if (pattern != NULL && pattern->path[0] != '\0' && !text_has_line(pattern->path, here) &&
            !text_has_line(pattern->path, there) &&
            (best == NULL || text_count_lines(pattern->path) < text_count_lines(best)))
            best = pattern->path;
    }
    return best;
}

json_t *interest_item(const char *key, const char *path)
{
    json_t *item =
        json_pack("{ss so*}", "pattern", key + 1, "mqlight", key[0] == 'm' ? json_true() : NULL);
    if (path == NULL)
        return item;

    json_t *steps = json_array();
    for (const char *end; (end = strchr(path, '\n')) != NULL; path = end + 1)
        json_array_append_new(steps, json_stringn(path, (size_t)(end - path)));
    json_object_set_new(item, "path", steps);
    return item;
}

char *interest_item_key(const json_t *item)
{
    const char *pattern = json_string_value(json_object_get(item, "pattern"));
    bool mqlight = json_is_true(json_object_get(item, "mqlight"));
    return pattern ? g_strconcat(mqlight ? "m" : "b", pattern, NULL) : NULL;
}

char *interest_item_path(const json_t *item)
{
    GString *path = g_string_new(NULL);
    size_t i;
    json_t *step;
    json_array_foreach (json_object_get(item, "path"), i, step)
        if (json_is_string(step) && i < CHAIN_LENGTH_MAX &&
            json_string_length(step) <= 2 * NAME_LENGTH_MAX + 1)
            g_string_append_printf(path, "%s\n", json_string_value(step));
    return g_string_free(path, false);
}

json_t *interest_of_proxy(const Subscription *proxy)
{
    json_t *items = json_array();
    GHashTableIter at;
    const char *key;
    const ProxyPattern *pattern;
    for (g_hash_table_iter_init(&at, proxy->patterns);
         g_hash_table_iter_next(&at, (gpointer *)&key, (gpointer *)&pattern);)
        json_array_append_new(items, interest_item(key, pattern->path));
    return items;
}

char *interest_space_address(const char *space)
{
    return address_format(PREFIX_TOPIC, "", NULL, space);
}
