/* bridge/login/passwords.h: checks passwords, and throttles guessing. Local users' are hashed on a
 * worker, one at a time; the directory is asked about the others, several at a time. */
#pragma once
#include "bridge/login/attempt.h"

typedef struct Passwords Passwords;

Passwords *passwords_new(struct event_base *base, const Broker *broker);
void passwords_free(Passwords *passwords);

/* `settings` is login.ldap, or NULL. */
void passwords_set_directory(Passwords *passwords, json_t *settings);

/* Answers `login`, now or later. */
void passwords_check(Passwords *passwords, Login *login, const char *host, const char *user,
                     const char *password);
