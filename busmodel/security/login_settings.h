/* busmodel/security/login_settings.h: the file's `login` map, as checked JSON: the users that it
 * declares, its other sources of users, and its limits for users. */
#pragma once
#include "busmodel/base/base.h"

/* Finds, in a user_filter, the attribute that holds a user's name. */
#define LDAP_NAME_PATTERN "\\(([A-Za-z][A-Za-z0-9-]*)=\\{user\\}\\)"

/* A declared user replaces a stored one of that name. Open connections are reviewed by the
 * broker_apply that follows, so that they meet the new users and the new roles together. */
void login_settings_apply(Broker *broker, json_t *login);

/* Whether login would be on once `login` is applied. */
bool login_settings_would_enforce(const Broker *broker, const json_t *login);

/* The most "connections" or "links" that a user may have; 0 for no limit. */
int64_t user_limit(const Broker *broker, const Identity *who, const char *what);
/* Refuses one more of them, and returns false. */
bool user_limit_refuse(const Identity *who, const char *what, int64_t limit, GError **error);
