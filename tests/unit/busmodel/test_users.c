#include "busmodel/broker/broker.h"
#include "busmodel/broker/restore.h"
#include "busmodel/security/users.h"
#include <criterion/criterion.h>

Test(users, hashes_are_salted_argon2id)
{
    g_autofree char *first = password_hash("secret", NULL);
    g_autofree char *second = password_hash("secret", NULL);

    cr_expect(g_str_has_prefix(first, "$argon2id$v=19$m=19456,t=2,"), "%s", first);
    cr_expect_str_neq(first, second);
    cr_expect(password_matches(first, "secret"));
    cr_expect_not(password_matches(first, "secret "));
    cr_expect_not(password_matches(NULL, "secret"));
    cr_expect_null(password_hash("", NULL));
}

Test(users, names_that_a_role_could_misread_are_refused)
{
    static const char *const names[] = {"", "everyone", "group:staff", "new\nline", "\xff"};
    g_autoptr(Broker) broker = broker_new(&LIMITS_DEFAULT, (Clock){.wall = 1});

    broker_start(broker);
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        cr_expect_not(user_put(broker, names[i], NULL, NULL, NULL), "row %zu", i);
    cr_expect(user_put(broker, "Zoë Smith", NULL, NULL, NULL));
}

Test(users, a_hash_that_would_cost_more_than_ours_is_refused)
{
    g_autoptr(Broker) broker = broker_new(&LIMITS_DEFAULT, (Clock){.wall = 1});
    g_autofree char *ours = password_hash("secret", NULL);
    g_autoptr(GString) costly = g_string_new(ours);

    broker_start(broker);
    g_string_replace(costly, "m=19456", "m=4194304", 1);
    cr_expect_not(user_put(broker, "alice", costly->str, NULL, NULL));
    cr_expect_not(user_put(broker, "alice", "secret", NULL, NULL));
    cr_expect(user_put(broker, "alice", ours, NULL, NULL));
}
