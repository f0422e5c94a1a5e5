/* busmodel/security/identity.h: a user who has logged in, from whichever source. */
#pragma once
#include "busmodel/base/base.h"

Identity identity_copy(const Identity *who); /* NULL gives an anonymous one. */
void identity_clear(Identity *who);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Identity, identity_clear)

/* Whether its login still stands: the user exists, or the source is still configured and the token
 * has not expired. A local user's name is never another source's to give. */
bool identity_is_current(const Broker *broker, const Identity *who);

bool identity_in_group(const Broker *broker, const Identity *who, const char *group);
/* Whether `members`, an array of user names, `group:NAME` and `everyone`, includes it. */
bool identity_is_among(const Broker *broker, const Identity *who, const json_t *members);
