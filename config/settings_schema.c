/* A JSON Schema for editors. It knows keys and values, but not the references between them. */
#include "config/layout.h"
#include "config/settings.h"

/* YAML reads 42 as a number, and the loader takes it as a name all the same. */
static json_t *name_schema(void)
{
    return json_pack("{s[ss] si si}", "type", "string", "number", "minLength", 1, "maxLength",
                     NAME_LENGTH_MAX);
}

static json_t *choice_schema(const Attribute *attribute)
{
    json_t *choices = json_array();
    for (const char *const *choice = attribute->choices; *choice; choice++)
        json_array_append_new(choices, json_string(*choice));
    return json_pack("{so}", "enum", choices);
}

static json_t *item_schema(const Attribute *attribute)
{
    json_int_t least = attribute->minimum, most = attribute->maximum;
    switch (attribute->type) {
    case ATTRIBUTE_NUMBER:
        return json_pack("{ss sI sI}", "type", "integer", "minimum", least, "maximum", most);
    case ATTRIBUTE_SIZE:
        return json_pack("{s[ss] sI sI ss}", "type", "integer", "string", "minimum", least,
                         "maximum", most, "pattern", "^[0-9]+ ?([KMGT]iB|B)?$");
    case ATTRIBUTE_FLAG:
        return json_pack("{ss}", "type", "boolean");
    case ATTRIBUTE_CHOICE:
        return choice_schema(attribute);
    case ATTRIBUTE_URL:
        return json_pack("{ss ss}", "type", "string", "pattern", "^(amqps?|wss?)://[^@]+$");
    case ATTRIBUTE_ORIGIN:
        return json_pack("{ss ss}", "type", "string", "pattern", "^https?://[^@]+$");
    case ATTRIBUTE_PROPERTIES:
        return json_pack("{ss s{s[sss]}}", "type", "object", "additionalProperties", "type",
                         "string", "number", "boolean");
    case ATTRIBUTE_NAME:
        return name_schema();
    default:
        return json_pack("{s[ss]}", "type", "string", "number");
    }
}

static json_t *object_schema(void)
{
    return json_pack("{ss sb s{} s[]}", "type", "object", "additionalProperties", false,
                     "properties", "required");
}

static json_t *list_schema(json_t *item)
{
    return json_pack("{s[ss] so}", "type", "array", "null", "items", item);
}

static void add_property(json_t *object, const char *key, json_t *schema, const char *help,
                         bool required)
{
    json_object_set_new(schema, "description", json_string(help));
    json_object_set_new(json_object_get(object, "properties"), key, schema);
    if (required)
        json_array_append_new(json_object_get(object, "required"), json_string(key));
}

// NOLINTNEXTLINE(misc-no-recursion): a rule holds no rules.
static json_t *add_rows(json_t *object, const Attribute *table, unsigned kinds)
{
    Limits defaults = LIMITS_DEFAULT;
    for (const Attribute *row = table; row->name; row++) {
        if (kinds && !(row->kinds & kinds))
            continue;
        json_t *schema = row->type == ATTRIBUTE_RULES
                             ? list_schema(add_rows(object_schema(), MEDIATION_KEYS, 0))
                             : item_schema(row);
        if (row->list)
            schema = json_pack("{s[o {ss sO}]}", "anyOf", schema, "type", "array", "items", schema);
        if (row->fallback)
            json_object_set_new(schema, "default", attribute_parse(row, row->fallback, NULL));
        if (table == LIMIT_KEYS)
            json_object_set_new(schema, "default", json_integer(*limit_member(&defaults, row)));
        add_property(object, row->name, schema, row->help, row->required);
    }
    return object;
}

// NOLINTNEXTLINE(misc-no-recursion): sections nest three deep.
static void add_sections(json_t *object, DefinitionKind parent)
{
    for (const LayoutSection *section = SECTIONS; section->key; section++) {
        if (section->parent != parent)
            continue;
        json_t *entry = object_schema();
        add_property(entry, section->name_key, name_schema(), "Its name", true);
        if (section->scope_key)
            add_property(entry, section->scope_key, name_schema(), "Its foreign bus", true);
        add_rows(entry, ATTRIBUTES, KIND_BIT(section->kind));
        add_sections(entry, section->kind);
        add_property(object, section->key, list_schema(entry), section->help,
                     section->kind == DEFINITION_BUS);
    }
}

static json_t *login_schema(void)
{
    json_t *login = object_schema();
    for (const LoginPart *part = LOGIN_PARTS; part->key; part++) {
        json_t *map = add_rows(object_schema(), part->keys, 0);
        add_property(login, part->key, part->list ? list_schema(map) : map, part->help, false);
    }
    return login;
}

json_t *settings_schema(void)
{
    json_t *schema = json_pack("{ss ss}", "$schema", "http://json-schema.org/draft-07/schema#",
                               "title", "busbridge configuration");
    json_object_update_new(schema, object_schema());
    add_rows(schema, TOP_KEYS, 0);
    add_property(schema, "http_tls", add_rows(object_schema(), TLS_KEYS, 0), "TLS for HTTP", false);
    add_property(schema, "limits", add_rows(object_schema(), LIMIT_KEYS, 0),
                 "Bounds on what clients may use", false);
    add_property(schema, "login", login_schema(), "Where users come from, and their limits", false);
    add_property(schema, "history", add_rows(object_schema(), HISTORY_KEYS, 0),
                 "What is recorded of messages that have passed", false);
    json_t *listener = add_rows(add_rows(object_schema(), LISTENER_KEYS, 0), TLS_KEYS, 0);
    add_property(schema, "listeners", list_schema(listener), "Where AMQP clients connect", false);
    add_sections(schema, DEFINITION_KINDS);
    return schema;
}
