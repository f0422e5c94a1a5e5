#include "delivery_fixture.h"

Bus *test_bus;

Topology *test_topology(void)
{
    Topology *topology = topology_new();
    define(topology, DEFINITION_BUS, "A", NULL, "A", NULL);
    define(topology, DEFINITION_QUEUE, "A", NULL, "Other", NULL);
    return topology;
}

static void ignore_log(const char *domain, GLogLevelFlags level, const char *text, gpointer unused)
{
}

void apply_topology(Topology *topology)
{
    g_log_set_default_handler(ignore_log, NULL);
    if (test_bus == NULL)
        test_bus = broker_bus(broker_with(topology), "A");
    else
        broker_apply(test_bus->broker, topology);
    run();
}

void stop_bus(void)
{
    broker_free(test_bus->broker);
    test_bus = NULL;
    cr_expect_eq(message_memory() + prioq_memory(), 0);
}

Queue *queue_named(const char *name)
{
    return bus_destination(test_bus, name)->queue;
}

Message *numbered(int number, size_t padding, const char *group)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    g_autofree char *text = g_strnfill(padding, 'x');
    if (group != NULL) {
        wire_put_descriptor(bytes, AMQP_PROPERTIES);
        size_t list = wire_open(bytes, WIRE_LIST);
        for (int field = 0; field < PROPERTY_GROUP_ID; field++)
            wire_put_null(bytes);
        wire_put_string(bytes, group);
        wire_close(bytes, list, PROPERTY_GROUP_ID + 1);
    }
    wire_put_descriptor(bytes, AMQP_APPLICATION_PROPERTIES);
    size_t map = wire_open(bytes, WIRE_MAP);
    wire_put_string(bytes, "number");
    wire_put_int(bytes, number);
    wire_close(bytes, map, 2);
    wire_put_descriptor(bytes, AMQP_VALUE);
    wire_put_string(bytes, text);
    return message_parse((Bytes){bytes->data, bytes->len}, test_bus->broker->now, 8, NULL);
}

void put_numbers(const char *name, int first, int count)
{
    Queue *queue = queue_named(name);
    for (int number = first; number < first + count; number++) {
        g_autoptr(Message) message = numbered(number, 0, NULL);
        queue_add(&queue, 1, message, false);
    }
}

static int number_of(const Message *message)
{
    return (int)message_lookup(message, SECTION_APPLICATION, "number").integer;
}

const char *numbers_on(const char *queue)
{
    static char text[256];
    size_t length = 0;
    QueueCursor cursor = {0};
    text[0] = '\0';
    for (const Entry *entry;
         length < sizeof text && (entry = queue_next(queue_named(queue), &cursor));)
        length += (size_t)g_snprintf(text + length, sizeof text - length, length ? " %d" : "%d",
                                     number_of(entry->message));
    return text;
}

void run(void)
{
    CommitPipeline *commits = test_bus->broker->commits;
    for (work_until_idle(test_bus->broker); commit_is_needed(commits);
         work_until_idle(test_bus->broker))
        commit_complete(commits, commit_seal(commits));
}

void pass_time(int64_t milliseconds)
{
    Broker *broker = test_bus->broker;
    broker_set_time(broker, (Clock){broker->now + milliseconds, broker->monotonic + milliseconds});
    run();
}

static void deliver(Consumer *consumer, Entry *entry, Message *message)
{
    TestClient *client = OWNER_OF(consumer, TestClient, consumer);
    Received received = {number_of(message), entry_delivery_count(entry), entry};
    g_array_append_val(client->held, received);
    client_grant(client, -1);
}

static void detach(TestClient *client, Outcome outcome)
{
    for (guint i = 0; i < client->held->len; i++)
        consumer_settle(&client->consumer, client_held(client, i)->entry, outcome, NULL);
    g_array_set_size(client->held, 0);
    consumer_detach(&client->consumer);
}

static void evict(Consumer *consumer, const GError *reason)
{
    TestClient *client = OWNER_OF(consumer, TestClient, consumer);
    client->eviction = g_error_copy(reason);
    detach(client, reason->code == BUS_ERROR_LIMIT ? OUTCOME_LOST : OUTCOME_INTERRUPTED);
}

void client_open(TestClient *client, const char *queue, int credit)
{
    static const ConsumerCalls CALLS = {.deliver = deliver, .evict = evict};
    *client = (TestClient){.consumer = {.calls = &CALLS,
                                        .label = "test",
                                        .overrides = POLICY_UNSET,
                                        .application = &client->application},
                           .held = g_array_new(FALSE, FALSE, sizeof(Received))};
    application_init(&client->application, test_bus->broker);
    cr_assert(consumer_attach(&client->consumer, queue_named(queue), NULL, NULL));
    client_grant(client, credit);
    run();
}

void client_grant(TestClient *client, int credit)
{
    client->credit += credit;
    consumer_set_ready(&client->consumer, client->credit > 0);
}

Received client_take(TestClient *client)
{
    Received received = *client_held(client, 0);
    g_array_remove_index(client->held, 0);
    consumer_note_progress(&client->consumer);
    return received;
}

void client_settle(TestClient *client, Outcome outcome)
{
    consumer_settle(&client->consumer, client_take(client).entry, outcome, NULL);
}

void client_close(TestClient *client, Outcome outcome)
{
    detach(client, outcome);
    application_clear(&client->application);
    g_array_unref(client->held);
    g_clear_error(&client->eviction);
}
