/* busmodel/topic_tree.h: finds the patterns that match a topic, at a cost that follows the
 * matches rather than the number of patterns. */
#pragma once
#include "busmodel/base.h"

typedef enum {
    TOPIC_SYNTAX_BUS,     /* The bus's wildcards, with Solace's final `>` and `prefix*`. */
    TOPIC_SYNTAX_MQLIGHT, /* `+` and `#`. */
} TopicSyntax;

typedef struct TopicTree TopicTree;
typedef struct TopicBinding TopicBinding;

bool topic_check_pattern(const char *pattern, TopicSyntax syntax, GError **error);
/* Refuses a topic with a wildcard. */
bool topic_check_published(const char *topic, GError **error);

TopicTree *topic_tree_new(void);
void topic_tree_free(TopicTree *tree); /* With any bindings that are left. */

/* `pattern` has passed topic_check_pattern. `value` is borrowed. */
TopicBinding *topic_tree_bind(TopicTree *tree, const char *pattern, TopicSyntax syntax,
                              void *value);
void topic_tree_unbind(TopicTree *tree, TopicBinding *binding);

/* Appends the value of each matching binding, once for each binding. */
void topic_tree_match(TopicTree *tree, const char *topic, GPtrArray *values);
