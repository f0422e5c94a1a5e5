/* Attribute values, from text and back. */
#include "busmodel/base/host_port.h"
#include "busmodel/mediation/charset.h"
#include "busmodel/selector/selector.h"
#include "busmodel/topology/address.h"
#include "busmodel/topology/attributes.h"

enum { TEXT_LENGTH_MAX = 4096, RULES_MAX = 1000 };

static const struct {
    const char *suffix;
    int shift;
} SIZE_UNITS[] = {{"TiB", 40}, {"GiB", 30}, {"MiB", 20}, {"KiB", 10}, {"B", 0}, {"", 0}};

static json_t *expected(const char *what, const char *text, GError **error)
{
    g_autofree char *quoted = text_quote(text);
    bus_fail(error, BUS_ERROR_INVALID, "expected %s, not %s", what, quoted);
    return NULL;
}

static char *format_size(int64_t bytes)
{
    for (size_t i = 0; SIZE_UNITS[i].shift; i++)
        if (bytes > 0 && bytes % (INT64_C(1) << SIZE_UNITS[i].shift) == 0)
            return g_strdup_printf("%" G_GINT64_FORMAT "%s", bytes >> SIZE_UNITS[i].shift,
                                   SIZE_UNITS[i].suffix);
    return g_strdup_printf("%" G_GINT64_FORMAT, bytes);
}

static json_t *parse_size(const Attribute *attribute, const char *text, GError **error)
{
    g_autofree char *digits = g_strndup(text, strspn(text, "0123456789"));
    const char *unit = text + strlen(digits);
    unit += *unit == ' ';
    for (size_t i = 0; i < G_N_ELEMENTS(SIZE_UNITS); i++) {
        int shift = SIZE_UNITS[i].shift;
        gint64 count = 0;
        if (g_ascii_strcasecmp(unit, SIZE_UNITS[i].suffix) == 0 &&
            g_ascii_string_to_signed(digits, 10, 0, attribute->maximum >> shift, &count, NULL) &&
            count << shift >= attribute->minimum)
            return json_integer(count << shift);
    }
    g_autofree char *least = format_size(attribute->minimum);
    g_autofree char *most = format_size(attribute->maximum);
    g_autofree char *what =
        g_strdup_printf("a size from %s to %s, in bytes, KiB, MiB, GiB or TiB", least, most);
    return expected(what, text, error);
}

static json_t *parse_number(const Attribute *attribute, const char *text, GError **error)
{
    gint64 number = 0;
    if (g_ascii_string_to_signed(text, 10, attribute->minimum, attribute->maximum, &number, NULL))
        return json_integer(number);
    g_autoptr(GString) what = g_string_new(NULL);
    g_string_printf(what, "a whole number from %" G_GINT64_FORMAT, attribute->minimum);
    if (attribute->maximum == INT64_MAX)
        g_string_append(what, " up");
    else
        g_string_append_printf(what, " to %" G_GINT64_FORMAT, attribute->maximum);
    return expected(what->str, text, error);
}

static json_t *parse_flag(const char *text, GError **error)
{
    static const char *const WORDS[] = {"false", "true", "no", "yes", "off", "on"};
    for (size_t i = 0; i < G_N_ELEMENTS(WORDS); i++)
        if (g_ascii_strcasecmp(text, WORDS[i]) == 0)
            return json_boolean(i % 2);
    return expected("true or false", text, error);
}

static json_t *parse_choice(const Attribute *attribute, const char *text, GError **error)
{
    g_autoptr(GString) what = g_string_new(NULL);
    for (const char *const *choice = attribute->choices; *choice; choice++) {
        if (g_ascii_strcasecmp(*choice, text) == 0)
            return json_string(*choice);
        if (what->len)
            g_string_append(what, choice[1] ? ", " : " or ");
        g_string_append(what, *choice);
    }
    return expected(what->str, text, error);
}

static bool check_address(const char *text, GError **error)
{
    g_auto(Address) address = {0};
    if (!address_parse(text, false, &address, error))
        return false;
    if (address.prefix != PREFIX_NONE && address.prefix != PREFIX_QUEUE &&
        address.prefix != PREFIX_TOPIC)
        return bus_fail(error, BUS_ERROR_INVALID,
                        "expected the address of a defined queue or of a topic");
    return true;
}

static bool check_text(AttributeType type, const char *text, GError **error)
{
    g_auto(HostPort) address = {0};
    g_autoptr(Selector) selector = NULL;
    if (type != ATTRIBUTE_TEXT && *text == '\0')
        return bus_fail(error, BUS_ERROR_INVALID, "the value is empty");
    switch (type) {
    case ATTRIBUTE_NAME:
        return name_check(DEFINITION_BUS, text, error);
    case ATTRIBUTE_PRINCIPAL:
        return name_check(DEFINITION_BUS,
                          text + (g_str_has_prefix(text, "group:") ? strlen("group:") : 0), error);
    case ATTRIBUTE_ADDRESS:
        return check_address(text, error);
    case ATTRIBUTE_SELECTOR:
        return (selector = selector_compile(text, error)) != NULL;
    case ATTRIBUTE_CHARSET:
        return charset_check(text, error);
    case ATTRIBUTE_URL:
        return host_port_parse_url(text, &address, error);
    case ATTRIBUTE_ORIGIN:
        return host_port_parse_as(URL_HTTP, text, &address, error) &&
               (!address.path ||
                bus_fail(error, BUS_ERROR_INVALID, "expected nothing after the port"));
    default:
        return true;
    }
}

static json_t *parse_properties(const char *text, GError **error)
{
    json_auto_t *properties = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
    bool valid = json_is_object(properties);
    const char *name;
    json_t *value;
    json_object_foreach (properties, name, value)
        valid &= *name != '\0' &&
                 (json_is_string(value) || json_is_number(value) || json_is_boolean(value));
    if (!valid)
        bus_fail(error, BUS_ERROR_INVALID,
                 "expected names, each with a text, a number, true or false");
    return valid ? json_incref(properties) : NULL;
}

// NOLINTBEGIN(misc-no-recursion): a rule's keys are parsed as attributes, and none holds rules.

static json_t *parse_rule(json_t *written, GError **error)
{
    json_auto_t *rule = json_object();
    const char *key;
    json_t *value;
    json_object_foreach (written, key, value) {
        const Attribute *row = MEDIATION_KEYS;
        while (row->name != NULL && strcmp(row->name, key) != 0)
            row++;
        if (row->name == NULL)
            return expected("a key of a rule", key, error);
        g_autofree char *text = attribute_format(row, value);
        if (text == NULL)
            bus_fail(error, BUS_ERROR_INVALID, "%s: the value has the wrong JSON type", key);
        if (text == NULL || json_object_set_new(rule, key, attribute_parse(row, text, error)) != 0)
            return NULL;
    }
    if (json_object_size(rule) > (json_object_get(rule, "when") != NULL))
        return json_incref(rule);
    bus_fail(error, BUS_ERROR_INVALID, "it does nothing");
    return NULL;
}

static json_t *parse_rules(const char *text, GError **error)
{
    json_auto_t *written = *text ? json_loads(text, JSON_REJECT_DUPLICATES, NULL) : json_array();
    json_auto_t *rules = json_array();
    if (!json_is_array(written) || json_array_size(written) > RULES_MAX) {
        bus_fail(error, BUS_ERROR_INVALID, "expected a JSON list of at most %d rules", RULES_MAX);
        return NULL;
    }
    for (size_t i = 0; i < json_array_size(written); i++) {
        if (json_array_append_new(rules, parse_rule(json_array_get(written, i), error)) != 0) {
            g_prefix_error(error, "rule %zu: ", i + 1);
            return NULL;
        }
    }
    return json_incref(rules);
}

json_t *attribute_parse_item(const Attribute *attribute, const char *text, GError **error)
{
    if (attribute->type == ATTRIBUTE_RULES)
        return parse_rules(text, error);
    if (strlen(text) > TEXT_LENGTH_MAX || !g_utf8_validate(text, -1, NULL)) {
        bus_fail(error, BUS_ERROR_INVALID, "expected at most %d bytes of UTF-8", TEXT_LENGTH_MAX);
        return NULL;
    }
    switch (attribute->type) {
    case ATTRIBUTE_NUMBER:
        return parse_number(attribute, text, error);
    case ATTRIBUTE_SIZE:
        return parse_size(attribute, text, error);
    case ATTRIBUTE_FLAG:
        return parse_flag(text, error);
    case ATTRIBUTE_PROPERTIES:
        return parse_properties(text, error);
    case ATTRIBUTE_CHOICE:
        return parse_choice(attribute, text, error);
    default:
        return check_text(attribute->type, text, error) ? json_string(text) : NULL;
    }
}

static json_t *parse_list(const Attribute *attribute, const char *text, GError **error)
{
    json_t *list = json_array();
    g_autoptr(GString) item = g_string_new(NULL);
    for (const char *at = text; *text; at++) {
        if (*at == '\\' && at[1] == ',') {
            g_string_append_c(item, *++at);
        } else if (*at != ',' && *at != '\0') {
            g_string_append_c(item, *at);
        } else {
            json_t *value = attribute_parse_item(attribute, g_strstrip(item->str), error);
            if (value == NULL) {
                json_decref(list);
                return NULL;
            }
            json_array_append_new(list, value);
            g_string_truncate(item, 0);
            if (*at == '\0')
                break;
        }
    }
    return list;
}

json_t *attribute_parse(const Attribute *attribute, const char *text, GError **error)
{
    json_t *value = attribute->list ? parse_list(attribute, text, error)
                                    : attribute_parse_item(attribute, text, error);
    if (value == NULL)
        g_prefix_error(error, "%s: ", attribute->name);
    return value;
}

// NOLINTEND(misc-no-recursion)

static char *format_list(const json_t *list)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const char *item = json_string_value(json_array_get(list, i));
        if (item == NULL)
            return NULL;
        /* The space keeps an item's last backslash from escaping the comma. */
        if (i > 0)
            g_string_append(text, g_str_has_suffix(text->str, "\\") ? " ," : ",");
        for (; *item; item++) {
            if (*item == ',')
                g_string_append_c(text, '\\');
            g_string_append_c(text, *item);
        }
    }
    return g_strdup(text->str);
}

char *attribute_format(const Attribute *attribute, const json_t *value)
{
    if (json_is_string(value))
        return g_strdup(json_string_value(value));
    if (attribute->type == ATTRIBUTE_RULES || attribute->type == ATTRIBUTE_PROPERTIES)
        return json_dumps(value, JSON_COMPACT);
    if (json_is_array(value) && attribute->list)
        return format_list(value);
    if (json_is_boolean(value) && attribute->type == ATTRIBUTE_FLAG)
        return g_strdup(json_is_true(value) ? "true" : "false");
    if (json_is_integer(value) && attribute->type == ATTRIBUTE_SIZE)
        return format_size(json_integer_value(value));
    if (json_is_integer(value) && attribute->type == ATTRIBUTE_NUMBER)
        return g_strdup_printf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
    return NULL;
}
