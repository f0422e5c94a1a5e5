/* One bus on a fake clock, and clients that do as a test says. Messages are numbered. They are not
 * durable unless a test makes them so, and so need no store. */
#pragma once
#include "busmodel/queue/poison.h"
#include "busmodel/transaction/transaction.h"
#include "model_fixture.h"

#define DEAD SYSTEM_EXCEPTION_DESTINATION

typedef struct {
    int number;
    uint32_t delivery_count;
    Entry *entry;
} Received;

typedef struct {
    Application application;
    Consumer consumer;
    int credit;
    GArray *held; /* Received, and not settled. */
    GError *eviction;
} TestClient;

extern Bus *test_bus;

/* Bus "A" with the queues "Other" and "Q". Attributes of "Q" follow, ended by NULL. */
#define start_bus(...)                                                                             \
    do {                                                                                           \
        Topology *topology = test_topology();                                                      \
        define(topology, DEFINITION_QUEUE, "A", NULL, "Q", __VA_ARGS__);                           \
        apply_topology(topology);                                                                  \
    } while (0)
Topology *test_topology(void);
void apply_topology(Topology *topology); /* Starts the broker if need be. */
void stop_bus(void);                     /* Checks that no memory is left. */

Queue *queue_named(const char *name);
Message *numbered(int number, size_t padding, const char *group);
void put_numbers(const char *name, int first, int count);
/* The numbers on a queue, in order, with spaces between. Valid until the next call. */
const char *numbers_on(const char *queue);

/* Works and commits until nothing is left to do. */
void run(void);
void pass_time(int64_t milliseconds);

void client_open(TestClient *client, const char *queue, int credit);
void client_grant(TestClient *client, int credit);
/* Each takes the oldest delivery that it holds. */
Received client_take(TestClient *client);
void client_settle(TestClient *client, Outcome outcome);
/* Ends the connection, with this outcome for what it holds. */
void client_close(TestClient *client, Outcome outcome);

static inline Received *client_held(const TestClient *client, guint index)
{
    cr_assert_lt(index, client->held->len);
    return &g_array_index(client->held, Received, index);
}
