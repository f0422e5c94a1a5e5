#include "busmodel/mediation/charset.h"
#include "busmodel/base/text.h"
#include "busmodel/message/message_edit.h"

#define CHARSET_PROPERTY "JMS_IBM_Character_Set"
#define JMS_TYPE_ANNOTATION "x-opt-jms-msg-type"

enum { JMS_BYTES_MESSAGE = 3, JMS_TEXT_MESSAGE = 5, CHARSET_NAME_MAX = 40 };

/* The CCSIDs that iconv does not call IBMnnn. */
static const struct {
    guint64 ccsid;
    const char *name;
} CCSIDS[] = {{367, "US-ASCII"},  {819, "ISO-8859-1"}, {923, "ISO-8859-15"}, {1200, "UTF-16BE"},
              {1202, "UTF-16LE"}, {1208, "UTF-8"},     {1250, "CP1250"},     {1251, "CP1251"},
              {1252, "CP1252"},   {5348, "CP1252"},    {13488, "UTF-16BE"}};

static char *iconv_name(const char *name)
{
    guint64 ccsid;
    if (!g_ascii_string_to_unsigned(name, 10, 1, UINT16_MAX, &ccsid, NULL))
        return g_strdup(name);
    for (size_t i = 0; i < G_N_ELEMENTS(CCSIDS); i++)
        if (CCSIDS[i].ccsid == ccsid)
            return g_strdup(CCSIDS[i].name);
    return g_strdup_printf("IBM%03u", (unsigned)ccsid);
}

/* iconv would take an empty name for the locale's, and what follows a slash for options. */
static bool check_known(const char *name, GError **error)
{
    g_autofree char *own = iconv_name(name);
    g_autofree char *probe =
        *name != '\0' && strlen(name) <= CHARSET_NAME_MAX && strchr(name, '/') == NULL
            ? g_convert("", 0, "UTF-8", own, NULL, NULL, NULL)
            : NULL;
    g_autofree char *quoted = probe ? NULL : text_quote(name);
    return probe != NULL ||
           bus_fail(error, BUS_ERROR_INVALID, "%s is no known character set or CCSID", quoted);
}

bool charset_check(const char *name, GError **error)
{
    return strcmp(name, CHARSET_DECLARED) == 0 || check_known(name, error);
}

/* NULL if it declares none. */
static char *declared_by(const Message *message)
{
    WireValue property = message_lookup(message, SECTION_APPLICATION, CHARSET_PROPERTY);
    int64_t ccsid;
    if (wire_is_text(&property))
        return bytes_dup_text(property.content);
    if (wire_integer(&property, &ccsid))
        return g_strdup_printf("%" G_GINT64_FORMAT, ccsid);

    g_autofree char *type =
        bytes_dup_text(message_property(message, PROPERTY_CONTENT_TYPE).content);
    g_autofree char *lower = g_ascii_strdown(type, -1);
    const char *name = strstr(lower, "charset=");
    if (name == NULL)
        return NULL;
    name += strlen("charset=");
    name += *name == '"';
    return g_strndup(name, strcspn(name, "\"; "));
}

static char *choose(const Message *message, const char *name, GError **error)
{
    g_autofree char *chosen =
        strcmp(name, CHARSET_DECLARED) == 0 ? declared_by(message) : g_strdup(name);
    if (chosen == NULL)
        bus_fail(error, BUS_ERROR_INVALID,
                 "the message declares no character set in " CHARSET_PROPERTY
                 " or its content-type");
    return chosen != NULL && check_known(chosen, error) ? g_steal_pointer(&chosen) : NULL;
}

/* WIRE_NULL for no body. */
static WireType body_type(const Message *message)
{
    WireStart start;
    if (!wire_read_start(message_section(message, SECTION_BODY), -1, &start))
        return WIRE_NULL;
    return start.value.descriptor == AMQP_DATA ? WIRE_BINARY : start.value.type;
}

/* These take `message`. */

static Message *with_value(Message *message, Section section, const char *key,
                           const GByteArray *value)
{
    g_autoptr(Message) original = message;
    return message_with_pair(original, section, key, (Bytes){value->data, value->len});
}

static Message *with_types(Message *message, uint8_t jms_type, const char *content_type)
{
    g_autoptr(Message) original = message;
    g_autoptr(GByteArray) value = g_byte_array_new();
    wire_put_symbol(value, content_type);
    message =
        message_with_property(original, PROPERTY_CONTENT_TYPE, (Bytes){value->data, value->len});
    if (!message->jms)
        return message;
    g_byte_array_set_size(value, 0);
    wire_put_raw(value, (Bytes){(const uint8_t[]){0x51, jms_type}, 2}); /* A signed byte. */
    return with_value(message, SECTION_ANNOTATIONS, JMS_TYPE_ANNOTATION, value);
}

Message *charset_convert(Message *message, const char *name, bool to_text,
                         const SpooledConverter *spooled, GError **error)
{
    WireType type = body_type(message);
    if (type == WIRE_NULL || type == (to_text ? WIRE_STRING : WIRE_BINARY))
        return message_ref(message);
    if (type != WIRE_BINARY && type != WIRE_STRING) {
        bus_fail(error, BUS_ERROR_INVALID, "the body is neither bytes nor text");
        return NULL;
    }
    g_autofree char *chosen = choose(message, name, error);
    if (chosen == NULL)
        return NULL;
    g_autofree char *own = iconv_name(chosen);
    Message *result = convert_body(message, own, to_text, spooled, error);
    if (result == NULL)
        return NULL;

    /* So that a later rule, or IBM MQ, knows what the bytes are or were. */
    g_autoptr(GByteArray) encoded = g_byte_array_new();
    wire_put_string(encoded, chosen);
    if (!to_text || strcmp(name, CHARSET_DECLARED) == 0)
        result = with_value(result, SECTION_APPLICATION, CHARSET_PROPERTY, encoded);
    return to_text ? with_types(result, JMS_TEXT_MESSAGE, NULL)
                   : with_types(result, JMS_BYTES_MESSAGE, "application/octet-stream");
}
