#include "busmodel/history/keys.h"

#include <inttypes.h>
#include <sodium.h>

static char *put_hex(char *at, const uint8_t *bytes, size_t count)
{
    sodium_bin2hex(at, 2 * count + 1, bytes, count);
    return at + 2 * count;
}

static void spell_uuid(const uint8_t *bytes, char *at)
{
    static const size_t GROUPS[] = {4, 2, 2, 2, 6};
    for (size_t i = 0; i < G_N_ELEMENTS(GROUPS); bytes += GROUPS[i++]) {
        if (i > 0)
            *at++ = '-';
        at = put_hex(at, bytes, GROUPS[i]);
    }
}

Bytes history_spell(const WireValue *value, char buffer[VALUE_TEXT_BYTES])
{
    switch (value->type) {
    case WIRE_STRING:
    case WIRE_SYMBOL:
        return value->content;
    case WIRE_BOOL:
        return bytes_of(value->natural ? "true" : "false");
    case WIRE_UNSIGNED:
        g_snprintf(buffer, VALUE_TEXT_BYTES, "%" PRIu64, value->natural);
        break;
    case WIRE_SIGNED:
    case WIRE_TIMESTAMP:
        g_snprintf(buffer, VALUE_TEXT_BYTES, "%" PRId64, value->integer);
        break;
    case WIRE_FLOAT:
        g_ascii_formatd(buffer, VALUE_TEXT_BYTES, "%.15g", value->real);
        break;
    case WIRE_UUID:
        spell_uuid(value->content.data, buffer);
        break;
    case WIRE_BINARY:
        put_hex(stpcpy(buffer, "0x"), value->content.data,
                MIN(value->content.size, HISTORY_TEXT_MAX / 2));
        break;
    default:
        return (Bytes){0};
    }
    return bytes_of(buffer);
}

static void add_spelling(GPtrArray *spellings, const char *prefix, const char *text, bool lower)
{
    g_autofree char *whole = g_strconcat(prefix, text, NULL);
    size_t size = MIN(strlen(whole), HISTORY_TEXT_MAX);
    g_ptr_array_add(spellings,
                    lower ? g_ascii_strdown(whole, (gssize)size) : g_strndup(whole, size));
}

GStrv history_spellings(const char *text)
{
    static const struct {
        const char *shown, *stored;
        bool is_hex;
    } PREFIXES[] = {
        {"", "", false},
        {"ID:AMQP_NO_PREFIX:", "", false},
        {"ID:AMQP_STRING:", "", false},
        {"ID:AMQP_ULONG:", "", false},
        {"ID:AMQP_UUID:", "", true},
        {"ID:AMQP_BINARY:", "0x", true},
        {"ID:", "0x", true}, /* IBM MQ's classes. */
        {"0x", "0x", true},
    };
    GPtrArray *spellings = g_ptr_array_new();
    for (size_t i = 0; i < G_N_ELEMENTS(PREFIXES); i++)
        if (g_str_has_prefix(text, PREFIXES[i].shown) && text[strlen(PREFIXES[i].shown)] != '\0')
            add_spelling(spellings, PREFIXES[i].stored, text + strlen(PREFIXES[i].shown),
                         PREFIXES[i].is_hex);

    /* Some clients send a text id as bytes. */
    char buffer[VALUE_TEXT_BYTES];
    history_spell(&(WireValue){.type = WIRE_BINARY, .content = bytes_of(text)}, buffer);
    add_spelling(spellings, "", buffer, false);
    g_ptr_array_add(spellings, NULL);
    return (GStrv)g_ptr_array_free(spellings, FALSE);
}

unsigned history_text_keys(const HistoryEvent *event, Bytes keys[HISTORY_KEYS_MAX])
{
    unsigned count = 0;
    if (event->kind == HISTORY_FORWARDED && event->detail.size > 0)
        keys[count++] = event->detail;
    for (unsigned i = 0; event->message != NULL && i < event->message->count; i++) {
        bool is_key =
            i < HISTORY_FIRST_PROPERTY ? i != HISTORY_TOPIC : (i - HISTORY_FIRST_PROPERTY) % 2 == 1;
        if (is_key && event->message->fields[i].size > 0)
            keys[count++] = event->message->fields[i];
    }
    return count;
}
