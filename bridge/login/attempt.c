#include "bridge/login/attempt.h"
#include "busmodel/security/users.h"

static void stop_waiting(Login *login)
{
    if (login->waiting)
        list_leave(g_steal_pointer(&login->waiting), &login->node);
}

void login_wait_on(Login *login, GQueue *waiting)
{
    login->waiting = waiting;
    list_join(waiting, &login->node, login);
}

void login_answer(Login *login, LoginResult result, const Identity *who, const char *why)
{
    stop_waiting(login);
    if (result != LOGIN_ACCEPTED) {
        login->why = g_strdup(why);
    } else if (who->source != IDENTITY_LOCAL && user_exists(login->broker, who->user)) {
        result = LOGIN_REFUSED;
        login->why = g_strdup_printf("'%s' is a local user, and cannot log in from another source",
                                     who->user);
    } else {
        login->who = identity_copy(who);
    }
    login->result = result;
    event_active(login->finish, 0, 0);
}

void login_cancel(Login *login)
{
    stop_waiting(login);
    event_free(login->finish);
    identity_clear(&login->who);
    secret_free(login->token);
    g_free(login->why);
    g_free(login);
}
