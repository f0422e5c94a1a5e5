/* busmodel/routing/topic_tree.h: finds the patterns that match a topic, at a cost that follows the
 * matches rather than the number of patterns. */
#pragma once
#include "busmodel/base/base.h"

typedef enum {
    TOPIC_SYNTAX_BUS,     /* The bus's wildcards, with Solace's final `>` and `prefix*`. */
    TOPIC_SYNTAX_MQLIGHT, /* `+` and `#`. */
} TopicSyntax;

enum { TOPIC_LEVELS_MAX = 128 }; /* In a topic and in a pattern. */

typedef struct TopicBinding TopicBinding;

bool topic_check_pattern(const char *pattern, TopicSyntax syntax, GError **error);
/* Refuses a topic with a wildcard of either syntax. `syntax` is the publisher's: two slashes are a
 * wildcard on the bus, but enclose an empty level in MQ Light. */
bool topic_check_published(const char *topic, TopicSyntax syntax, GError **error);

TopicTree *topic_tree_new(void);
void topic_tree_free(TopicTree *tree); /* With any bindings that are left. */

/* `pattern` has passed topic_check_pattern. `value` is borrowed. */
TopicBinding *topic_tree_bind(TopicTree *tree, const char *pattern, TopicSyntax syntax,
                              void *value);
void topic_tree_unbind(TopicTree *tree, TopicBinding *binding);

/* Appends the value of each matching binding, once for each binding. */
void topic_tree_match(TopicTree *tree, const char *topic, GPtrArray *values);
