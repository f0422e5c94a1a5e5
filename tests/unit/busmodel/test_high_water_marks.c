#include "busmodel/broker/restore.h"
#include "busmodel/bus/state.h"
#include "busmodel/foreign/duplicate_filter.h"
#include "busmodel/foreign/high_water_marks.h"
#include "busmodel/foreign/interest.h"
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

TestSuite(sequence, .init = set_up, .fini = tear_down);
TestSuite(interest, .init = set_up, .fini = tear_down);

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

Test(sequence, a_mark_drops_only_its_own_level_and_history)
{
    Queue *queue = bus_destination(bus, SYSTEM_EXCEPTION_DESTINATION)->queue;
    uint64_t low = add(queue, 1), first = add(queue, 9), second = add(queue, 9);
    commit();

    HighWaterMark marks[PRIORITY_LEVELS] = {[9] = mark_of("another-store", second)};
    cr_expect_not(sequence_drop_arrived(queue, marks));
    cr_expect_eq(queue_depth(queue), 3);

    marks[9] = mark_of(broker->incarnation, first);
    cr_expect(sequence_drop_arrived(queue, marks));
    cr_expect_null(queue_find(queue, first));
    cr_expect(queue_find(queue, low) != NULL && queue_find(queue, second) != NULL);
}

Test(sequence, marks_are_in_the_batch_of_their_messages)
{
    HighWaterMarks marks;
    marks_load(&marks, broker, "key");
    marks_take(&marks, 3, "run", 7);
    marks_take(&marks, 3, "run", 8);

    Batch *batch = commit_seal(broker_commits(broker));
    cr_expect_eq(g_hash_table_size(batch->records), 1);
    commit_complete(broker_commits(broker), batch);

    marks_take(&marks, 5, "later", 2); /* Its link ends before the commit. */
    marks_clear(&marks);
    marks_load(&marks, broker, "key");
    cr_expect(marks.levels[3].id == 8 && marks.levels[5].id == 2);
    cr_expect_str_eq(marks.levels[5].incarnation, "later");
    cr_expect_str_empty(marks.levels[4].incarnation);
    marks_clear(&marks);
}

Test(sequence, unconfirmed_batches_take_bounded_space)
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

Test(sequence, a_batch_of_many_commits_is_known_whole_until_its_ids_are_confirmed)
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

static Subscription *subscribe(const char *name, const char *address)
{
    g_autoptr(Route) route =
        route_resolve(bus, NULL, &(RouteRequest){.role = ROLE_RECEIVE, .address = address}, NULL);
    SubscriptionRequest request = {SUBSCRIPTION_DURABLE, "client", name, .address = address};
    return subscription_open(route, &request, NULL);
}

/* A maps B, B maps C and C maps A. Returns the patterns that they ask for in the last round. */
static size_t exchange_round_the_ring(void)
{
    static const char *const RING[] = {"A", "B", "C", "A"};
    size_t patterns = 0;

    for (int step = 0; step < 9; step++) {
        const char *near = RING[step % 3], *far = RING[step % 3 + 1];
        Destination *space = bus_destination(broker_bus(broker, near), DEFAULT_TOPIC_SPACE);
        json_t *mapping = interest_collect(space, far, DEFAULT_TOPIC_SPACE);
        json_auto_t *mappings = json_pack("[o]", mapping);
        interest_apply(broker_bus(broker, far), NULL, near, mappings);
        if (step >= 6)
            patterns += json_array_size(json_object_get(mapping, "patterns"));
    }
    return patterns;
}

Test(interest, it_cannot_keep_itself_alive_round_a_ring)
{
    Subscription *one = subscribe("one", "topic://t"), *two = subscribe("two", "topic://t");
    cr_expect_eq(exchange_round_the_ring(), 2);
    subscription_delete(one, "test");
    cr_expect_eq(exchange_round_the_ring(), 2);
    subscription_delete(two, "test");
    cr_expect_eq(exchange_round_the_ring(), 0);
}

Test(interest, odd_mappings_are_left_out_and_other_peers_alone)
{
    json_auto_t *good = json_pack("[{sssss[{ss}i{si}]}]", "remote", DEFAULT_TOPIC_SPACE, "local",
                                  "S", "patterns", "pattern", "t", 1, "pattern", 2);
    json_auto_t *odd = json_pack("[i{ss}{sssss[]}]", 1, "remote", "S", "remote", "Missing", "local",
                                 "S", "patterns");
    interest_apply(bus, NULL, "X", good);
    interest_apply(bus, NULL, "XY", good);
    interest_apply(bus, NULL, "X", odd);
    cr_expect_eq(broker->subscription_count, 1);
    cr_expect_not_null(subscription_find(bus, SUBSCRIPTION_PROXY, "XY/S", DEFAULT_TOPIC_SPACE));
}
