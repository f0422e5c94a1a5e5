#include "busmodel/queue/pager.h"
#include "busmodel/queue/queue.h"
#include "model_fixture.h"

enum { SEGMENTS = 200, LEVELS = 2, FIRST_UNANNOUNCED = 32 };

static const Bytes EMPTY_BODY = {(const uint8_t *)"\0\x53\x77\x40", 4};

static GHashTable *announced;
static int surprises;

static void read_ahead(void *context, const uint64_t *segments, size_t count)
{
    for (size_t i = 0; i < count; i++)
        cr_expect(g_hash_table_add(announced, GSIZE_TO_POINTER(segments[i])));
}

static bool page(void *context, uint64_t segment, Message *messages[SEGMENT_SLOTS], GError **error)
{
    surprises += !g_hash_table_remove(announced, GSIZE_TO_POINTER(segment));
    messages[0] = message_parse(EMPTY_BODY, START_TIME, 1, error);
    return true;
}

Test(pager, announces_each_segment_of_a_backlog_once_before_it_is_read)
{
    Topology *topology = topology_new();
    define(topology, DEFINITION_BUS, "A", NULL, "A", NULL);
    define(topology, DEFINITION_QUEUE, "A", NULL, "Q", NULL);
    Broker *broker = broker_with(topology);
    broker_set_store(broker, (StoreHooks){.page = page, .read_ahead = read_ahead});
    Queue *queue = bus_destination(broker_bus(broker, "A"), "Q")->queue;
    announced = g_hash_table_new(NULL, NULL);

    for (int i = 0; i < SEGMENTS * LEVELS; i++) {
        g_autoptr(Message) message = message_parse(EMPTY_BODY, START_TIME, 1, NULL);
        message->durable = true;
        message->priority = (int16_t)(i % LEVELS);
        queue_add(&queue, 1, message, false);
        commit_complete(broker_commits(broker), commit_seal(broker_commits(broker)));
        work_until_idle(broker);
    }
    QueueCursor cursor = {0};
    for (Entry *entry; (entry = queue_next(queue, &cursor)) != NULL;)
        message_unref(queue_load(queue, entry));

    cr_expect(surprises > 0 && surprises <= LEVELS * FIRST_UNANNOUNCED, "%d", surprises);
    cr_expect_eq(g_hash_table_size(announced), 0);
    g_hash_table_unref(announced);
    broker_free(broker);
}
