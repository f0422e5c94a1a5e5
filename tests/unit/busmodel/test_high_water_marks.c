#include "busmodel/broker/restore.h"
#include "busmodel/bus/state.h"
#include "busmodel/foreign/duplicate_filter.h"
#include "busmodel/foreign/high_water_marks.h"
#include <criterion/criterion.h>

static Broker *broker;
static Bus *bus;

static void commit(void)
{
    commit_complete(broker_commits(broker), commit_seal(broker_commits(broker)));
}

static void set_up(void)
{
    Topology *topology = topology_new();
    for (const char *const *name = (const char *[]){"A", "B", "C", NULL}; *name; name++)
        topology_put(topology, definition_new(DEFINITION_BUS, *name, "", *name, ORIGIN_FILE));
    broker = broker_new(&LIMITS_DEFAULT, (Clock){.wall = 1000000});
    broker_start(broker);
    broker_apply(broker, topology);
    commit();
    bus = broker_bus(broker, "A");
}

static void tear_down(void)
{
    broker_free(broker);
}

TestSuite(marks, .init = set_up, .fini = tear_down);

/* Returns its entry's id. */
static uint64_t add(Queue *queue, int level)
{
    const uint8_t encoded[] = {0, 0x53, 0x70, 0xc0, 4, 2, 0x41, 0x50, level, 0, 0x53, 0x77, 0x40};
    g_autoptr(Message) message =
        message_parse((Bytes){encoded, sizeof encoded}, broker->now, 8, NULL);
    queue_add(&queue, 1, message, false);

    uint64_t id = 0;
    for (Entry *entry; (entry = prioq_seek(&queue->entries, level, id + 1, (PrioqFilter){0}));)
        id = entry->id;
    return id;
}

static HighWaterMark mark_of(const char *incarnation, uint64_t id)
{
    HighWaterMark mark = {.id = id};
    g_strlcpy(mark.incarnation, incarnation, sizeof mark.incarnation);
    return mark;
}

Test(marks, a_mark_drops_only_its_own_level_and_history)
{
    Queue *queue = bus_destination(bus, SYSTEM_EXCEPTION_DESTINATION)->queue;
    uint64_t low = add(queue, 1), first = add(queue, 9), second = add(queue, 9);
    commit();

    HighWaterMark marks[PRIORITY_LEVELS] = {[9] = mark_of("another-store", second)};
    cr_expect_not(marks_drop_arrived(queue, marks));
    cr_expect_eq(queue_depth(queue), 3);

    marks[9] = mark_of(broker->incarnation, first);
    cr_expect(marks_drop_arrived(queue, marks));
    cr_expect_null(queue_find(queue, first));
    cr_expect(queue_find(queue, low) != NULL && queue_find(queue, second) != NULL);
}

Test(marks, marks_are_in_the_batch_of_their_messages)
{
    HighWaterMarks marks;
    marks_load(&marks, broker, "key", NULL);
    marks_take(&marks, 3, "run", 7);
    marks_take(&marks, 3, "run", 8);

    Batch *batch = commit_seal(broker_commits(broker));
    cr_expect_eq(g_hash_table_size(batch->records), 1);
    commit_complete(broker_commits(broker), batch);

    marks_take(&marks, 5, "later", 2); /* Its link ends before the commit. */
    marks_clear(&marks);
    marks_load(&marks, broker, "key", NULL);
    cr_expect(marks.levels[3].id == 8 && marks.levels[5].id == 2);
    cr_expect_str_eq(marks.levels[5].incarnation, "later");
    cr_expect_str_empty(marks.levels[4].incarnation);
    marks_clear(&marks);
}

Test(marks, unconfirmed_batches_take_bounded_space)
{
    for (int attach = 0; attach < 3 * FILTER_TRANSACTIONS; attach++) {
        DuplicateFilter *duplicates = duplicate_filter_new(bus, "Far", "IN");
        g_autofree char *id = g_strdup_printf("%d", attach);
        duplicate_filter_add(duplicates, 1, bytes_of("confirmed"));
        duplicate_filter_add(duplicates, 2, bytes_of(id));
        cr_assert_not(duplicate_filter_has(duplicates, bytes_of(id)));
        commit();
        duplicate_filter_free(duplicates);
    }
    cr_expect_eq(g_hash_table_size(broker_records(broker, "link-batch")), FILTER_TRANSACTIONS);

    DuplicateFilter *duplicates = duplicate_filter_new(bus, "Far", "IN"),
                    *other = duplicate_filter_new(bus, "Far", "I");
    cr_expect(duplicate_filter_has(duplicates, bytes_of("191")) &&
              duplicate_filter_has(duplicates, bytes_of("128")));
    cr_expect_not(duplicate_filter_has(duplicates, bytes_of("127")) ||
                  duplicate_filter_has(duplicates, bytes_of("confirmed")));
    cr_expect_not(duplicate_filter_has(other, bytes_of("191")));
    duplicate_filter_free(duplicates);
    duplicate_filter_free(other);
}

Test(marks, a_batch_of_many_commits_is_known_whole_until_its_ids_are_confirmed)
{
    enum { COMMITS = 2 * FILTER_TRANSACTIONS };
    DuplicateFilter *duplicates = duplicate_filter_new(bus, "Far", "IN");
    for (int id = 0; id < COMMITS; id++) {
        duplicate_filter_add(duplicates, 1, (Bytes){(const uint8_t *)&id, sizeof id});
        commit();
    }
    duplicate_filter_free(duplicates);

    duplicates = duplicate_filter_new(bus, "Far", "IN");
    for (int id = 0; id < COMMITS; id++) {
        Bytes again = {(const uint8_t *)&id, sizeof id};
        cr_assert(duplicate_filter_has(duplicates, again), "%d", id);
        duplicate_filter_add(duplicates, 1 + (uint64_t)id / 10, again);
        commit();
    }
    duplicate_filter_add(duplicates, COMMITS, (Bytes){0});
    cr_expect_null(broker_records(broker, "link-batch"));
    duplicate_filter_free(duplicates);
}
