/* busmodel/mediation/charset.h: turns a body of bytes in some character set into text, and back. */
#pragma once
#include "busmodel/mediation/converter.h"

/* In place of a name: the one that the message itself gives. */
#define CHARSET_DECLARED "declared"

/* `name` is CHARSET_DECLARED, a name that iconv knows, or one of IBM's CCSIDs. */
bool charset_check(const char *name, GError **error);

/* Returns a new reference, to the same message if it has the wanted form already or no body. */
Message *charset_convert(Message *message, const char *name, bool to_text,
                         const SpooledConverter *spooled, GError **error);
