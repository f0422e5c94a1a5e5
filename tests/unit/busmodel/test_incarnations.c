#include "model_fixture.h"

static void copy_records(const Broker *from, Broker *to)
{
    GHashTableIter kinds, keys;
    gpointer kind, table, key, value;
    for (g_hash_table_iter_init(&kinds, from->records);
         g_hash_table_iter_next(&kinds, &kind, &table);)
        for (g_hash_table_iter_init(&keys, table); g_hash_table_iter_next(&keys, &key, &value);)
            broker_put_record(to, kind, key, json_incref(value));
}

/* Frees `before`, which may be NULL. */
static Broker *restart(Broker *before)
{
    Broker *broker = broker_new(&LIMITS_DEFAULT, (Clock){.wall = START_TIME});
    if (before != NULL)
        copy_records(before, broker);
    broker_free(before);
    broker_start(broker);
    return broker;
}

Test(incarnations, a_crash_loop_uses_few_ids_and_forgets_none_that_a_link_knows)
{
    enum { STARTS = 500 };
    g_autoptr(Broker) broker = restart(NULL);
    g_autofree char *linked = g_strdup(broker_incarnation(broker));
    uint64_t first = broker_take_id(broker), last = first;
    for (int i = 0; i < STARTS; i++) {
        broker = restart(broker);
        uint64_t id = broker_take_id(broker);
        cr_assert_gt(id, last);
        last = id;
    }
    cr_assert_leq(last / STARTS, 1 << 22);
    cr_assert_eq(g_hash_table_size(broker_records(broker, "run")), 17);
    cr_assert(broker_issued(broker, linked, ENTRY_ID(first, 0)));
    cr_assert_not(broker_issued(broker, linked, ENTRY_ID(last, 0)));
}
