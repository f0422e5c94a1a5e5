/* bridge/admin/arguments.c: checks a call's arguments against its operation's parameters. */
#include "bridge/admin/call.h"

static const char *const EXPECTED[] = {
    [PARAMETER_TEXT] = "text",          [PARAMETER_NUMBER] = "a whole number, 0 or more",
    [PARAMETER_FLAG] = "true or false", [PARAMETER_LIST] = "a list of texts",
    [PARAMETER_PATH] = "a path",
};

static json_t *typed_list(json_t *value)
{
    size_t index;
    json_t *item;
    if (json_is_string(value))
        return json_pack("[O]", value);
    json_array_foreach (value, index, item)
        if (!json_is_string(item))
            return NULL;
    return json_is_array(value) ? json_incref(value) : NULL;
}

static json_t *typed_value(ParameterType type, json_t *value)
{
    const char *text = json_string_value(value);
    gint64 number;

    switch (type) {
    case PARAMETER_NUMBER:
        if (text && g_ascii_string_to_signed(text, 10, 0, G_MAXINT64, &number, NULL))
            return json_integer(number);
        return json_is_integer(value) && json_integer_value(value) >= 0 ? json_incref(value) : NULL;
    case PARAMETER_FLAG:
        if (text && (g_str_equal(text, "true") || g_str_equal(text, "false")))
            return json_boolean(g_str_equal(text, "true"));
        return json_is_boolean(value) ? json_incref(value) : NULL;
    case PARAMETER_LIST:
        return typed_list(value);
    case PARAMETER_JSON:
        return json_incref(value);
    default:
        return text ? json_incref(value) : NULL;
    }
}

json_t *parameter_value(const Parameter *parameter, json_t *given, GError **error)
{
    json_t *value = typed_value(parameter->type, given);
    if (!value)
        bus_fail(error, BUS_ERROR_INVALID, "'%s' takes %s", parameter->name,
                 EXPECTED[parameter->type]);
    return value;
}

static json_t *check_argument(const Operation *operation, const char *name, json_t *value,
                              GError **error)
{
    for (const Parameter *parameter = operation->parameters; parameter && parameter->name;
         parameter++)
        if (g_str_equal(parameter->name, name))
            return parameter_value(parameter, value, error);

    /* Its value is checked when it is set on a definition. */
    const Attribute *attribute = attribute_find(name);
    if (attribute && attribute->kinds & operation->attribute_kinds)
        return json_incref(value);

    g_autofree char *quoted = text_quote(name);
    bus_fail(error, BUS_ERROR_INVALID, "'%s' takes no argument %s", operation->name, quoted);
    return NULL;
}

json_t *arguments_check(const Operation *operation, json_t *given, GError **error)
{
    json_auto_t *checked = json_object();
    const char *name;
    json_t *value;

    if (given && !json_is_object(given)) {
        bus_fail(error, BUS_ERROR_INVALID, "the arguments must be a JSON object");
        return NULL;
    }
    json_object_foreach (given, name, value) {
        json_t *typed = check_argument(operation, name, value, error);
        if (!typed)
            return NULL;
        json_object_set_new(checked, name, typed);
    }
    for (const Parameter *parameter = operation->parameters; parameter && parameter->name;
         parameter++) {
        if (parameter->required && !json_object_get(checked, parameter->name)) {
            bus_fail(error, BUS_ERROR_INVALID, "'%s' needs the argument '%s'", operation->name,
                     parameter->name);
            return NULL;
        }
    }
    return json_incref(checked);
}
