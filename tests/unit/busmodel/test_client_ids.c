#include "busmodel/security/client_ids.h"
#include <criterion/criterion.h>

static GHashTable *ids;

static void set_up(void)
{
    ids = name_table_new(NULL, NULL);
}

static void tear_down(void)
{
    g_hash_table_unref(ids);
}

TestSuite(client_ids, .init = set_up, .fini = tear_down);

static const char *claim(const char *bus, ClientIdHolder *holder)
{
    ClientIdHolder *replaced;
    if (!client_id_claim(ids, bus, "id", holder, &replaced, NULL))
        return "refused";
    return replaced ? "replaces" : "granted";
}

Test(client_ids, a_second_connection_shares_replaces_or_is_refused)
{
    static const struct {
        ClientIdHolder first, second;
        const char *want;
    } rows[] = {
        {{0}, {0}, "granted"},
        {{.sole = true}, {0}, "refused"},
        {{0}, {.sole = true}, "refused"},
        {{.takes_over = true}, {.takes_over = true}, "replaces"},
        {{.takes_over = true, .user = "a"}, {.takes_over = true, .user = "b"}, "refused"},
        {{.takes_over = true}, {0}, "refused"},
        {{.sole = true}, {.takes_over = true}, "refused"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        ClientIdHolder first = rows[i].first, second = rows[i].second, elsewhere = second;
        cr_expect_str_eq(claim("A", &first), "granted", "row %zu", i);
        cr_expect_str_eq(claim("A", &second), rows[i].want, "row %zu", i);
        cr_expect_str_eq(claim("B", &elsewhere), "granted", "row %zu", i);
        client_id_release(ids, &first);
        client_id_release(ids, &second);
        client_id_release(ids, &elsewhere);
    }
}

Test(client_ids, an_id_is_in_use_until_its_last_holder_leaves)
{
    ClientIdHolder first = {0}, second = {0}, sole = {.sole = true};
    claim("A", &first);
    claim("A", &second);
    client_id_release(ids, &first);
    cr_expect_str_eq(claim("A", &sole), "refused");
    client_id_release(ids, &second);
    cr_expect_str_eq(claim("A", &sole), "granted");
    client_id_release(ids, &sole);
}

Test(client_ids, a_replaced_holder_leaves_the_id_to_the_newer)
{
    ClientIdHolder older = {.takes_over = true}, newer = older, plain = {0};
    claim("A", &older);
    claim("A", &newer);
    client_id_release(ids, &older);
    cr_expect_str_eq(claim("A", &plain), "refused");
    client_id_release(ids, &newer);
}
