#include "busmodel/mediation/rule.h"
#include "busmodel/message/message_edit.h"

static const char *text_of(const json_t *definition, const char *key)
{
    return json_string_value(json_object_get(definition, key));
}

/* JMS reads an int as a long too, but not the other way round. */
static void put_value(GByteArray *out, const json_t *value)
{
    json_int_t integer = json_integer_value(value);
    if (json_is_boolean(value))
        wire_put_bool(out, json_is_true(value));
    else if (json_is_real(value))
        wire_put_double(out, json_real_value(value));
    else if (json_is_string(value))
        wire_put_string(out, json_string_value(value));
    else if (integer >= INT32_MIN && integer <= INT32_MAX)
        wire_put_int(out, (int32_t)integer);
    else
        wire_put_long(out, integer);
}

static void add_dropped(MediationRule *rule, const char *name)
{
    Bytes key = bytes_of(name);
    g_array_append_val(rule->dropped, key);
}

void mediation_rule_init(MediationRule *rule, const json_t *definition)
{
    const char *when = text_of(definition, "when"), *name;
    const json_t *priority = json_object_get(definition, "priority"), *value;
    *rule = (MediationRule){.when = when ? selector_compile(when, NULL) : NULL,
                            .dropped = g_array_new(FALSE, FALSE, sizeof(Bytes)),
                            .pairs = g_byte_array_new(),
                            .priority = priority ? (int)json_integer_value(priority) : -1,
                            .to_text = text_of(definition, "to_text"),
                            .to_bytes = text_of(definition, "to_bytes"),
                            .copy_to = text_of(definition, "copy_to"),
                            .route_to = text_of(definition, "route_to")};
    json_object_foreach (json_object_get(definition, "set"), name, value) {
        add_dropped(rule, name);
        rule->set_count++;
        wire_put_string(rule->pairs, name);
        put_value(rule->pairs, value);
    }
    size_t index;
    json_array_foreach (json_object_get(definition, "remove"), index, value)
        add_dropped(rule, json_string_value(value));
}

void mediation_rule_clear(MediationRule *rule)
{
    g_clear_pointer(&rule->when, selector_free);
    g_clear_pointer(&rule->dropped, g_array_unref);
    g_clear_pointer(&rule->pairs, g_byte_array_unref);
}

static bool drops(const void *context, Bytes key)
{
    const GArray *dropped = ((const MediationRule *)context)->dropped;
    for (guint i = 0; i < dropped->len; i++)
        if (bytes_equal(key, g_array_index(dropped, Bytes, i)))
            return true;
    return false;
}

/* Takes `edited`, which may be NULL. */
static bool replace(Message **message, Message *edited)
{
    message_unref(*message);
    return (*message = edited) != NULL;
}

Message *mediation_rule_apply(const MediationRule *rule, Message *message,
                              const SpooledConverter *spooled, GError **error)
{
    Message *result = message;
    if (rule->dropped->len > 0)
        result = message_edit_properties(
            result, drops, rule, (Bytes){rule->pairs->data, rule->pairs->len}, 2 * rule->set_count);
    if (rule->to_text != NULL &&
        !replace(&result, charset_convert(result, rule->to_text, true, spooled, error)))
        return NULL;
    if (rule->to_bytes != NULL &&
        !replace(&result, charset_convert(result, rule->to_bytes, false, spooled, error)))
        return NULL;
    if (rule->priority >= 0 && result->references > 1)
        replace(&result, message_copy(result));
    if (rule->priority >= 0)
        result->priority = (int16_t)rule->priority;
    return result;
}

G_GNUC_PRINTF(2, 3) static void add_action(GString *actions, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    g_string_append(actions, actions->len ? ", " : "");
    g_string_append_vprintf(actions, format, values);
    va_end(values);
}

char *mediation_rule_describe(const json_t *definition)
{
    static const struct {
        const char *key, *words;
    } TEXTS[] = {{"to_text", "makes text of bytes in"},
                 {"to_bytes", "makes bytes of text in"},
                 {"copy_to", "copies to"},
                 {"route_to", "routes to"}};
    g_autoptr(GString) actions = g_string_new(NULL);
    const char *name, *when = text_of(definition, "when");
    const json_t *value;
    size_t index;
    json_object_foreach (json_object_get(definition, "set"), name, value)
        add_action(actions, "sets %s", name);
    json_array_foreach (json_object_get(definition, "remove"), index, value)
        add_action(actions, "removes %s", json_string_value(value));
    if ((value = json_object_get(definition, "priority")) != NULL)
        add_action(actions, "sets the priority to %d", (int)json_integer_value(value));
    for (size_t i = 0; i < G_N_ELEMENTS(TEXTS); i++)
        if (text_of(definition, TEXTS[i].key) != NULL)
            add_action(actions, "%s '%s'", TEXTS[i].words, text_of(definition, TEXTS[i].key));
    return when ? g_strdup_printf("when %s: %s", when, actions->str) : g_strdup(actions->str);
}
