#include "busmodel/history/recorder.h"
#include "busmodel/history/search.h"
#include "busmodel/message/message_edit.h"
#include "busmodel/queue/transfer.h"
#include "busmodel/routing/publish.h"
#include "busmodel/routing/transmission_queue.h"
#include "delivery_fixture.h"

static GPtrArray *blocks;

static void start(void)
{
    Topology *topology = test_topology();
    define(topology, DEFINITION_FOREIGN_BUS, "A", NULL, "Legacy", "kind", "jms", NULL);
    apply_topology(topology);
    history_configure(test_bus->broker, &HISTORY_DEFAULT);
    blocks = g_ptr_array_new_with_free_func((GDestroyNotify)g_byte_array_unref);
}

static void stop(void)
{
    g_ptr_array_unref(blocks);
    stop_bus();
}

TestSuite(history, .init = start, .fini = stop);

static void commit(void)
{
    Batch *batch = commit_seal(test_bus->broker->commits);
    for (guint i = 0; i < batch->history->len; i++)
        g_ptr_array_add(blocks,
                        g_byte_array_ref(g_array_index(batch->history, HistoryBlock, i).bytes));
    commit_complete(test_bus->broker->commits, batch);
}

static Route *route_to(const char *address)
{
    return route_resolve(test_bus, NULL, &(RouteRequest){.role = ROLE_SEND, .address = address},
                         NULL);
}

static void send_order(const char *address, const char *id)
{
    g_autoptr(Route) route = route_to(address);
    g_autoptr(Message) plain = numbered(0, 0, "group");
    g_autoptr(Message) message = message_with_text_property(plain, PROPERTY_MESSAGE_ID, id);
    message->durable = true;
    cr_assert(publish(route, message, &(Publication){0}, NULL));
}

static bool pass_on(void *route, Message *copy, GError **error)
{
    return route != NULL && publish(route, copy, &(Publication){0}, error);
}

static Entry *first_on(Queue *queue)
{
    return queue_next(queue, &(QueueCursor){0});
}

static void expect_story(const char *text, const char *wanted)
{
    HistorySearch *search = history_search_new(text, 0, INT64_MAX);
    do
        for (guint i = 0; i < blocks->len; i++) {
            const GByteArray *block = blocks->pdata[i];
            cr_assert(history_search_read(search, (Bytes){block->data, block->len}));
        }
    while (history_search_again(search));

    g_autoptr(GString) story = g_string_new(NULL);
    size_t i;
    json_t *row;
    json_array_foreach (history_search_events(search), i, row)
        for (const char *const *key = (const char *[]){"event", "destination", "next_id", NULL};
             *key; key++)
            if (json_is_string(json_object_get(row, *key)))
                g_string_append_printf(story, "%s ", json_string_value(json_object_get(row, *key)));
    cr_expect_str_eq(story->str, wanted);
    history_search_free(search);
}

Test(history, the_id_that_a_provider_gave_leads_back_to_the_start)
{
    g_autoptr(Route) away = route_to("queue://Old?busName=Legacy");
    Queue *queue = queue_named("Other");
    send_order("Other", "4711");
    send_order("Other", "4712");
    Entry *entry = first_on(queue);
    cr_assert(transfer_entry(queue, entry, entry->message, pass_on, away, NULL));
    commit();
    Queue *xmitq = xmitq_for(away, NULL)->queue;
    queue_settle(xmitq, &POLICY_UNSET, first_on(xmitq), OUTCOME_ACCEPTED, "ID:5ca1ab1e");
    commit();

    const char *story = "accepted Other moved Other forwarded Old ID:5ca1ab1e ";
    expect_story("4711", story);
    expect_story("ID:5ca1ab1e", story);
    expect_story("4712", "accepted Other ");
}

Test(history, a_move_that_fails_leaves_no_mark_on_what_follows)
{
    Queue *queue = queue_named("Other");
    send_order("Other", "4711");
    Entry *entry = first_on(queue);
    cr_assert_not(transfer_entry(queue, entry, entry->message, pass_on, NULL, NULL));
    send_order("Other", "4711");
    queue_remove(queue, entry);
    commit();
    expect_story("4711", "accepted Other accepted Other deleted Other ");
}

Test(history, a_large_commit_makes_blocks_that_each_stand_alone)
{
    for (int i = 0; i < 6000; i++) {
        g_autofree char *id = g_strdup_printf("%d-%0100d", i, 0);
        send_order(i % 2 ? "Other" : DEAD, id);
    }
    commit();
    cr_assert_gt(blocks->len, 1);
    g_ptr_array_remove_index(blocks, 0);
    g_autofree char *last = g_strdup_printf("5999-%0100d", 0);
    expect_story(last, "accepted Other ");
}

Test(history, no_bytes_harm_a_search)
{
    send_order("Other", "4711");
    send_order(DEAD, "4711");
    queue_remove(queue_named("Other"), first_on(queue_named("Other")));
    commit();
    const GByteArray *sound = blocks->pdata[0];
    g_autoptr(GRand) dice = g_rand_new_with_seed(1);
    int refused = 0;
    for (int i = 0; i < 20000; i++) {
        size_t size = (size_t)g_rand_int_range(dice, 1, (int)sound->len + 1);
        g_autofree uint8_t *bytes = g_memdup2(sound->data, size);
        bytes[g_rand_int_range(dice, 0, (int)size)] = (uint8_t)g_rand_int(dice);
        HistorySearch *search = history_search_new("4711", 0, INT64_MAX);
        refused += !history_search_read(search, (Bytes){bytes, size});
        history_search_free(search);
    }
    cr_assert_gt(refused, 0);
}
