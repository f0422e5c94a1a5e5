/* config/websphere/properties.h: Java's .properties format, which is ISO 8859-1 with escapes. */
#pragma once
#include "busmodel/base/base.h"

/* Adds each key and value, in UTF-8, to a table that frees both. */
void properties_parse(const char *text, GHashTable *into);

/* Appends the line "KEY = VALUE". */
void properties_append(GString *out, const char *key, const char *value);
