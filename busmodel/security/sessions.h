/* busmodel/security/sessions.h: logins to the console. A browser holds a random token and the store
 * only its digest, so a login outlasts a restart or a takeover. */
#pragma once
#include "busmodel/base/base.h"

enum { LOGIN_LINK_MINUTES = 10, SESSION_HOURS = 12 };

/* Borrowed until sessions next change. */
typedef struct {
    Identity who; /* If `local`, its user is the account that asked for the login link. */
    bool local;   /* It came through the admin socket, and holds every role. */
} Session;

/* These return a new token. That of a login link can only be redeemed. */
char *session_open(Broker *broker, const Identity *who);
char *session_offer_link(Broker *broker, const char *account);
/* Ends the link and opens its session. NULL if the link is unknown, used or too old. */
char *session_redeem_link(Broker *broker, const char *link);

/* False once it is closed or too old, or its login no longer stands, or the password changed. */
bool session_find(const Broker *broker, const char *token, Session *session);
void session_close(Broker *broker, const char *token);
