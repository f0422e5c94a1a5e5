/* busmodel/security/client_ids.h: which connections may have a client id at the same time. */
#pragma once
#include "busmodel/base/base.h"

/* A connection. Embedded in its owner, who fills the first group and zeroes the rest. */
typedef struct {
    const char *user; /* Borrowed; NULL for an anonymous client. */
    bool sole;        /* No other connection may have its id. */
    bool takes_over;  /* The same, but a newer one of this kind and user replaces it. */

    struct ClientId *id;
    GList node;
} ClientIdHolder;

/* `ids` is a name table without destructors, which only these two functions change.
 *
 * Fails if the id is in use on that bus. `replaced` is a holder that has lost it, whose connection
 * the caller closes; or NULL. */
bool client_id_claim(GHashTable *ids, const char *bus, const char *name, ClientIdHolder *holder,
                     ClientIdHolder **replaced, GError **error);
/* Harmless if it holds none. */
void client_id_release(GHashTable *ids, ClientIdHolder *holder);
