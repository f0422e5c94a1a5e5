/* bridge/login/token.h: checks a signed JSON Web Token. */
#pragma once
#include "busmodel/base/base.h"

enum { TOKEN_SIZE_MAX = 24 << 10 };

/* Whether a password has the form of one. */
bool token_is_likely(const char *text);

/* Checks the signature against `keys`, an array of JWKs, and the claims against `settings`, which
 * is login.tokens. `now` is in epoch milliseconds. The error never quotes the token, and is
 * BUS_ERROR_NOT_FOUND where newer keys might help. */
bool token_check(const char *token, const json_t *keys, const json_t *settings, int64_t now,
                 Identity *who, GError **error);
