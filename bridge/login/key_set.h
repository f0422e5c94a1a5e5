/* bridge/login/key_set.h: the token issuer's public keys, from a file or a URL, kept up to date.
 * If newer keys cannot be had, the last good ones stay. */
#pragma once
#include "busmodel/base/base.h"
#include <event2/event.h>

typedef struct KeySet KeySet;

/* `settings` is login.tokens, and is kept. `fetched` is called after each fetch, even a failed one.
 * Fails if there is a jwks_file that cannot be used. */
KeySet *key_set_new(struct event_base *base, json_t *settings, void (*fetched)(void *context),
                    void *context, GError **error);
void key_set_free(KeySet *set);

/* An array of JWKs, borrowed until the next call; NULL if none has been fetched yet. */
const json_t *key_set_keys(KeySet *set);
/* False until a fetch succeeds, and after one fails: the issuer may then have other keys. */
bool key_set_is_current(const KeySet *set);

/* Asks for a fetch soon, and returns whether there will be one: a file needs none. */
bool key_set_refresh(KeySet *set);
