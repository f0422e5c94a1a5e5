#include "config/reader.h"
#include <errno.h>
#include <unistd.h>

/* Keys that people bring from other products, and what to use here. */
static const struct {
    const char *key, *hint;
} FOREIGN_KEYS[] = {
    {"password", "keep the password in a file of its own, and name that with password_file"},
    {"username", "a foreign bus logs in with user and password_file"},
    {"users", "declare them under login, or add them with 'busbridge user add'"},
    {"ldap", "it belongs under login"},
    {"tokens", "it belongs under login"},
    {"bind_password", "keep it in a file of its own, and name that with bind_password_file"},
    {"host", "write it as url: amqp://HOST:PORT"},
    {"port", "write it as url: amqp://HOST:PORT"},
    {"priority", "did you mean 'default_priority'?"},
    {"durable", "did you mean 'delivery_mode: persistent'?"},
};

static const char *const NODE_WORDS[] = {
    [NODE_NULL] = "nothing", [NODE_TEXT] = "text", [NODE_LIST] = "a list", [NODE_MAP] = "keys"};

FilePosition reader_position(const YamlNode *map, const char *key)
{
    const YamlNode *member = key ? node_member(map, key) : NULL;
    return member ? member->position : map->position;
}

bool reader_expect_map(Reader *reader, const YamlNode *node, const char *what,
                       const char *first_key)
{
    if (node->type == NODE_TEXT || node->type == NODE_LIST) {
        g_autofree char *hint =
            g_strdup_printf("write '%s: VALUE', with a space after the colon", first_key);
        report_add(reader->errors, node->position, hint, "expected the keys of %s, but found %s",
                   what, NODE_WORDS[node->type]);
    }
    return node->type == NODE_MAP || node->type == NODE_NULL;
}

bool reader_expect_list(Reader *reader, const YamlNode *member)
{
    if (member->type == NODE_TEXT || member->type == NODE_MAP)
        report_add(reader->errors, member->position, "start each entry with '- '",
                   "%s: expected a list, but found %s", member->key->text,
                   NODE_WORDS[member->type]);
    return member->type == NODE_LIST || member->type == NODE_NULL;
}

static const char *text_of(Reader *reader, const YamlNode *node, const char *key)
{
    if (node->type == NODE_NULL)
        report_add(reader->errors, node->key ? node->key->position : node->position,
                   "give it one or leave it out; 'null' and text that starts with '#' need quotes",
                   "%s has no value", key);
    else if (node->type == NODE_LIST || node->type == NODE_MAP)
        report_add(reader->errors, node->position,
                   "put text that holds ': ' or starts with a bracket in quotes",
                   "%s: expected one value, but found %s", key, NODE_WORDS[node->type]);
    return node->text;
}

const char *reader_text(Reader *reader, const YamlNode *member)
{
    return text_of(reader, member, member->key->text);
}

static json_t *read_path(Reader *reader, const YamlNode *node, const Attribute *attribute)
{
    if (*node->text == '~') {
        report_add(reader->errors, node->position, "write the whole path",
                   "%s: '~' is not expanded here", attribute->name);
        return NULL;
    }
    g_autofree char *path = g_canonicalize_filename(node->text, reader->folder);
    json_t *value = json_string(path);
    if (value == NULL)
        report_add(reader->errors, node->position, NULL, "%s: the path is not UTF-8",
                   attribute->name);
    else if (g_str_has_suffix(attribute->name, "_file") && access(path, R_OK) != 0)
        /* The path goes unquoted, in case it is a password under the wrong key. */
        report_add(reader->warnings, node->position, NULL, "%s cannot be read: %s", attribute->name,
                   g_strerror(errno));
    return value;
}

/* A whole value, or one `item` of a list. */
static json_t *read_scalar(Reader *reader, const YamlNode *node, const Attribute *attribute,
                           bool item)
{
    const char *text = text_of(reader, node, attribute->name);
    if (text == NULL)
        return NULL;
    g_autoptr(GError) error = NULL;
    json_t *value = item ? attribute_parse_item(attribute, text, &error)
                         : attribute_parse(attribute, text, &error);
    if (value == NULL) {
        g_autofree char *hint = attribute->choices ? suggest_among(text, attribute->choices) : NULL;
        if (item)
            g_prefix_error(&error, "%s: ", attribute->name);
        report_add(reader->errors, node->position, hint, "%s", error->message);
    } else if (attribute->type == ATTRIBUTE_FILE) {
        json_decref(value);
        value = read_path(reader, node, attribute);
    }
    return value;
}

/* Without quotes, numbers, true and false are what they look like. */
static json_t *read_property(Reader *reader, const YamlNode *member)
{
    const char *text = reader_text(reader, member);
    g_autofree char *lower = text && member->plain ? g_ascii_strdown(text, -1) : NULL;
    json_auto_t *typed = lower ? json_loads(lower, JSON_DECODE_ANY, NULL) : NULL;
    return json_is_number(typed) || json_is_boolean(typed) ? json_incref(typed) : json_string(text);
}

static json_t *read_properties(Reader *reader, const YamlNode *map)
{
    json_auto_t *properties = json_object();
    bool whole = reader_expect_map(reader, map, "the properties to set", "NAME");
    for (const YamlNode *member = whole ? map->first : NULL; member; member = member->next)
        whole &=
            json_object_set_new(properties, member->key->text, read_property(reader, member)) == 0;
    return whole ? json_incref(properties) : NULL;
}

// NOLINTBEGIN(misc-no-recursion): a rule is a map, and holds no rules.

static json_t *read_rules(Reader *reader, const YamlNode *list, const Attribute *attribute)
{
    static const Shape RULE = {.what = "a mediation rule", .tables = {MEDIATION_KEYS}};
    json_auto_t *rules = json_array();
    bool whole = reader_expect_list(reader, list);
    for (const YamlNode *item = whole ? list->first : NULL; item; item = item->next) {
        json_t *rule = reader_expect_map(reader, item, RULE.what, "when")
                           ? reader_map(reader, item, &RULE)
                           : NULL,
               *value;
        const char *key;
        json_object_foreach (rule, key, value)
            whole &= !json_is_null(value);
        whole &= json_array_append_new(rules, rule) == 0;
    }
    g_autoptr(GError) error = NULL;
    g_autofree char *text = whole ? attribute_format(attribute, rules) : NULL;
    json_t *checked = whole ? attribute_parse(attribute, text, &error) : NULL;
    if (error != NULL)
        report_add(reader->errors, list->position, NULL, "%s", error->message);
    return checked;
}

static json_t *read_value(Reader *reader, const YamlNode *member, const Attribute *attribute)
{
    if (attribute->type == ATTRIBUTE_RULES)
        return read_rules(reader, member, attribute);
    if (attribute->type == ATTRIBUTE_PROPERTIES)
        return read_properties(reader, member);
    if (!attribute->list || member->type != NODE_LIST)
        return read_scalar(reader, member, attribute, false);
    json_auto_t *list = json_array();
    bool whole = true;
    for (const YamlNode *item = member->first; item; item = item->next)
        whole &= json_array_append_new(list, read_scalar(reader, item, attribute, true)) == 0;
    return whole ? json_incref(list) : NULL;
}

/* Finds the row for `key`, and offers the others to `suggestion`, if there is one. */
static const Attribute *find_row(const Shape *shape, const char *key, Suggestion *suggestion)
{
    for (size_t i = 0; i < G_N_ELEMENTS(shape->tables) && shape->tables[i]; i++) {
        for (const Attribute *row = shape->tables[i]; row->name; row++) {
            if (shape->kinds && !(row->kinds & shape->kinds))
                continue;
            if (strcmp(row->name, key) == 0)
                return row;
            if (suggestion)
                suggestion_offer(suggestion, row->name);
        }
    }
    return NULL;
}

static char *hint_for_stray_key(const char *key)
{
    for (size_t i = 0; i < G_N_ELEMENTS(FOREIGN_KEYS); i++)
        if (strcmp(FOREIGN_KEYS[i].key, key) == 0)
            return g_strdup(FOREIGN_KEYS[i].hint);
    const Attribute *attribute = attribute_find(key);
    g_autoptr(GString) owners = g_string_new(NULL);
    for (const LayoutSection *section = SECTIONS; section->key; section++) {
        if (strcmp(section->key, key) == 0 && section->parent != DEFINITION_KINDS)
            return g_strdup_printf("it belongs to a %s; check the indentation",
                                   definition_kind_words(section->parent));
        if (attribute && attribute_applies(attribute, section->kind))
            g_string_append_printf(owners, "%s%s", owners->len ? ", " : "", section->key);
    }
    if (attribute)
        return g_strdup_printf("it is for the entries of %s", owners->str);
    if (find_row(&(Shape){.tables = {TOP_KEYS}}, key, NULL) || strcmp(key, "listeners") == 0 ||
        strcmp(key, "buses") == 0)
        return g_strdup("it belongs at the top level; check the indentation");
    return NULL;
}

static void report_unknown_key(Reader *reader, const YamlNode *key, const Shape *shape,
                               json_t *values)
{
    Suggestion suggestion = {.wanted = key->text};
    find_row(shape, key->text, &suggestion);
    for (const char *const *other = shape->others; *other; other++)
        suggestion_offer(&suggestion, *other);
    g_autofree char *hint = hint_for_stray_key(key->text);
    if (hint == NULL && suggestion.best) {
        hint = suggestion_hint(&suggestion);
        if (json_object_get(values, suggestion.best) == NULL)
            json_object_set_new(values, suggestion.best, json_null());
    }
    /* In {password:secret}, the key runs on into what was meant as its value. */
    g_autofree char *word = g_strndup(key->text, strcspn(key->text, ":="));
    if (strcmp(word, key->text) != 0) {
        g_free(hint);
        hint = g_strdup("follow a key with a colon and a space");
    }
    report_add(reader->errors, key->position, hint, "unknown key %s in %s",
               report_quote(reader->errors, word), shape->what);
}

json_t *reader_map(Reader *reader, const YamlNode *map, const Shape *shape)
{
    json_t *values = json_object();
    for (const YamlNode *member = map->first; member; member = member->next) {
        const char *key = member->key->text;
        const Attribute *row = find_row(shape, key, NULL);
        if (row) {
            json_t *value = read_value(reader, member, row);
            json_object_set_new(values, key, value ? value : json_null());
        } else if (!g_strv_contains(shape->others, key)) {
            report_unknown_key(reader, member->key, shape, values);
        }
    }
    return values;
}

// NOLINTEND(misc-no-recursion)
