/* bridge/login/login.h: checks passwords off the event loop, one at a time, and throttles guessing.
 * A password that was right once is recognised without hashing. Event loop's thread only. */
#pragma once
#include "busmodel/base/base.h"
#include <event2/event.h>

typedef struct Logins Logins;
typedef struct Login Login;

typedef enum {
    LOGIN_ACCEPTED,
    LOGIN_REFUSED,   /* No such user, or the wrong password. */
    LOGIN_THROTTLED, /* Not checked: too many wrong guesses came from this host. */
} LoginResult;

/* Called once, never from within login_start; the Login is then gone. `user` is borrowed. */
typedef void LoginDone(void *context, LoginResult result, const char *user);

/* The process has one, so that every way in shares the throttle: see acceptor_logins. */
Logins *logins_new(struct event_base *base, const Broker *broker);
void logins_free(Logins *logins); /* After every Login is done or cancelled. */

/* `host` is the client's IP address, without its port. The texts are copied. */
Login *login_start(Logins *logins, const char *host, const char *user, const char *password,
                   LoginDone *done, void *context);
void login_cancel(Login *login);
