#include "busmodel/security/sessions.h"
#include "busmodel/security/users.h"
#include "model_fixture.h"

static void pass_minutes(Broker *broker, int64_t minutes)
{
    broker_set_time(broker, (Clock){.wall = broker_now(broker) + minutes * 60000});
}

static bool is_open(const Broker *broker, const char *token)
{
    return session_find(broker, token, &(Session){0});
}

static char *log_in(Broker *broker, char *user)
{
    cr_assert(user_put(broker, user, NULL, NULL, NULL));
    return session_open(broker, &(Identity){.user = user});
}

Test(sessions, a_login_link_works_once_and_for_ten_minutes)
{
    g_autoptr(Broker) broker = broker_with(topology_new());
    g_autofree char *prompt = session_offer_link(broker, "uid 7");
    g_autofree char *late = session_offer_link(broker, "uid 7");
    Session session;

    cr_expect_not(is_open(broker, prompt));
    pass_minutes(broker, 9);
    g_autofree char *token = session_redeem_link(broker, prompt);
    cr_assert(session_find(broker, token, &session));
    cr_expect(session.local);
    cr_expect_str_eq(session.who.user, "uid 7");
    cr_expect_null(session_redeem_link(broker, prompt));
    cr_expect_null(session_redeem_link(broker, token));
    pass_minutes(broker, 1);
    cr_expect_null(session_redeem_link(broker, late));
}

Test(sessions, a_session_ends_after_twelve_hours)
{
    g_autoptr(Broker) broker = broker_with(topology_new());
    g_autofree char *token = log_in(broker, "ann");

    pass_minutes(broker, 12 * 60 - 1);
    cr_expect(is_open(broker, token));
    pass_minutes(broker, 1);
    cr_expect_not(is_open(broker, token));
}

Test(sessions, many_logins_displace_only_that_users_oldest)
{
    g_autoptr(Broker) broker = broker_with(topology_new());
    g_autofree char *other = log_in(broker, "bob");
    g_autoptr(GPtrArray) tokens = g_ptr_array_new_with_free_func(g_free);

    for (int i = 0; i < 40; i++) {
        pass_minutes(broker, 1);
        g_ptr_array_add(tokens, log_in(broker, "ann"));
    }
    for (int i = 0; i < 40; i++)
        cr_expect_eq(is_open(broker, tokens->pdata[i]), i >= 8, "login %d", i);
    cr_expect(is_open(broker, other));
}
