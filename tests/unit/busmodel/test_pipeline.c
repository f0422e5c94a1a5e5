#include "busmodel/commit/pipeline.h"
#include <criterion/criterion.h>

static CommitPipeline *commits;
static GString *woken;

typedef struct {
    Waiter waiter;
    char letter;
} Named;

static void set_up(void)
{
    commits = commit_pipeline_new();
    woken = g_string_new("");
}

static void tear_down(void)
{
    commit_pipeline_free(commits);
    g_string_free(woken, TRUE);
}

TestSuite(pipeline, .init = set_up, .fini = tear_down);

static void note_waiter(Waiter *waiter)
{
    g_string_append_c(woken, OWNER_OF(waiter, Named, waiter)->letter);
}

static void note_items(CommitFifo *fifo, void **items, size_t count)
{
    for (size_t i = 0; i < count; i++)
        g_string_append(woken, items[i]);
}

#define NAMED(letter) ((Named){{.wake = note_waiter}, letter})

static void complete(Batch *batch, const char *want)
{
    g_string_truncate(woken, 0);
    commit_complete(commits, batch);
    cr_expect_str_eq(woken->str, want, "woke '%s', not '%s'", woken->str, want);
}

Test(pipeline, a_waiter_wakes_only_when_its_own_batch_is_synced)
{
    Named early = NAMED('e'), late = NAMED('l'), cancelled = NAMED('c');
    cr_expect_not(commit_is_needed(commits));
    commit_after(commits, &early.waiter);
    commit_after(commits, &cancelled.waiter);
    cr_expect(commit_is_needed(commits) && commit_is_awaited(commits));

    Batch *first = commit_seal(commits);
    cr_expect_eq(woken->len, 0);
    commit_after(commits, &late.waiter);
    waiter_cancel(&cancelled.waiter);
    complete(first, "e");
    complete(commit_seal(commits), "l");
    cr_expect_not(commit_is_needed(commits));
}

Test(pipeline, waiting_again_moves_a_waiter_on_unless_it_asks_for_each)
{
    Named moved = NAMED('m'), each = NAMED('e');
    commit_after(commits, &moved.waiter);
    commit_after_each(commits, &each.waiter);
    Batch *first = commit_seal(commits);
    commit_after(commits, &moved.waiter);
    commit_after_each(commits, &each.waiter);
    complete(first, "e");
    complete(commit_seal(commits), "me");
    complete(commit_seal(commits), "");
}

static void add_record(Waiter *waiter)
{
    batch_put_record(commit_open_batch(commits), "kind", "key", json_true());
}

Test(pipeline, what_is_added_before_the_seal_is_in_that_batch)
{
    Waiter waiter = {.wake = add_record};
    commit_before(commits, &waiter);
    cr_expect(commit_is_needed(commits) && !commit_is_awaited(commits));
    Batch *batch = commit_seal(commits);
    cr_expect_eq(g_hash_table_size(batch->records), 1);
    cr_expect(batch_is_empty(commit_open_batch(commits)));
    complete(batch, "");
}

Test(pipeline, a_fifo_hands_over_each_item_with_its_batch)
{
    CommitFifo fifo = {.synced = note_items};
    commit_fifo_add(commits, &fifo, "a");
    commit_fifo_add(commits, &fifo, "b");
    Batch *batch = commit_seal(commits);
    commit_fifo_add(commits, &fifo, "c");
    complete(batch, "ab");
    cr_expect_eq(fifo.waiting, 1);

    commit_fifo_add(commits, &fifo, "d");
    batch = commit_seal(commits);
    commit_fifo_add(commits, &fifo, "e");
    complete(batch, "cd");
    batch = commit_seal(commits);
    commit_fifo_clear(&fifo);
    commit_fifo_add(commits, &fifo, "f");
    complete(batch, "");
    complete(commit_seal(commits), "f");
    commit_fifo_clear(&fifo);
}

Test(pipeline, an_id_tells_how_far_its_batch_has_come)
{
    commit_start_ids(commits, 100);
    uint64_t first = commit_take_id(commits);
    cr_expect(commit_id_is_open(commits, first) && commit_id_is_synced(commits, first - 1));
    Batch *batch = commit_seal(commits);
    uint64_t second = commit_take_id(commits), number = batch->number;
    cr_expect_not(commit_id_is_open(commits, first) || commit_id_is_synced(commits, first));
    cr_expect_not(commit_batch_is_synced(commits, number));
    complete(batch, "");
    cr_expect(commit_id_is_synced(commits, first) && commit_batch_is_synced(commits, number));
    cr_expect(commit_id_is_open(commits, second) && !commit_id_is_synced(commits, second));
}
