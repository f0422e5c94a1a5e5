#include "bridge/admin/compose.h"
#include "busmodel/base/text.h"
#include "busmodel/message/message.h"
#include <inttypes.h>
#include <math.h>

static const char *text_given(const json_t *arguments, const char *name)
{
    return json_string_value(json_object_get(arguments, name));
}

static bool put_header(const json_t *arguments, GByteArray *out, GError **error)
{
    uint64_t priority = json_integer_value(json_object_get(arguments, "priority"));
    uint64_t ttl = json_integer_value(json_object_get(arguments, "ttl"));
    if (priority >= PRIORITY_LEVELS)
        return bus_fail(error, BUS_ERROR_INVALID, "--priority takes 0 to 9");
    if (ttl >= UINT32_MAX)
        return bus_fail(error, BUS_ERROR_INVALID, "--ttl takes at most %u", UINT32_MAX - 1);

    wire_put_descriptor(out, AMQP_HEADER);
    size_t list = wire_open(out, WIRE_LIST);
    wire_put_bool(out, !json_is_true(json_object_get(arguments, "non_durable")));
    if (json_object_get(arguments, "priority"))
        wire_put_ubyte(out, priority);
    else
        wire_put_null(out);
    if (ttl)
        wire_put_uint(out, ttl);
    wire_close(out, list, ttl ? 3 : 2);
    return true;
}

static bool put_whole_number(const char *text, bool wide, GByteArray *out)
{
    gint64 number;
    if (!g_ascii_string_to_signed(text, 10, G_MININT64, G_MAXINT64, &number, NULL))
        return false;
    if (wide || number != (int32_t)number)
        wire_put_long(out, number);
    else
        wire_put_int(out, (int32_t)number);
    return true;
}

static bool put_int(const char *text, GByteArray *out)
{
    return put_whole_number(text, false, out);
}

static bool put_long(const char *text, GByteArray *out)
{
    return put_whole_number(text, true, out);
}

static bool put_double(const char *text, GByteArray *out)
{
    char *end;
    double number = g_ascii_strtod(text, &end);
    wire_put_double(out, number);
    return *text && !*end && isfinite(number);
}

static bool put_bool(const char *text, GByteArray *out)
{
    wire_put_bool(out, g_str_equal(text, "true"));
    return g_str_equal(text, "true") || g_str_equal(text, "false");
}

static bool put_text(const char *text, GByteArray *out)
{
    wire_put_string(out, text);
    return true;
}

/* The last row matches any name. */
static const struct {
    const char *suffix, *expected;
    bool (*put)(const char *text, GByteArray *out);
} PROPERTY_TYPES[] = {
    {":int", "a whole number", put_int},
    {":long", "a whole number", put_long},
    {":double", "a number", put_double},
    {":bool", "true or false", put_bool},
    {"", "text", put_text},
};

/* `text` is NAME=TEXT or NAME:TYPE=VALUE. */
static bool put_property(const char *text, GHashTable *seen, GByteArray *out, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(text, "=", 2);
    g_autofree char *quoted = text_quote(text);
    if (g_strv_length(parts) != 2 || !*parts[0])
        return bus_fail(error, BUS_ERROR_INVALID, "--property takes NAME=VALUE, not %s", quoted);
    size_t type = 0;
    while (!g_str_has_suffix(parts[0], PROPERTY_TYPES[type].suffix))
        type++;

    parts[0][strlen(parts[0]) - strlen(PROPERTY_TYPES[type].suffix)] = '\0';
    if (!g_hash_table_add(seen, g_strdup(parts[0])))
        return bus_fail(error, BUS_ERROR_INVALID, "--property %s repeats a name", quoted);
    wire_put_string(out, parts[0]);
    return PROPERTY_TYPES[type].put(parts[1], out) ||
           bus_fail(error, BUS_ERROR_INVALID, "--property %s needs %s", quoted,
                    PROPERTY_TYPES[type].expected);
}

static bool put_application(const json_t *properties, GByteArray *out, GError **error)
{
    g_autoptr(GHashTable) seen = name_table_new(g_free, NULL);
    size_t index;
    json_t *property;
    if (!properties)
        return true;
    wire_put_descriptor(out, AMQP_APPLICATION_PROPERTIES);
    size_t map = wire_open(out, WIRE_MAP);
    json_array_foreach (properties, index, property)
        if (!put_property(json_string_value(property), seen, out, error))
            return false;
    wire_close(out, map, 2 * json_array_size(properties));
    return true;
}

static void put_numbered(const char *text, uint64_t number, GByteArray *out)
{
    if (!text || !number) {
        wire_put_string(out, text);
        return;
    }
    g_autoptr(GString) numbered = g_string_new(text);
    g_autofree char *digits = g_strdup_printf("%" PRIu64, number);
    g_string_replace(numbered, NUMBER_MARK, digits, 0);
    wire_put_string(out, numbered->str);
}

static void put_properties(const json_t *arguments, uint64_t number, GByteArray *out)
{
    static const char *const flags[PROPERTY_GROUP_ID + 1] = {
        [PROPERTY_MESSAGE_ID] = "message_id",     [PROPERTY_SUBJECT] = "subject",
        [PROPERTY_REPLY_TO] = "reply_to",         [PROPERTY_CORRELATION_ID] = "correlation_id",
        [PROPERTY_CONTENT_TYPE] = "content_type", [PROPERTY_GROUP_ID] = "group_id"};
    wire_put_descriptor(out, AMQP_PROPERTIES);
    size_t list = wire_open(out, WIRE_LIST);
    for (size_t field = 0; field < G_N_ELEMENTS(flags); field++) {
        const char *text = flags[field] ? text_given(arguments, flags[field]) : NULL;
        if (text && field == PROPERTY_CONTENT_TYPE)
            wire_put_symbol(out, text);
        else
            put_numbered(text, number, out);
    }
    wire_close(out, list, G_N_ELEMENTS(flags));
}

bool composer_init(Composer *composer, const json_t *arguments, GError **error)
{
    *composer = (Composer){arguments, g_byte_array_new(), g_byte_array_new(), g_byte_array_new(),
                           g_byte_array_new()};
    return put_header(arguments, composer->header, error) &&
           put_application(json_object_get(arguments, "property"), composer->application, error);
}

void composer_clear(Composer *composer)
{
    g_clear_pointer(&composer->header, g_byte_array_unref);
    g_clear_pointer(&composer->application, g_byte_array_unref);
    g_clear_pointer(&composer->body, g_byte_array_unref);
    g_clear_pointer(&composer->encoded, g_byte_array_unref);
}

Bytes composer_encode(Composer *composer, uint64_t number)
{
    GByteArray *out = g_byte_array_set_size(composer->encoded, 0);
    g_byte_array_append(out, composer->header->data, composer->header->len);
    put_properties(composer->arguments, number, out);
    g_byte_array_append(out, composer->application->data, composer->application->len);
    g_byte_array_append(out, composer->body->data, composer->body->len);
    if (composer->body->len == 0) {
        wire_put_descriptor(out, AMQP_VALUE);
        put_numbered(text_given(composer->arguments, "body"), number, out);
    }
    return (Bytes){out->data, out->len};
}
