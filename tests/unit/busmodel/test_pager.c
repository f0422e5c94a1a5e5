#include "busmodel/queue/fetch.h"
#include "busmodel/queue/outcome.h"
#include "model_fixture.h"

enum { SEGMENTS = 200 };

static const Bytes EMPTY_BODY = {(const uint8_t *)"\0\x53\x77\x40", 4};

static GQueue requests;
static int reads, wakes;
static Broker *broker;
static Queue *queue;

static void note_request(void *context, uint64_t id)
{
    reads++;
    g_queue_push_tail(&requests, GSIZE_TO_POINTER(id));
}

static void note_wake(PageReader *reader)
{
    wakes++;
}

static void answer_requests(bool damaged)
{
    g_autoptr(GBytes) found = damaged ? g_bytes_new_static("junk", 4) : NULL;
    while (requests.length > 0) {
        Message *messages[SEGMENT_SLOTS] = {
            damaged ? NULL : message_parse(EMPTY_BODY, START_TIME, 1, NULL)};
        pager_segment_read(broker_pager(broker), GPOINTER_TO_SIZE(g_queue_pop_head(&requests)),
                           messages, found);
    }
}

static void store_backlog(void)
{
    Topology *topology = topology_new();
    define(topology, DEFINITION_BUS, "A", NULL, "A", NULL);
    define(topology, DEFINITION_QUEUE, "A", NULL, "Q", NULL);
    define(topology, DEFINITION_QUEUE, "A", NULL, "BRIEF", "expiry_destination", "LATE", NULL);
    define(topology, DEFINITION_QUEUE, "A", NULL, "LATE", NULL);
    broker = broker_with(topology);
    broker_set_store(broker, (StoreHooks){.read = note_request});
    queue = bus_destination(broker_bus(broker, "A"), "Q")->queue;
    for (int i = 0; i < SEGMENTS; i++) {
        g_autoptr(Message) message = message_parse(EMPTY_BODY, START_TIME, 1, NULL);
        message->durable = true;
        queue_add(&queue, 1, message, false);
        commit_complete(broker_commits(broker), commit_seal(broker_commits(broker)));
        work_until_idle(broker);
    }
}

static void free_broker(void)
{
    broker_free(broker);
}

TestSuite(pager, .init = store_backlog, .fini = free_broker);

Test(pager, reads_each_segment_of_a_backlog_once_and_seldom_waits)
{
    PageReader reader = {.wake = note_wake};
    QueueCursor cursor = {0};
    int waits = 0;
    for (Entry *entry; (entry = queue_next(queue, &cursor)) != NULL;) {
        g_autoptr(Message) message = NULL;
        for (; (message = queue_fetch(queue, entry, &reader)) == NULL; waits++)
            answer_requests(false);
        cr_expect(!message->damaged);
    }
    page_reader_release(&reader);
    cr_expect_eq(reads, SEGMENTS);
    cr_expect_eq(wakes, waits);
    cr_expect(waits > 0 && waits < SEGMENTS / 10, "%d", waits);
}

Test(pager, does_not_wake_a_reader_that_has_gone)
{
    PageReader reader = {.wake = note_wake};
    cr_expect_null(queue_fetch(queue, queue_next(queue, &(QueueCursor){0}), &reader));
    page_reader_release(&reader);
    answer_requests(false);
    cr_expect_eq(wakes, 0);
}

Test(pager, gives_what_it_found_of_a_damaged_segment)
{
    PageReader reader = {0};
    const Entry *entry = queue_next(queue, &(QueueCursor){0});
    cr_expect_null(queue_fetch(queue, entry, &reader));
    answer_requests(true);
    g_autoptr(Message) message = queue_fetch(queue, entry, &reader);
    page_reader_release(&reader);
    Bytes body = message_section(message, SECTION_BODY);
    cr_expect(message->damaged && memcmp(body.data + body.size - 4, "junk", 4) == 0);
}

static Queue *queue_named(const char *name)
{
    return bus_destination(broker_bus(broker, "A"), name)->queue;
}

/* It lives for a second. A durable one is left only in the store. */
static void add_brief(bool durable)
{
    Queue *brief = queue_named("BRIEF");
    g_autoptr(Message) message = message_parse(EMPTY_BODY, START_TIME, 1, NULL);
    message->durable = durable;
    message->expires = START_TIME + 1000;
    queue_add(&brief, 1, message, false);
    if (durable)
        commit_complete(broker_commits(broker), commit_seal(broker_commits(broker)));
    work_until_idle(broker);
}

Test(pager, expires_nothing_ahead_of_a_message_that_is_being_read)
{
    add_brief(true);
    add_brief(false);
    broker_set_time(broker, (Clock){.wall = START_TIME + 2000, .monotonic = 2000});
    work_until_idle(broker);
    cr_expect_eq(queue_depth(queue_named("LATE")), 0);
    answer_requests(false);
    work_until_idle(broker);
    cr_expect_eq(queue_depth(queue_named("LATE")), 2);
}

Test(pager, expires_a_backlog_that_is_longer_than_may_wait_to_be_read)
{
    enum { BACKLOG = 2500 };
    for (int i = 0; i < BACKLOG; i++)
        add_brief(true);
    broker_set_time(broker, (Clock){.wall = START_TIME + 2000, .monotonic = 2000});
    for (int pass = 0; pass < BACKLOG && queue_depth(queue_named("BRIEF")) > 0; pass++) {
        work_until_idle(broker);
        answer_requests(false);
    }
    cr_expect_eq(queue_depth(queue_named("LATE")), BACKLOG);
}

Test(pager, expires_a_rejected_message_that_is_no_longer_in_memory)
{
    add_brief(true);
    Queue *brief = queue_named("BRIEF");
    Entry *entry = queue_next(brief, &(QueueCursor){0});
    prioq_set_state(entry, ENTRY_TAKEN);
    brief->taken++;
    broker_set_time(broker, (Clock){.wall = START_TIME + 2000, .monotonic = 2000});
    queue_settle(brief, &POLICY_UNSET, entry, OUTCOME_REJECTED, NULL);
    work_until_idle(broker);
    answer_requests(false);
    work_until_idle(broker);
    cr_expect_eq(brief->dead_lettered, 0);
    cr_expect_eq(queue_depth(queue_named("LATE")), 1);
}
