#include "busmodel/base/text.h"

enum { QUOTED_CHARACTERS_MAX = 160, EDITS_MAX = 3 };

/* A URL can land under any key by mistake, so every quotation drops its credentials. */
static char *without_credentials(const char *text)
{
    const char *authority = strstr(text, "://");
    const char *end = authority ? strrchr(authority, '@') : NULL;
    const char *colon = end ? strchr(authority + 1, ':') : NULL;
    GString *safe = g_string_new(text);
    if (colon && colon < end) {
        g_string_truncate(safe, (size_t)(colon + 1 - text));
        g_string_append_printf(safe, "***%s", end);
    }
    const char *parameter = strcasestr(safe->str, "password=");
    if (parameter) {
        g_string_truncate(safe, (size_t)(parameter - safe->str) + strlen("password="));
        g_string_append(safe, "***");
    }
    return g_string_free(safe, false);
}

char *text_quote(const char *text)
{
    g_autofree char *safe = without_credentials(text);
    g_autofree char *valid = g_utf8_make_valid(safe, -1);
    GString *quoted = g_string_new("'");
    const char *at = valid;
    for (int count = 0; *at && count < QUOTED_CHARACTERS_MAX; count++, at = g_utf8_next_char(at)) {
        gunichar character = g_utf8_get_char(at);
        if (g_unichar_isprint(character) && (character == ' ' || !g_unichar_isspace(character)))
            g_string_append_unichar(quoted, character);
        else
            g_string_append_printf(quoted, "\\u%04x", character);
    }
    g_string_append(quoted, *at ? "...'" : "'");
    return g_string_free(quoted, false);
}

static bool alike(char a, char b)
{
    return g_ascii_tolower(a == '-' ? '_' : a) == g_ascii_tolower(b == '-' ? '_' : b);
}

/* Whether `edits` insertions, deletions, replacements and swaps can turn `a` into `b`. Case
 * costs nothing. The recursion is as deep as `edits`. */
static bool within(const char *a, const char *b, size_t edits) // NOLINT(misc-no-recursion)
{
    while (*a && alike(*a, *b))
        a++, b++;
    if (*a == '\0' || *b == '\0')
        return strlen(a) + strlen(b) <= edits;
    if (edits == 0)
        return false;
    return within(a + 1, b + 1, edits - 1) || within(a + 1, b, edits - 1) ||
           within(a, b + 1, edits - 1) ||
           (alike(a[0], b[1]) && alike(a[1], b[0]) && within(a + 2, b + 2, edits - 1));
}

void suggestion_offer(Suggestion *suggestion, const char *candidate)
{
    size_t most = MIN(strnlen(suggestion->wanted, NAME_LENGTH_MAX) / 3, EDITS_MAX);
    if (suggestion->best)
        most = suggestion->distance;
    for (size_t edits = 0; edits <= most; edits++) {
        if (!within(suggestion->wanted, candidate, edits))
            continue;
        /* Ties go by name, so that the hint does not depend on a table's order. */
        if (!suggestion->best || edits < most || strcmp(candidate, suggestion->best) < 0) {
            suggestion->best = candidate;
            suggestion->distance = edits;
        }
        return;
    }
}

char *suggestion_hint(const Suggestion *suggestion)
{
    if (suggestion->best == NULL)
        return NULL;
    g_autofree char *quoted = text_quote(suggestion->best);
    return g_strdup_printf("did you mean %s?", quoted);
}

char *suggest_among(const char *wanted, const char *const *candidates)
{
    Suggestion suggestion = {.wanted = wanted};
    for (; *candidates; candidates++)
        suggestion_offer(&suggestion, *candidates);
    return suggestion_hint(&suggestion);
}

bool text_has_line(const char *lines, const char *line)
{
    for (const char *end; lines != NULL && (end = strchr(lines, '\n')) != NULL; lines = end + 1)
        if (bytes_equal((Bytes){(const uint8_t *)lines, (size_t)(end - lines)}, bytes_of(line)))
            return true;
    return false;
}

size_t text_count_lines(const char *lines)
{
    size_t count = 0;
    for (; lines != NULL && *lines != '\0'; lines++)
        count += *lines == '\n';
    return count;
}
