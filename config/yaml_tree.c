#include "config/yaml_tree.h"
#include <yaml.h>

enum { DEPTH_MAX = 16, NODES_MAX = 1000000 };

typedef struct {
    YamlNode *node;
    YamlNode **end;   /* Where the next child goes. */
    YamlNode *key;    /* Waiting for its value. */
    GHashTable *keys; /* Of a map: the key nodes so far. */
} Level;

typedef struct {
    const char *path;
    Report *report;
    Level levels[DEPTH_MAX + 1]; /* The first holds the documents. */
    int depth;
    GPtrArray *dropped; /* Nodes that are in no tree. */
    size_t nodes;
} Builder;

void node_free(YamlNode *node) // NOLINT(misc-no-recursion): at most DEPTH_MAX deep.
{
    while (node) {
        YamlNode *next = node->next;
        node_free(node->first);
        node_free(node->key);
        g_free(node->text);
        g_free(node);
        node = next;
    }
}

const YamlNode *node_member(const YamlNode *map, const char *key)
{
    if (map && map->type == NODE_MAP)
        for (const YamlNode *member = map->first; member; member = member->next)
            if (strcmp(member->key->text, key) == 0)
                return member;
    return NULL;
}

static FilePosition position_of(const char *path, yaml_mark_t mark)
{
    return (FilePosition){path, (unsigned)mark.line + 1, (unsigned)mark.column + 1};
}

static bool admit_key(Builder *builder, Level *level, YamlNode *key)
{
    Report *report = builder->report;
    if (key->type != NODE_TEXT) {
        if (key->type != NODE_REFUSED)
            report_add(report, key->position, NULL, "a key must be a word");
        return false;
    }
    const YamlNode *first = g_hash_table_lookup(level->keys, key->text);
    if (first) {
        report_add(report, key->position, "each entry of a list starts with '- '",
                   "the key %s is repeated; it is first on line %u",
                   report_quote(report, key->text), first->position.line);
        return false;
    }
    if (key->plain && strcmp(key->text, "<<") == 0) {
        report_add(report, key->position, "write the keys out", "merge keys are not supported");
        return false;
    }
    g_hash_table_insert(level->keys, key->text, key);
    return true;
}

static void attach(Builder *builder, YamlNode *node)
{
    Level *level = &builder->levels[builder->depth];
    if (level->keys && level->key == NULL) {
        level->key = node;
        return;
    }
    node->key = g_steal_pointer(&level->key);
    if (node->key && !admit_key(builder, level, node->key)) {
        g_ptr_array_add(builder->dropped, node);
        return;
    }
    *level->end = node;
    level->end = &node->next;
}

static void close_level(Builder *builder)
{
    Level *level = &builder->levels[builder->depth--];
    node_free(level->key);
    if (level->keys)
        g_hash_table_unref(level->keys);
}

static bool is_null_word(const char *text)
{
    static const char *const WORDS[] = {"", "~", "null", "Null", "NULL", NULL};
    return g_strv_contains(WORDS, text);
}

static void read_scalar(Builder *builder, const yaml_event_t *event, YamlNode *node)
{
    const char *text = (const char *)event->data.scalar.value;
    const char *tag = (const char *)event->data.scalar.tag;
    bool plain = event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    if (tag && strcmp(tag, YAML_STR_TAG) != 0) {
        report_add(builder->report, node->position, "put text that starts with '!' in quotes",
                   "YAML tags are not supported");
    } else if (strlen(text) != event->data.scalar.length) {
        report_add(builder->report, node->position, NULL, "text may not hold a NUL character");
    } else if (plain && tag == NULL && is_null_word(text)) {
        node->type = NODE_NULL;
    } else {
        node->type = NODE_TEXT;
        node->text = g_strdup(text);
        node->plain = plain && tag == NULL;
    }
}

/* Returns whether to read on. */
static bool add_node(Builder *builder, const yaml_event_t *event)
{
    FilePosition position = position_of(builder->path, event->start_mark);
    if (builder->depth == DEPTH_MAX || ++builder->nodes > NODES_MAX) {
        report_add(builder->report, position, NULL,
                   "a file may nest %d levels deep and hold %d keys and values", DEPTH_MAX,
                   NODES_MAX);
        return false;
    }
    YamlNode *node = g_new(YamlNode, 1);
    *node = (YamlNode){.type = NODE_REFUSED, .position = position};
    attach(builder, node);
    if (event->type == YAML_SCALAR_EVENT) {
        read_scalar(builder, event, node);
    } else if (event->type == YAML_ALIAS_EVENT) {
        report_add(builder->report, position,
                   "write the value out, or put text that starts with '*' in quotes",
                   "YAML aliases are not supported");
    } else {
        node->type = event->type == YAML_MAPPING_START_EVENT ? NODE_MAP : NODE_LIST;
        builder->levels[++builder->depth] = (Level){
            .node = node,
            .end = &node->first,
            .keys = node->type == NODE_MAP ? name_table_new(NULL, NULL) : NULL,
        };
    }
    return true;
}

static FilePosition position_of_offset(const char *path, Bytes text, size_t offset)
{
    FilePosition position = {path, 1, 1};
    for (size_t i = 0; i < MIN(offset, text.size); i++) {
        position.line += text.data[i] == '\n';
        position.column = text.data[i] == '\n' ? 1 : position.column + 1;
    }
    return position;
}

/* Whether one of the lines from `first` to `last` holds `part`. */
static bool lines_hold(Bytes text, size_t first, size_t last, const char *part)
{
    size_t length = strlen(part);
    for (size_t i = 0, line = 0; i + length <= text.size && line <= last; i++) {
        if (line >= first && memcmp(text.data + i, part, length) == 0)
            return true;
        line += text.data[i] == '\n';
    }
    return false;
}

static void report_syntax(Builder *builder, const yaml_parser_t *parser, Bytes text)
{
    const char *problem = parser->problem ? parser->problem : "out of memory";
    if (parser->error == YAML_READER_ERROR) {
        report_add(builder->report, position_of_offset(builder->path, text, parser->problem_offset),
                   "save the file as UTF-8", "%s", problem);
        return;
    }
    const char *hint = "check the indentation, and put text that holds punctuation in quotes";
    size_t line = parser->problem_mark.line;
    if (lines_hold(text, line, line, "\t"))
        hint = "indent with spaces, not tabs";
    else if (lines_hold(text, line ? line - 1 : 0, line, "\u00a0"))
        hint = "there is a no-break space on this line or the one above; use an ordinary space";
    g_autofree char *context = parser->context
                                   ? g_strdup_printf(" %s that starts on line %zu", parser->context,
                                                     parser->context_mark.line + 1)
                                   : g_strdup("");
    report_add(builder->report, position_of(builder->path, parser->problem_mark), hint,
               "invalid YAML: %s%s", problem, context);
}

static bool read_events(Builder *builder, yaml_parser_t *parser, Bytes text)
{
    for (bool going = true; going;) {
        yaml_event_t event;
        if (!yaml_parser_parse(parser, &event)) {
            report_syntax(builder, parser, text);
            return false;
        }
        yaml_event_type_t type = event.type;
        if (type == YAML_SCALAR_EVENT || type == YAML_ALIAS_EVENT ||
            type == YAML_MAPPING_START_EVENT || type == YAML_SEQUENCE_START_EVENT)
            going = add_node(builder, &event);
        else if (type == YAML_MAPPING_END_EVENT || type == YAML_SEQUENCE_END_EVENT)
            close_level(builder);
        yaml_event_delete(&event);
        if (type == YAML_STREAM_END_EVENT)
            return true;
    }
    return false;
}

YamlNode *yaml_tree_parse(const char *path, Bytes text, Report *report, bool *complete)
{
    YamlNode *root = NULL;
    g_autoptr(GPtrArray) dropped = g_ptr_array_new_with_free_func((GDestroyNotify)node_free);
    Builder builder = {.path = path, .report = report, .levels = {{.end = &root}}};
    builder.dropped = dropped;

    yaml_parser_t parser;
    yaml_parser_initialize(&parser);
    yaml_parser_set_input_string(&parser, text.size ? text.data : (const uint8_t *)"", text.size);
    *complete = read_events(&builder, &parser, text);
    yaml_parser_delete(&parser);
    while (builder.depth > 0)
        close_level(&builder);

    if (root == NULL) {
        root = g_new(YamlNode, 1);
        *root = (YamlNode){.type = NODE_NULL, .position = {path, 1, 1}};
    }
    for (const YamlNode *document = root->next; document; document = document->next)
        if (document->type != NODE_NULL)
            report_add(report, document->position, "remove the '---' line above",
                       "the file may hold only one YAML document");
    node_free(g_steal_pointer(&root->next));
    return root;
}
