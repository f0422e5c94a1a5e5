#include "bridge/login/login.h"
#include "bridge/base/clock.h"
#include "bridge/login/key_set.h"
#include "bridge/login/passwords.h"
#include "bridge/login/token.h"
#include "busmodel/security/users.h"

struct Logins {
    struct event_base *base;
    const Broker *broker;
    Passwords *passwords;
    json_t *tokens; /* Their settings. NULL, like `keys`, when tokens are off. */
    KeySet *keys;
    GQueue awaiting_keys;
};

Logins *logins_new(struct event_base *base, const Broker *broker)
{
    Logins *logins = g_new(Logins, 1);

    *logins = (Logins){.base = base, .broker = broker, .passwords = passwords_new(base, broker)};
    return logins;
}

void logins_free(Logins *logins)
{
    passwords_free(logins->passwords);
    key_set_free(logins->keys);
    json_decref(logins->tokens);
    g_free(logins);
}

/* A token may be signed by a key that the issuer has only just published, so it waits for one
 * fetch. */
static void check_token(Logins *logins, Login *login, bool may_wait)
{
    const json_t *keys = logins->keys ? key_set_keys(logins->keys) : NULL;
    g_auto(Identity) who = {0};
    g_autoptr(GError) error = NULL;

    if (logins->keys == NULL)
        login_answer(login, LOGIN_REFUSED, NULL, "tokens are not configured");
    else if (token_check(login->token, keys, logins->tokens, epoch_ms(), &who, &error))
        login_answer(login, LOGIN_ACCEPTED, &who, NULL);
    else if (error->code == BUS_ERROR_NOT_FOUND && may_wait && key_set_refresh(logins->keys))
        login_wait_on(login, &logins->awaiting_keys);
    else if (error->code == BUS_ERROR_NOT_FOUND && !key_set_is_current(logins->keys))
        login_answer(login, LOGIN_UNAVAILABLE, NULL,
                     "the token issuer's keys could not be fetched");
    else
        login_answer(login, LOGIN_REFUSED, NULL, error->message);
}

static void answer_waiting_tokens(void *context)
{
    Logins *logins = context;

    while (logins->awaiting_keys.head)
        check_token(logins, logins->awaiting_keys.head->data, false);
}

bool logins_configure(Logins *logins, const json_t *login, GError **error)
{
    json_t *tokens = json_object_get(login, "tokens");

    if (logins->keys && json_equal(tokens, logins->tokens)) {
        key_set_refresh(logins->keys);
    } else {
        KeySet *keys = NULL;
        if (tokens &&
            !(keys = key_set_new(logins->base, tokens, answer_waiting_tokens, logins, error)))
            return false;
        key_set_free(logins->keys);
        json_decref(logins->tokens);
        logins->keys = keys;
        logins->tokens = json_incref(tokens);
        answer_waiting_tokens(logins);
    }
    passwords_set_directory(logins->passwords, json_object_get(login, "ldap"));
    return true;
}

bool logins_take_tokens(const Logins *logins)
{
    return logins->keys != NULL;
}

static void on_finish(evutil_socket_t unused, short what, void *context)
{
    Login *login = context;

    login->done(login->context, login->result, login->who.user ? &login->who : NULL, login->why);
    login_cancel(login);
}

Login *login_start(Logins *logins, const char *host, const char *user, const char *password,
                   LoginDone *done, void *context)
{
    Login *login = g_new(Login, 1);

    *login = (Login){.done = done,
                     .context = context,
                     .broker = logins->broker,
                     .finish = event_new(logins->base, -1, 0, on_finish, login)};
    if (user == NULL || (logins->keys && token_is_likely(password))) {
        login->token = g_strdup(password);
        check_token(logins, login, true);
    } else if (!user_name_is_printable(user)) {
        login_answer(login, LOGIN_REFUSED, NULL, "no such user");
    } else if (*password == '\0' || strlen(password) > PASSWORD_MAX) {
        login_answer(login, LOGIN_REFUSED, NULL, "the password is empty or too long");
    } else {
        passwords_check(logins->passwords, login, host, user, password);
    }
    return login;
}
