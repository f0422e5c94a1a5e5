/* Holds the priority queue and its consumers against a flat list, under seeded random use. */
#include "busmodel/queue/consumer.h"
#include "busmodel/queue/timers.h"
#include "model_fixture.h"

enum { CONSUMERS = 5, COLOURS = 3, MESSAGES = 3000, ANY = -1 };

typedef struct {
    int priority, colour;
    enum { WAITING, HELD, GONE } state;
    int holder;
    Entry *entry;
} Modelled;

typedef struct {
    Consumer consumer;
    int colour, credit, received;
} Taker;

static Modelled model[MESSAGES];
static int sent;
static Taker takers[CONSUMERS];

/* What a consumer of this colour must get next; or -1. */
static int first_waiting(int colour)
{
    int best = -1;
    for (int i = 0; i < sent; i++)
        if (model[i].state == WAITING && (colour == ANY || colour == model[i].colour) &&
            (best < 0 || model[i].priority > model[best].priority))
            best = i;
    return best;
}

static void deliver(Consumer *consumer, Entry *entry, Message *message)
{
    Taker *taker = OWNER_OF(consumer, Taker, consumer);
    int number = (int)message_lookup(message, SECTION_APPLICATION, "number").integer;
    if (number != first_waiting(taker->colour) || taker->credit == 0)
        cr_assert_fail("got %d with credit %d, wanted %d", number, taker->credit,
                       first_waiting(taker->colour));
    model[number].state = HELD;
    model[number].holder = (int)(taker - takers);
    model[number].entry = entry;
    taker->received++;
    consumer_set_ready(consumer, --taker->credit > 0);
}

static void send_one(Queue *queue, int priority, int colour)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    wire_put_descriptor(bytes, AMQP_APPLICATION_PROPERTIES);
    size_t map = wire_open(bytes, WIRE_MAP);
    wire_put_string(bytes, "number");
    wire_put_int(bytes, sent);
    wire_put_string(bytes, "colour");
    wire_put_int(bytes, colour);
    wire_close(bytes, map, 4);
    g_autoptr(Message) message =
        message_parse((Bytes){bytes->data, bytes->len}, START_TIME, 8, NULL);
    message->priority = (int16_t)priority;
    queue_add(&queue, 1, message, false);
    model[sent++] = (Modelled){.priority = MIN(priority, 9), .colour = colour};
}

static void attach(Taker *taker, Queue *queue, int colour, bool indexed)
{
    static const ConsumerCalls CALLS = {.deliver = deliver};
    *taker = (Taker){.consumer = {.calls = &CALLS, .overrides = POLICY_UNSET}, .colour = colour};
    g_autofree char *text = g_strdup_printf(indexed ? "colour = %d" : "colour + 0 = %d", colour);
    cr_assert(consumer_attach(&taker->consumer, queue,
                              colour == ANY ? NULL : selector_compile(text, NULL), NULL));
}

static void give_credit(Taker *taker, int credit)
{
    taker->credit += credit;
    consumer_set_ready(&taker->consumer, true);
}

static void settle(int number, bool accept)
{
    consumer_settle(&takers[model[number].holder].consumer, model[number].entry,
                    accept ? OUTCOME_ACCEPTED : OUTCOME_RELEASED, NULL);
    model[number].state = accept ? GONE : WAITING;
}

static void detach(Taker *taker)
{
    for (int i = 0; i < sent; i++)
        if (model[i].state == HELD && &takers[model[i].holder] == taker)
            settle(i, false);
    consumer_detach(&taker->consumer);
}

static Queue *fresh_queue(void)
{
    Topology *topology = topology_new();
    define(topology, DEFINITION_BUS, "A", NULL, "A", NULL);
    define(topology, DEFINITION_QUEUE, "A", NULL, "Q", NULL);
    sent = 0;
    return bus_destination(broker_bus(broker_with(topology), "A"), "Q")->queue;
}

static void finish(Queue *queue)
{
    for (int i = 0; i < CONSUMERS; i++)
        detach(&takers[i]);
    broker_free(queue->bus->broker);
    cr_expect_eq(message_memory() + prioq_memory(), 0);
}

static void check_quiet(const Queue *queue)
{
    uint64_t depth = 0;
    for (int i = 0; i < sent; i++)
        depth += model[i].state != GONE;
    bool starved = false;
    for (int i = 0; i < CONSUMERS; i++)
        starved |= takers[i].consumer.queue != NULL && takers[i].credit > 0 &&
                   first_waiting(takers[i].colour) >= 0;
    if (starved || depth != queue_depth(queue))
        cr_assert_fail("after %d sends: starved %d, depth %lu against %lu", sent, starved,
                       queue_depth(queue), depth);
}

Test(dispatch, each_consumer_gets_the_first_message_that_it_matches)
{
    for (guint32 seed = 1; seed <= 12; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed(seed);
        Queue *queue = fresh_queue();
        int levels = seed % 2 ? 12 : 1; /* One level makes chunks enough for the tree. */
        while (sent < MESSAGES) {
            Taker *taker = &takers[g_rand_int_range(random, 0, CONSUMERS)];
            int action = g_rand_int_range(random, 0, 100);
            if (action < 50) {
                send_one(queue, g_rand_int_range(random, 0, levels),
                         g_rand_int_range(random, 0, COLOURS));
            } else if (taker->consumer.queue == NULL) {
                attach(taker, queue, g_rand_int_range(random, ANY, COLOURS),
                       g_rand_boolean(random));
            } else if (action < 52) {
                detach(taker);
            } else if (action < 65) {
                give_credit(taker, g_rand_int_range(random, 1, 2 + (int)seed));
            } else if (action < 80) {
                for (int i = 0; i < sent; i++)
                    if (model[i].state == HELD && g_rand_boolean(random))
                        settle(i, g_rand_int_range(random, 0, 4) > 0);
            } else {
                work_until_idle(queue->bus->broker);
                check_quiet(queue);
            }
        }
        finish(queue);
    }
}

Test(dispatch, competing_consumers_get_equal_shares_of_a_backlog_and_of_a_stream)
{
    Queue *queue = fresh_queue();
    for (int i = 0; i < 500; i++)
        send_one(queue, 4, 0);
    for (int i = 0; i < CONSUMERS; i++) {
        attach(&takers[i], queue, ANY, false);
        give_credit(&takers[i], i == 0 ? 20 : 1000);
    }
    work_until_idle(queue->bus->broker);
    for (int i = 0; i < 400; i++) {
        send_one(queue, 4, 0);
        work_until_idle(queue->bus->broker);
    }
    for (int i = 0; i < CONSUMERS; i++)
        cr_expect_eq(takers[i].received, i == 0 ? 20 : 220, "consumer %d got %d", i,
                     takers[i].received);
    finish(queue);
}

Test(dispatch, delays_of_removed_messages_do_not_pile_up_and_the_others_end)
{
    enum { ROUNDS = 200, EACH = 100, DAY = 86400000 };
    Queue *queue = fresh_queue();
    Broker *broker = queue->bus->broker;
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < EACH; i++) {
            g_autoptr(Message) message =
                message_parse((Bytes){0}, START_TIME, NESTING_TRUSTED, NULL);
            message->priority = i == 0;
            message->deliver_at = START_TIME + DAY + (round % 2 ? round : -round);
            queue_add(&queue, 1, message, false);
        }
        for (Entry *entry; (entry = prioq_seek(&queue->entries, 0, 0, (PrioqFilter){0}));)
            queue_remove(queue, entry);
    }
    cr_expect_lt(timers_delay_count(broker->timers), 3 * (ROUNDS + EACH));

    broker->now += 2 * DAY;
    work_until_idle(broker);
    int ready = 0;
    QueueCursor cursor = {0};
    for (Entry *entry; (entry = queue_next(queue, &cursor)) != NULL;)
        ready += entry->state == ENTRY_READY;
    cr_expect_eq(ready, ROUNDS);
    finish(queue);
}
