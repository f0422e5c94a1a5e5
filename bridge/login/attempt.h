/* bridge/login/attempt.h: one Login, as this folder's files see it. */
#pragma once
#include "bridge/base/secret.h"
#include "bridge/login/login.h"

struct Login {
    LoginDone *done;
    void *context;
    const Broker *broker;
    struct event *finish;
    LoginResult result;
    Identity who;
    char *why;

    Secret *token;   /* While it waits for keys. */
    GQueue *waiting; /* The list that it is on until it is answered; or NULL. */
    GList node;
};

void login_wait_on(Login *login, GQueue *waiting);
/* Takes it off its list, and calls back later. `who` or `why` is copied. */
void login_answer(Login *login, LoginResult result, const Identity *who, const char *why);
