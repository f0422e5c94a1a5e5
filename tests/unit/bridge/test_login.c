#include "bridge/login/login.h"
#include "busmodel/broker/broker.h"
#include "busmodel/broker/restore.h"
#include "busmodel/security/users.h"
#include <criterion/criterion.h>

enum { PENDING = -1 };

static struct event_base *base;
static Broker *broker;
static Logins *logins;

static void set_password(const char *password)
{
    g_autofree char *hash = password_hash(password, NULL);
    cr_assert(user_put(broker, "alice", hash, NULL, NULL));
}

static void set_up(void)
{
    base = event_base_new();
    broker = broker_new(&LIMITS_DEFAULT, (Clock){.wall = 1});
    broker_start(broker);
    logins = logins_new(base, broker);
    set_password("right");
}

static void tear_down(void)
{
    logins_free(logins);
    broker_free(broker);
    event_base_free(base);
}

TestSuite(login, .init = set_up, .fini = tear_down);

static void note(void *result, LoginResult got, const Identity *who, const char *why)
{
    *(int *)result = (int)got;
}

static Login *start(const char *user, const char *password, int *result)
{
    *result = PENDING;
    return login_start(logins, "host", user, password, note, result);
}

static int await(const int *result)
{
    while (*result == PENDING)
        event_base_loop(base, EVLOOP_ONCE);
    return *result;
}

static int attempt(const char *user, const char *password)
{
    int result;

    start(user, password, &result);
    cr_assert_eq(result, PENDING);
    return await(&result);
}

Test(login, a_known_password_does_not_wait_behind_guesses)
{
    int guess;

    cr_assert_eq(attempt("alice", "right"), LOGIN_ACCEPTED);
    int first;
    start("mallory", "first", &first);
    start("mallory", "second", &guess);
    cr_expect_eq(attempt("alice", "right"), LOGIN_ACCEPTED);
    cr_expect_eq(guess, PENDING);
    cr_expect_eq(await(&guess), LOGIN_REFUSED);
}

Test(login, abandoned_guesses_cannot_probe_the_known_password)
{
    int result;

    cr_assert_eq(attempt("alice", "right"), LOGIN_ACCEPTED);
    for (int i = 0; i < 100; i++) {
        g_autofree char *guess = g_strdup_printf("guess %d", i);
        login_cancel(start("alice", guess, &result));
    }
    cr_expect_eq(attempt("alice", "right"), LOGIN_THROTTLED);
}

Test(login, one_host_cannot_keep_the_hasher_busy_with_many_names)
{
    int result = LOGIN_REFUSED;

    cr_assert_eq(attempt("alice", "right"), LOGIN_ACCEPTED);
    for (int i = 0; i < 200 && result == LOGIN_REFUSED; i++) {
        g_autofree char *user = g_strdup_printf("user%d", i);
        result = attempt(user, "guess");
    }
    cr_expect_eq(result, LOGIN_THROTTLED);
    cr_expect_eq(attempt("alice", "right"), LOGIN_ACCEPTED);
}

Test(login, a_password_changed_during_the_check_is_refused)
{
    int result;

    start("alice", "right", &result);
    set_password("other");
    cr_expect_eq(await(&result), LOGIN_REFUSED);
}

Test(login, a_certificate_user_has_no_password)
{
    cr_assert(user_put(broker, "robot", NULL, NULL, NULL));
    cr_expect_eq(attempt("robot", ""), LOGIN_REFUSED);
    cr_expect_eq(attempt("robot", "right"), LOGIN_REFUSED);
}
