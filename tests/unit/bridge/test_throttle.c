#include "bridge/login/throttle.h"
#include <criterion/criterion.h>

Test(throttle, allows_a_burst_and_then_one_each_interval)
{
    Throttle *throttle = throttle_new(3, 10);

    for (int i = 0; i < 3; i++) {
        cr_expect(throttle_allows(throttle, "a", 100));
        throttle_charge(throttle, "a", 100);
    }
    cr_expect_not(throttle_allows(throttle, "a", 109));
    cr_expect(throttle_allows(throttle, "b", 109));
    cr_expect(throttle_allows(throttle, "a", 110));
    throttle_charge(throttle, "a", 110);
    cr_expect_not(throttle_allows(throttle, "a", 110));
    throttle_refund(throttle, "a");
    cr_expect(throttle_allows(throttle, "a", 110));
    throttle_free(throttle);
}

Test(throttle, a_flood_of_keys_neither_piles_up_nor_frees_a_throttled_one)
{
    Throttle *throttle = throttle_new(1, 10);

    for (int i = 0; i < 100000; i++)
        throttle_charge(throttle, "guilty", 0);
    for (int now = 0; now < 100000; now++) {
        g_autofree char *key = g_strdup_printf("%d", now);
        throttle_charge(throttle, key, now);
    }
    cr_expect_leq(throttle_size(throttle), 1024);
    cr_expect_not(throttle_allows(throttle, "guilty", 100000));
    throttle_free(throttle);
}
