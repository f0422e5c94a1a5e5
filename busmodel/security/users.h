/* busmodel/security/users.h: the local users. A user is a RECORD_USER record: {"hash": …, "groups":
 * […]}. */
#pragma once
#include "busmodel/base/base.h"

enum { USER_NAME_MAX = 255, PASSWORD_MAX = 1024 }; /* Bytes. */

/* Argon2id. Each of these two takes 19 MiB and tens of milliseconds, so a serving event loop never
 * calls them: commands hash in their own process, and logins use bridge/login/login.h. Any thread.
 */
char *password_hash(const char *password, GError **error);
/* A NULL `hash` matches nothing, and takes as long as any other. */
bool password_matches(const char *hash, const char *password);

/* What any source's names must be: 1 to USER_NAME_MAX bytes of UTF-8, with no control character. */
bool user_name_is_printable(const char *name);
/* The stricter rule for a local user. */
bool user_check_name(const char *name, GError **error);

/* Adds or replaces a user. `hash` comes from password_hash, or is NULL for a user who logs in by
 * certificate alone. `groups` is a borrowed array of names, or NULL. Checks all three. */
bool user_put(Broker *broker, const char *name, const char *hash, const json_t *groups,
              GError **error);
bool user_delete(Broker *broker, const char *name, GError **error);

bool user_exists(const Broker *broker, const char *name);
/* These three are borrowed until the user changes, and NULL where absent. */
const char *user_hash(const Broker *broker, const char *name);
json_t *user_groups(const Broker *broker, const char *name);
const char *user_password_file(const Broker *broker, const char *name); /* Of a declared user. */

/* A new array of {"name", "groups", "password": whether one is set}, sorted by name. */
json_t *users_list(const Broker *broker);
