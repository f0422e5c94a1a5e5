/* config/yaml_tree.h: one YAML document as a tree that knows where each value stood. */
#pragma once
#include "config/report.h"

typedef enum {
    NODE_NULL,
    NODE_TEXT,
    NODE_LIST,
    NODE_MAP,
    NODE_REFUSED, /* Already reported. */
} YamlNodeType;

typedef struct YamlNode {
    YamlNodeType type;
    FilePosition position;
    char *text;           /* Of NODE_TEXT. */
    bool plain;           /* The text had no quotes and no tag. */
    struct YamlNode *key; /* Of a map's member: its key, which is text and unique in the map. */
    struct YamlNode *first, *next;
} YamlNode;

/* Reports what YAML allows but would mislead: aliases, tags, repeated keys and further documents.
 * After a syntax error `complete` is false, and the tree holds what came before it. */
YamlNode *yaml_tree_parse(const char *path, Bytes text, Report *report, bool *complete);
void node_free(YamlNode *node);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(YamlNode, node_free)

/* NULL when absent, or when `map` is no map. */
const YamlNode *node_member(const YamlNode *map, const char *key);
