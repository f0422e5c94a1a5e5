/* busmodel/mediation/converter.h: converts a body between a character set and UTF-8 text, while its
 * bytes pass in pieces. */
#pragma once
#include "busmodel/message/wire.h"

typedef struct Converter Converter;

/* `charset` is a name that iconv knows. */
Converter *converter_new(const char *charset, bool to_text);
void converter_free(Converter *converter);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Converter, converter_free)

/* Takes more of the encoded body sections, which are of bytes or text, and of any footer. Appends
 * the converted content to `out`, and then the footer. Fails rather than replace a character. */
bool converter_add(Converter *converter, Bytes more, bool last, GByteArray *out, GError **error);
/* After the last: appends the start of the one section that the content belongs to. */
void converter_put_start(const Converter *converter, GByteArray *out);
