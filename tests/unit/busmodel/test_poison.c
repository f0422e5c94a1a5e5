/* Applications of many habits meet a message that crashes them, again and again. */
#include "delivery_fixture.h"

enum { MESSAGES = 300, TICK_MS = 10, LIVES_MAX = 40, TICKS_MAX = 400000 };

typedef struct {
    const char *name;
    int poison;
    int batch;       /* It acknowledges after so many, and otherwise only at the very end. */
    int crash_ms;    /* How long the poison takes to crash it. */
    int work_ms;     /* How long any other takes. */
    int connections; /* Of the one process; 0 means 1. */
    int credit;      /* Of each; 0 means 1000. */
    bool transacted; /* It accepts each in a transaction as it starts on it. */
    bool loses_acks; /* What it acknowledged in the tick of its crash is never sent. */
    int most_lives;
} Habits;

typedef struct {
    TestClient client;
    Transaction *transaction;
    size_t bytes;
    guint read; /* How many of the held it has started on, outside a transaction. */
    int unacknowledged;
    int64_t busy_until;
    bool poisoned;
} Worker;

static void acknowledge(Worker *worker)
{
    for (; worker->read > 0; worker->read--)
        client_settle(&worker->client, OUTCOME_ACCEPTED);
    if (worker->transaction != NULL)
        cr_assert(transaction_commit(g_steal_pointer(&worker->transaction), NULL));
    client_grant(&worker->client, worker->unacknowledged);
    worker->unacknowledged = 0;
}

static int start_next(const Habits *habits, Worker *worker)
{
    worker->unacknowledged++;
    if (!habits->transacted)
        return client_held(&worker->client, worker->read++)->number;
    if (worker->transaction == NULL)
        worker->transaction = transaction_new(test_bus, NULL, "test", &worker->bytes);
    Received received = client_take(&worker->client);
    transaction_settle(worker->transaction, &worker->client.consumer, received.entry,
                       OUTCOME_ACCEPTED);
    return received.number;
}

/* False if it crashes. */
static bool work(const Habits *habits, Worker *worker)
{
    int64_t now = test_bus->broker->monotonic;
    while (now >= worker->busy_until && !worker->poisoned) {
        if (!habits->loses_acks && worker->unacknowledged >= habits->batch)
            acknowledge(worker);
        if (worker->read == worker->client.held->len)
            break;
        worker->poisoned = start_next(habits, worker) == habits->poison;
        worker->busy_until = now + (worker->poisoned ? habits->crash_ms : habits->work_ms);
    }
    if (now < worker->busy_until)
        return true;
    const Queue *queue = queue_named("Q");
    if (!worker->poisoned && (worker->unacknowledged >= habits->batch ||
                              (queue->taken == queue_depth(queue) && *numbers_on(DEAD))))
        acknowledge(worker);
    return !worker->poisoned;
}

/* Returns the ticks that it took. */
static int live(const Habits *habits)
{
    Worker workers[4] = {0};
    int count = MAX(habits->connections, 1), ticks = 0;
    for (int i = 0; i < count; i++)
        client_open(&workers[i].client, "Q", habits->credit ? habits->credit : 1000);
    for (bool alive = true; alive && queue_depth(queue_named("Q")) > 0; ticks++) {
        cr_assert_lt(ticks, TICKS_MAX, "%s stalls", habits->name);
        pass_time(TICK_MS);
        for (int i = 0; alive && i < count; i++)
            alive = work(habits, &workers[i]);
    }
    for (int i = 0; i < count; i++) {
        if (workers[i].transaction != NULL)
            transaction_abandon(workers[i].transaction, OUTCOME_LOST);
        client_close(&workers[i].client, OUTCOME_LOST);
    }
    return ticks;
}

static void expect_culprit_found(const Habits *habits)
{
    start_bus(NULL);
    put_numbers("Q", 0, MESSAGES);
    int lives = 0;
    for (; queue_depth(queue_named("Q")) > 0 && lives < LIVES_MAX; lives++)
        live(habits);
    g_autofree char *culprit = g_strdup_printf("%d", habits->poison);
    cr_expect_str_eq(numbers_on(DEAD), culprit, "%s: dead letters %s", habits->name,
                     numbers_on(DEAD));
    cr_expect_eq(queue_named("Q")->dequeued, MESSAGES - 1, "%s", habits->name);
    cr_expect_leq(lives, habits->most_lives, "%s: %d lives", habits->name, lives);
    stop_bus();
}

Test(poison, exactly_the_culprit_becomes_a_dead_letter_and_the_rest_are_consumed)
{
    static const Habits ALL[] = {
        {"one by one", 3, 1, .most_lives = 8},
        {"one by one, with no prefetch", 3, 1, .credit = 1, .most_lives = 6},
        {"one by one, losing its last acknowledgements", 3, 1, .loses_acks = true, .most_lives = 8},
        {"losing many acknowledgements", 200, 1, .loses_acks = true, .most_lives = 8},
        {"crashing slowly", 3, 1, .crash_ms = 3000, .most_lives = 11},
        {"hanging until it is killed", 3, 1, .crash_ms = 120000, .most_lives = 13},
        {"working slowly", 20, 1, .work_ms = 400, .crash_ms = 400, .most_lives = 9},
        {"in tens", 3, 10, .most_lives = 11},
        {"in tens, the poison last", 29, 10, .most_lives = 12},
        {"in tens, slowly", 26, 10, .work_ms = 300, .crash_ms = 300, .most_lives = 13},
        {"in one batch", 250, 1000, .most_lives = 16},
        {"in transactions of one", 3, 1, .transacted = true, .most_lives = 8},
        {"in transactions of 25", 37, 25, .transacted = true, .most_lives = 13},
        {"on three connections", 3, 1, .connections = 3, .credit = 20, .work_ms = 50,
         .most_lives = 10},
        {"on three connections, with no prefetch", 3, 1, .connections = 3, .credit = 1,
         .work_ms = 100, .most_lives = 8},
        {"on three connections, in tens", 25, 10, .connections = 3, .credit = 20, .most_lives = 14},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(ALL); i++)
        expect_culprit_found(&ALL[i]);
}

Test(poison, the_same_holds_for_random_habits)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int round = 0; round < 300; round++) {
        g_autofree char *name = g_strdup_printf("round %d", round);
        Habits habits = {.name = name, .most_lives = 25};
        habits.poison = g_rand_int_range(random, 0, MESSAGES);
        habits.batch = g_rand_boolean(random) ? 1 : g_rand_int_range(random, 2, 40);
        habits.work_ms = g_rand_boolean(random) ? 0 : g_rand_int_range(random, 0, 200);
        habits.crash_ms = g_rand_boolean(random) ? 0 : g_rand_int_range(random, 0, 5000);
        habits.connections = g_rand_int_range(random, 1, 4);
        habits.credit = habits.batch + g_rand_int_range(random, 0, 200);
        habits.transacted = g_rand_boolean(random);
        habits.loses_acks = g_rand_boolean(random);
        expect_culprit_found(&habits);
    }
}

static void lose_all(int times)
{
    for (TestClient client; times > 0; times--) {
        client_open(&client, "Q", 1000);
        client_close(&client, OUTCOME_LOST);
        run();
    }
}

Test(poison, one_lost_connection_only_marks_and_holds_nothing_up)
{
    TestClient client;
    start_bus("max_failed_deliveries", "1", NULL);
    put_numbers("Q", 0, MESSAGES);
    lose_all(1);
    put_numbers("Q", MESSAGES, 1);
    client_open(&client, "Q", 1000);
    cr_assert_eq(client.held->len, MESSAGES + 1);
    for (int i = 0; i <= MESSAGES; i++)
        cr_assert(client_held(&client, i)->number == i &&
                  client_held(&client, i)->delivery_count == (i < MESSAGES));
    client_close(&client, OUTCOME_ACCEPTED);
    stop_bus();
}

Test(poison, after_two_a_client_that_never_acknowledges_has_all_in_order_within_seconds)
{
    TestClient client;
    start_bus(NULL);
    put_numbers("Q", 0, MESSAGES);
    lose_all(2);
    g_autofree char *notice = consumers_describe_wait(queue_named("Q"));
    cr_expect(strstr(notice, "300 of its messages"), "%s", notice);
    client_open(&client, "Q", 1000);
    cr_expect_eq(client.held->len, 1);
    for (int ms = 0; ms < 2500; ms += TICK_MS)
        pass_time(TICK_MS);
    for (int i = 0; i < MESSAGES; i++)
        cr_assert_eq(client_held(&client, i)->number, i);
    client_close(&client, OUTCOME_ACCEPTED);
    cr_expect_null(queue_named("Q")->search);
    stop_bus();
}

Test(poison, a_message_of_another_queue_on_the_same_connection_is_not_blamed)
{
    start_bus(NULL);
    put_numbers("Q", 0, 1);
    put_numbers("Other", 1, 1);
    for (int life = 0; life < LIVES_MAX && queue_depth(queue_named("Q")) > 0; life++) {
        TestClient client, second;
        client_open(&client, "Other", 1);
        client_open(&second, "Q", 0);
        consumer_detach(&second.consumer);
        second.consumer.application = &client.application;
        consumer_attach(&second.consumer, queue_named("Q"), NULL, NULL);
        client_grant(&second, 1);
        for (int ticks = 0; second.held->len == 0; ticks++) {
            cr_assert_lt(ticks, TICKS_MAX);
            pass_time(TICK_MS);
        }
        client_close(&second, OUTCOME_LOST);
        client_close(&client, OUTCOME_LOST);
        run();
    }
    cr_expect_str_eq(numbers_on(DEAD), "0");
    stop_bus();
}
