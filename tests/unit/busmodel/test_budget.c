#include "busmodel/commit/pipeline.h"
#include "busmodel/paging/budget.h"
#include <criterion/criterion.h>

enum { KIB = 1024, MIB = 1024 * KIB };

static Limits limits;
static CommitPipeline *commits;
static MemoryBudget budget;
static GPtrArray *messages;

static void set_up(void)
{
    limits = LIMITS_DEFAULT;
    limits.buffer_memory = MIB;
    limits.cache_memory = 4 * MIB;
    limits.total_memory = 8 * MIB;
    limits.free_disk = 100 * MIB;
    commits = commit_pipeline_new();
    budget = (MemoryBudget){.limits = &limits, .commits = commits};
    messages = g_ptr_array_new_with_free_func((GDestroyNotify)message_unref);
}

static void tear_down(void)
{
    g_ptr_array_unref(messages);
    commit_pipeline_free(commits);
}

TestSuite(budget, .init = set_up, .fini = tear_down);

/* Makes small messages until they take at least this much. */
static void hold_messages(size_t bytes)
{
    static const uint8_t ZEROS[KIB];
    while (message_memory() < bytes)
        g_ptr_array_add(messages, message_append(NULL, (Bytes){ZEROS, sizeof ZEROS}, true));
}

Test(budget, transfers_stop_before_producers_and_a_seal_makes_room)
{
    commit_open_batch(commits)->bytes = MIB / 4 + 1;
    cr_expect(budget_may_read(&budget) && !budget_may_transfer(&budget));
    commit_open_batch(commits)->bytes = MIB / 2 + 1;
    cr_expect_not(budget_may_read(&budget));
    g_autoptr(Batch) sealed = commit_seal(commits);
    cr_expect(budget_may_read(&budget) && budget_may_transfer(&budget));
}

Test(budget, credit_stops_at_total_memory_and_messages_past_a_margin)
{
    hold_messages(8 * MIB - 2 * KIB);
    cr_expect(budget_may_grant(&budget));
    hold_messages(8 * MIB + 1);
    cr_expect(!budget_may_grant(&budget) && !budget_is_overrun(&budget));
    hold_messages(12 * MIB + 1);
    cr_expect(budget_is_overrun(&budget));
}

Test(budget, the_cache_fills_before_anything_spills_and_a_batch_is_no_part_of_it)
{
    hold_messages(3 * MIB + 1);
    cr_expect(!budget_may_cache(&budget) && !budget_must_spill(&budget));
    hold_messages(4 * MIB + 1);
    cr_expect(budget_must_spill(&budget));
    cr_expect(budget_spares(&budget, KIB) && !budget_spares(&budget, MIB));
    commit_open_batch(commits)->bytes = 2 * MIB;
    cr_expect(budget_may_cache(&budget) && !budget_must_spill(&budget));
}

Test(budget, new_messages_leave_more_disk_than_moved_ones)
{
    int64_t usable = 60 * MIB;
    cr_expect(budget_may_store(&budget, 1000 * MIB, NULL), "without a store there is no limit");
    budget.usable_disk = &usable;
    cr_expect(budget_may_store(&budget, MIB, NULL));
    cr_expect(!budget_may_store(&budget, 11 * MIB, NULL) &&
              budget_may_move(&budget, 11 * MIB, NULL));
    commit_open_batch(commits)->bytes = 55 * MIB;
    cr_expect_not(budget_may_move(&budget, 11 * MIB, NULL));
}

Test(budget, credit_tops_up_the_window_in_steps)
{
    static const struct {
        CreditState link;
        int64_t want;
    } rows[] = {
        {{.window = 100, .typical_size = 100}, 100},
        {{.window = 100, .typical_size = 100, .credit = 76}, 0},
        {{.window = 100, .typical_size = 100, .credit = 50, .unanswered = 25}, 25},
        {{.window = 100, .typical_size = 64 * KIB - 1}, 8},
        {{.window = 100, .typical_size = 100 * MIB}, 4},
        {{.window = 100, .typical_size = 100 * MIB, .credit = 60}, 0},
        {{.window = 100, .typical_size = 100, .frugal = true}, 4},
        {{.window = 1, .typical_size = 100}, 1},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++)
        cr_expect_eq(budget_credit_owed(&budget, &rows[i].link), rows[i].want, "row %zu", i);
}

Test(budget, large_connections_stop_first_then_newcomers_and_producers_go_on)
{
    budget.connections = 3 * MIB;
    cr_expect(!budget_may_grow(&budget, MIB) && budget_may_grow(&budget, KIB));
    cr_expect(budget_may_admit(&budget, NULL));
    budget.connections = 4 * MIB;
    cr_expect(!budget_may_grow(&budget, KIB) && !budget_may_admit(&budget, NULL));
    cr_expect(budget_may_grant(&budget));
    hold_messages(4 * MIB + 1);
    cr_expect_not(budget_may_grant(&budget));
}
