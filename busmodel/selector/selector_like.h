/* busmodel/selector/selector_like.h: LIKE patterns, matched in one pass over the text. */
#pragma once
#include "busmodel/selector/selector_value.h"

enum { LIKE_PATTERN_MAX = 1024 }; /* Bytes. */

typedef struct Like Like; /* Freed by g_free. */

/* `pattern` is UTF-8 within the limit; `escape` is 0 for none. NULL if it ends in an escape. */
Like *like_compile(const char *pattern, gunichar escape);

bool like_matches(const Like *like, const SelectorText *text);
