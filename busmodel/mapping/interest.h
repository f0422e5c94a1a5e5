/* busmodel/mapping/interest.h: the patterns that are wanted in a topic space, by its own
 * subscribers and by proxies, and who must hear when they change.
 *
 * A pattern's key is 'b', or 'm' for MQ Light's syntax, and then the pattern. Its path is the
 * "bus/topic space" pairs that it came through, each followed by a newline. */
#pragma once
#include "busmodel/routing/subscription.h"

/* A value of a proxy's `patterns`. */
typedef struct {
    TopicBinding *binding;
    char *path;
    bool stale; /* Its bus has begun to list its patterns again, and has not named this one. */
} ProxyPattern;

/* Embedded in its owner. */
typedef struct InterestWatch {
    void (*changed)(struct InterestWatch *watch, const char *key);
    Destination *space;
    GList node;
} InterestWatch;

void interest_watch(InterestWatch *watch, Destination *space);
void interest_unwatch(InterestWatch *watch);

/* Calls `changed` for every pattern. */
void interest_list(InterestWatch *watch);

/* The shortest path by which a pattern is wanted, leaving out those through `here` or `there`:
 * interest must not keep itself alive round a cycle. Empty for the space's own subscribers, and
 * NULL if it is not wanted. */
const char *interest_path(const Destination *space, const char *key, const char *here,
                          const char *there);

/* For each subscription that has come, or is about to go. */
void interest_count(Subscription *subscription, bool added);
/* For each change to a proxy's patterns. */
void interest_changed(const Destination *space, const char *key);

/* A key and its path as an item of a control message, and back. `path` may be NULL. */
json_t *interest_item(const char *key, const char *path);
char *interest_item_key(const json_t *item);
char *interest_item_path(const json_t *item);

/* All of a proxy's patterns, as such items. */
json_t *interest_of_proxy(const Subscription *proxy);

/* The address of a whole topic space. */
char *interest_space_address(const char *space);
