/* Both syntaxes compile to the same steps, and patterns that start alike share nodes. A match
 * advances the set of nodes reached so far by one level at a time, so it never backtracks. */
#include "busmodel/routing/topic_tree.h"

typedef enum {
    STEP_LITERAL,
    STEP_PREFIX, /* One level that starts with the text. */
    STEP_ONE_LEVEL,
    STEP_ANY_LEVELS, /* Zero or more. */
} StepKind;

typedef struct {
    StepKind kind;
    Bytes text;
} PatternStep;

typedef struct {
    PatternStep steps[2 * TOPIC_LEVELS_MAX]; /* No level makes more than two. */
    size_t count;
} Pattern;

typedef struct {
    size_t length, users;
} PrefixLength;

typedef struct TopicNode TopicNode;
struct TopicNode {
    TopicNode *parent;
    PatternStep step; /* Its text lies behind the node. */
    uint64_t text_hash;
    TopicNode *one_level, *any_levels;
    GArray *prefix_lengths; /* Of the STEP_PREFIX children; NULL until there is one. */
    size_t children;
    uint64_t reached; /* The last round that reached it. */
    GQueue bindings;
};

struct TopicBinding {
    GList list_node; /* Its data is the value. */
    TopicNode *node;
};

struct TopicTree {
    TopicNode root;
    GHashTable *nodes; /* Owns all but the root, and finds them by parent and step. */
    GPtrArray *current, *next;
    uint64_t round;
};

/* The empty topic is the root, and has no levels. */
static const char *first_level(const char *text)
{
    return *text ? text : NULL;
}

/* `*rest` becomes NULL after the last level. */
static Bytes take_level(const char **rest)
{
    const char *start = *rest, *end = strchrnul(start, '/');

    *rest = *end ? end + 1 : NULL;
    return (Bytes){(const uint8_t *)start, end - start};
}

static bool level_is(Bytes level, uint8_t wildcard)
{
    return level.size == 1 && level.data[0] == wildcard;
}

static bool check_depth(const char *text, GError **error)
{
    size_t levels = 0;

    for (const char *rest = first_level(text); rest; take_level(&rest))
        levels++;
    return levels <= TOPIC_LEVELS_MAX ||
           bus_fail(error, BUS_ERROR_LIMIT, "it has %zu levels; the limit is %d", levels,
                    TOPIC_LEVELS_MAX);
}

static void add_step(Pattern *pattern, StepKind kind, Bytes text)
{
    bool repeats = kind == STEP_ANY_LEVELS && pattern->count > 0 &&
                   pattern->steps[pattern->count - 1].kind == STEP_ANY_LEVELS;
    if (!repeats)
        pattern->steps[pattern->count++] = (PatternStep){kind, text};
}

static void add_wildcard(Pattern *pattern, StepKind kind)
{
    add_step(pattern, kind, bytes_of(""));
}

static void parse_mqlight(const char *text, Pattern *pattern)
{
    for (const char *rest = first_level(text); rest;) {
        Bytes level = take_level(&rest);
        if (level_is(level, '+'))
            add_wildcard(pattern, STEP_ONE_LEVEL);
        else if (level_is(level, '#'))
            add_wildcard(pattern, STEP_ANY_LEVELS);
        else
            add_step(pattern, STEP_LITERAL, level);
    }
}

static bool parse_bus(const char *text, Pattern *pattern, GError **error)
{
    if (strstr(text, "///"))
        return bus_fail(error, BUS_ERROR_INVALID, "it has three slashes in a row");
    if (text[0] == '/' && text[1] != '/')
        return bus_fail(error, BUS_ERROR_INVALID, "it starts with a single '/'");
    if (g_str_has_suffix(text, "/"))
        return bus_fail(error, BUS_ERROR_INVALID,
                        "it ends with '/'; a topic and all below it is TOPIC//.");

    for (const char *rest = first_level(text); rest;) {
        Bytes level = take_level(&rest);
        const uint8_t *star = memchr(level.data, '*', level.size);

        if (level.size == 0) {
            add_wildcard(pattern, STEP_ANY_LEVELS);
        } else if (level_is(level, '*')) {
            add_wildcard(pattern, STEP_ONE_LEVEL);
        } else if (level_is(level, '>') && rest == NULL) {
            add_wildcard(pattern, STEP_ONE_LEVEL);
            add_wildcard(pattern, STEP_ANY_LEVELS);
        } else if (star == level.data + level.size - 1) {
            add_step(pattern, STEP_PREFIX, (Bytes){level.data, level.size - 1});
        } else if (star) {
            return bus_fail(error, BUS_ERROR_INVALID, "'*' must be the last character of a level");
        } else if (!level_is(level, '.')) {
            add_step(pattern, STEP_LITERAL, level);
        }
    }
    return true;
}

static bool parse_pattern(const char *text, TopicSyntax syntax, Pattern *pattern, GError **error)
{
    pattern->count = 0;
    if (!check_depth(text, error))
        return false;
    if (syntax == TOPIC_SYNTAX_BUS)
        return parse_bus(text, pattern, error);
    parse_mqlight(text, pattern);
    return true;
}

bool topic_check_pattern(const char *pattern, TopicSyntax syntax, GError **error)
{
    Pattern parsed;

    if (parse_pattern(pattern, syntax, &parsed, error))
        return true;
    g_prefix_error(error, "topic pattern '%s': ", pattern);
    return false;
}

static const char *find_wildcard(const char *topic, TopicSyntax syntax)
{
    if (strchr(topic, '*'))
        return "*";
    if (syntax == TOPIC_SYNTAX_BUS && strstr(topic, "//"))
        return "//";
    for (const char *rest = first_level(topic); rest;) {
        Bytes level = take_level(&rest);
        if (level_is(level, '+'))
            return "+";
        if (level_is(level, '#'))
            return "#";
        if (level_is(level, '>') && rest == NULL)
            return ">";
    }
    return NULL;
}

bool topic_check_published(const char *topic, TopicSyntax syntax, GError **error)
{
    const char *wildcard = find_wildcard(topic, syntax);

    if (wildcard)
        bus_fail(error, BUS_ERROR_INVALID, "only a subscriber may use the wildcard '%s'", wildcard);
    else if (check_depth(topic, error))
        return true;
    g_prefix_error(error, "cannot publish to topic '%s': ", topic);
    return false;
}

static guint node_hash(gconstpointer key)
{
    const TopicNode *node = key;

    return (guint)(node->text_hash + (uintptr_t)node->parent / sizeof(void *) + node->step.kind);
}

static gboolean node_equal(gconstpointer left, gconstpointer right)
{
    const TopicNode *a = left, *b = right;

    return a->parent == b->parent && a->step.kind == b->step.kind &&
           bytes_equal(a->step.text, b->step.text);
}

static void node_clear(TopicNode *node)
{
    for (GList *list_node; (list_node = g_queue_pop_head_link(&node->bindings));)
        g_free(OWNER_OF(list_node, TopicBinding, list_node));
    g_clear_pointer(&node->prefix_lengths, g_array_unref);
}

static void node_free(gpointer node)
{
    node_clear(node);
    g_free(node);
}

TopicTree *topic_tree_new(void)
{
    TopicTree *tree = g_new0(TopicTree, 1);

    tree->nodes = g_hash_table_new_full(node_hash, node_equal, node_free, NULL);
    tree->current = g_ptr_array_new();
    tree->next = g_ptr_array_new();
    return tree;
}

void topic_tree_free(TopicTree *tree)
{
    node_clear(&tree->root);
    g_hash_table_unref(tree->nodes);
    g_ptr_array_unref(tree->current);
    g_ptr_array_unref(tree->next);
    g_free(tree);
}

static TopicNode *find_child(const TopicTree *tree, TopicNode *parent, PatternStep step,
                             uint64_t text_hash)
{
    TopicNode key = {.parent = parent, .step = step, .text_hash = text_hash};

    return g_hash_table_lookup(tree->nodes, &key);
}

static void count_prefix(TopicNode *parent, size_t length, int change)
{
    if (parent->prefix_lengths == NULL)
        parent->prefix_lengths = g_array_new(FALSE, FALSE, sizeof(PrefixLength));

    for (guint i = 0; i < parent->prefix_lengths->len; i++) {
        PrefixLength *known = &g_array_index(parent->prefix_lengths, PrefixLength, i);
        if (known->length != length)
            continue;
        known->users += change;
        if (known->users == 0)
            g_array_remove_index_fast(parent->prefix_lengths, i);
        return;
    }
    g_array_append_vals(parent->prefix_lengths, &(PrefixLength){length, 1}, 1);
}

/* Keeps what a parent knows of its children up to date. */
static void note_child(TopicNode *child, bool present)
{
    TopicNode *parent = child->parent;
    int change = present ? 1 : -1;

    parent->children += change;
    if (child->step.kind == STEP_ONE_LEVEL)
        parent->one_level = present ? child : NULL;
    else if (child->step.kind == STEP_ANY_LEVELS)
        parent->any_levels = present ? child : NULL;
    else if (child->step.kind == STEP_PREFIX)
        count_prefix(parent, child->step.text.size, change);
}

static TopicNode *ensure_child(TopicTree *tree, TopicNode *parent, PatternStep step)
{
    uint64_t text_hash = bytes_hash(step.text);
    TopicNode *child = find_child(tree, parent, step, text_hash);

    if (child)
        return child;
    child = g_malloc(sizeof *child + step.text.size);
    step.text.data = memcpy(child + 1, step.text.data, step.text.size);
    *child = (TopicNode){.parent = parent, .step = step, .text_hash = text_hash};
    g_hash_table_add(tree->nodes, child);
    note_child(child, true);
    return child;
}

TopicBinding *topic_tree_bind(TopicTree *tree, const char *pattern, TopicSyntax syntax, void *value)
{
    Pattern parsed;
    bool valid = parse_pattern(pattern, syntax, &parsed, NULL);
    g_assert(valid);

    TopicBinding *binding = g_new(TopicBinding, 1);
    *binding = (TopicBinding){.list_node.data = value, .node = &tree->root};
    for (size_t i = 0; i < parsed.count; i++)
        binding->node = ensure_child(tree, binding->node, parsed.steps[i]);
    g_queue_push_tail_link(&binding->node->bindings, &binding->list_node);
    return binding;
}

void topic_tree_unbind(TopicTree *tree, TopicBinding *binding)
{
    TopicNode *node = binding->node;

    g_queue_unlink(&node->bindings, &binding->list_node);
    g_free(binding);
    while (node->parent && node->children == 0 && node->bindings.length == 0) {
        TopicNode *parent = node->parent;
        note_child(node, false);
        g_hash_table_remove(tree->nodes, node);
        node = parent;
    }
}

/* A node's STEP_ANY_LEVELS child is reached with it, since that step may take no level. */
static void reach(TopicTree *tree, TopicNode *node)
{
    for (; node && node->reached != tree->round; node = node->any_levels) {
        node->reached = tree->round;
        g_ptr_array_add(tree->next, node);
    }
}

static void start_round(TopicTree *tree)
{
    GPtrArray *spent = tree->current;

    tree->current = tree->next;
    tree->next = spent;
    g_ptr_array_set_size(spent, 0);
    tree->round++;
}

static void advance(TopicTree *tree, TopicNode *node, Bytes level, uint64_t level_hash)
{
    if (node->step.kind == STEP_ANY_LEVELS)
        reach(tree, node);
    if (node->children == 0)
        return;
    reach(tree, node->one_level);
    reach(tree, find_child(tree, node, (PatternStep){STEP_LITERAL, level}, level_hash));

    for (guint i = 0; node->prefix_lengths && i < node->prefix_lengths->len; i++) {
        Bytes prefix = {level.data, g_array_index(node->prefix_lengths, PrefixLength, i).length};
        if (prefix.size <= level.size)
            reach(tree,
                  find_child(tree, node, (PatternStep){STEP_PREFIX, prefix}, bytes_hash(prefix)));
    }
}

void topic_tree_match(TopicTree *tree, const char *topic, GPtrArray *values)
{
    start_round(tree);
    reach(tree, &tree->root);

    for (const char *rest = first_level(topic); rest && tree->next->len > 0;) {
        Bytes level = take_level(&rest);
        uint64_t level_hash = bytes_hash(level);
        start_round(tree);
        for (guint i = 0; i < tree->current->len; i++)
            advance(tree, tree->current->pdata[i], level, level_hash);
    }
    for (guint i = 0; i < tree->next->len; i++) {
        const TopicNode *node = tree->next->pdata[i];
        for (const GList *list_node = node->bindings.head; list_node; list_node = list_node->next)
            g_ptr_array_add(values, list_node->data);
    }
}
