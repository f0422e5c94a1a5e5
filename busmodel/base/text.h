/* busmodel/base/text.h: users' text in error messages: quoting it, and suggesting what was meant.
 */
#pragma once
#include "busmodel/base/base.h"

enum { NAME_LENGTH_MAX = 255 }; /* Bytes in the name of a definition. */

/* "did you mean": offer each candidate in turn, then take the hint. Start it as {.wanted = …}. */
typedef struct {
    const char *wanted;
    const char *best; /* The nearest so far that is near enough, borrowed; or NULL. */
    size_t distance;
} Suggestion;

void suggestion_offer(Suggestion *suggestion, const char *candidate);

/* "did you mean 'NAME'?", or NULL when nothing was near. */
char *suggestion_hint(const Suggestion *suggestion);

/* The same for a list that ends with NULL. */
char *suggest_among(const char *wanted, const char *const *candidates);

/* A user's text for a message: in single quotes, controls escaped, and cut short when long. */
char *text_quote(const char *text);

/* For lists in which each item is followed by a newline. `lines` may be NULL. */
bool text_has_line(const char *lines, const char *line);
size_t text_count_lines(const char *lines);

#define UTF8_BOM "\xef\xbb\xbf"

/* Editors on Windows may start a file with this mark, which is no part of its text. */
static inline const char *text_skip_bom(const char *text)
{
    return g_str_has_prefix(text, UTF8_BOM) ? text + strlen(UTF8_BOM) : text;
}

static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
