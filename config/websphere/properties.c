#include "config/websphere/properties.h"

#define BLANKS " \t\f"
enum { HEX_DIGITS = 4 };

/* `*at` is just after a backslash. Appends nothing where the line continues. */
static void read_escape(const char **at, GArray *units)
{
    const char *next = *at;
    gunichar2 unit = (unsigned char)*next;
    if (*next == '\0' || *next == '\r' || *next == '\n') {
        next += *next == '\r';
        next += *next == '\n';
        *at = next + strspn(next, BLANKS);
        return;
    }
    g_autofree char *digits = g_strndup(next + 1, HEX_DIGITS);
    if (*next == 'u' && strspn(digits, "0123456789abcdefABCDEF") == HEX_DIGITS) {
        unit = (gunichar2)g_ascii_strtoull(digits, NULL, 16);
        next += HEX_DIGITS;
    } else if (strchr("tnrf", *next)) {
        unit = *next == 't' ? '\t' : *next == 'n' ? '\n' : *next == 'r' ? '\r' : '\f';
    }
    g_array_append_val(units, unit);
    *at = next + 1;
}

static char *read_until(const char **at, const char *stops)
{
    g_autoptr(GArray) units = g_array_new(true, false, sizeof(gunichar2));
    while (**at && strchr(stops, **at) == NULL) {
        gunichar2 unit = (unsigned char)*(*at)++;
        if (unit == '\\')
            read_escape(at, units);
        else
            g_array_append_val(units, unit);
    }
    char *text = g_utf16_to_utf8(&g_array_index(units, gunichar2, 0), -1, NULL, NULL, NULL);
    return text ? text : g_strdup("");
}

void properties_parse(const char *text, GHashTable *into)
{
    for (const char *at = text; *(at += strspn(at, BLANKS "\r\n"));) {
        if (*at == '#' || *at == '!') {
            at += strcspn(at, "\r\n");
            continue;
        }
        char *key = read_until(&at, BLANKS "=:\r\n");
        at += strspn(at, BLANKS);
        at += *at == '=' || *at == ':';
        at += strspn(at, BLANKS);
        g_hash_table_insert(into, key, read_until(&at, "\r\n"));
    }
}

static void append_escaped(GString *out, const char *text, const char *special)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    g_autofree gunichar2 *units = g_utf8_to_utf16(valid, -1, NULL, NULL, NULL);
    for (const gunichar2 *unit = units; *unit; unit++) {
        if (*unit < ' ' || *unit > '~')
            g_string_append_printf(out, "\\u%04x", *unit);
        else if (strchr(special, *unit) || (unit == units && *unit == ' '))
            g_string_append_printf(out, "\\%c", *unit);
        else
            g_string_append_c(out, (char)*unit);
    }
}

void properties_append(GString *out, const char *key, const char *value)
{
    append_escaped(out, key, "\\ =:");
    g_string_append(out, " = ");
    append_escaped(out, value, "\\");
    g_string_append_c(out, '\n');
}
