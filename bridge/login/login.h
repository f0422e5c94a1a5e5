/* bridge/login/login.h: decides whether a password or token logs in, without blocking the event
 * loop. The local users come first, then tokens or the directory. */
#pragma once
#include "busmodel/security/identity.h"
#include <event2/event.h>

typedef struct Logins Logins;
typedef struct Login Login;

typedef enum {
    LOGIN_ACCEPTED,
    LOGIN_REFUSED,     /* No such user, the wrong password, or a bad token. */
    LOGIN_THROTTLED,   /* Not checked: too many wrong guesses came from this host. */
    LOGIN_UNAVAILABLE, /* Not checked: the directory, the keys or a password file cannot be had. */
} LoginResult;

/* Called once, never from within login_start; the Login is then gone. `who` is set if it is
 * accepted, and otherwise `why`, which is for the log. Both are borrowed. */
typedef void LoginDone(void *context, LoginResult result, const Identity *who, const char *why);

/* The process has one, so that every way in shares the throttle: see acceptor_logins. */
Logins *logins_new(struct event_base *base, const Broker *broker);
void logins_free(Logins *logins); /* After every Login is done or cancelled. */

/* Takes up the directory and tokens of `login` (see login_settings.h), or changes nothing. */
bool logins_configure(Logins *logins, const json_t *login, GError **error);
bool logins_take_tokens(const Logins *logins);

/* `host` is the client's IP address, without its port. With a NULL `user`, only a token will do.
 * The texts are copied. */
Login *login_start(Logins *logins, const char *host, const char *user, const char *password,
                   LoginDone *done, void *context);
void login_cancel(Login *login);
