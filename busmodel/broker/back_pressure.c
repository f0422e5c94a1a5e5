#include "busmodel/broker/back_pressure.h"
#include "busmodel/bus/state.h"
#include "busmodel/paging/budget.h"
#include "busmodel/transaction/transaction.h"

static const struct {
    const char *name, *begins, *ends;
} SHORTAGES[SHORTAGE_COUNT] = {
    [SHORTAGE_MEMORY] = {"memory", "memory is full (limits.total_memory), so producers wait",
                         "there is memory for producers again"},
    [SHORTAGE_DISK] = {"disk",
                       "the store is short of disk space (limits.free_disk), so producers wait",
                       "the store's disk has room again"},
};

const char *shortage_name(Shortage shortage)
{
    return SHORTAGES[shortage].name;
}

static Shortage shortage_of(const Broker *broker)
{
    const MemoryBudget *budget = broker->budget;
    if (budget->usable_disk != NULL && *budget->usable_disk < broker->limits.free_disk)
        return SHORTAGE_DISK;
    return budget_used(budget) > (size_t)broker->limits.total_memory ? SHORTAGE_MEMORY
                                                                     : SHORTAGE_NONE;
}

/* Takes its messages to be of one size. */
static uint64_t held_by(const Queue *queue, Shortage shortage)
{
    uint64_t depth = queue_depth(queue), size = depth ? queue->entries.bytes / depth : 0;
    if (shortage == SHORTAGE_DISK)
        return queue->stored * MAX(size, 1);
    return (depth - queue->stored) * (size + sizeof(Message)) +
           queue->entries.capacity * sizeof(Entry);
}

BackPressure back_pressure_find(const Broker *broker)
{
    BackPressure pressure = {.shortage = shortage_of(broker)};
    if (pressure.shortage == SHORTAGE_NONE)
        return pressure;
    const Queue *biggest = NULL;
    EACH_VALUE (Queue, queue, broker->queues) {
        if (held_by(queue, pressure.shortage) > pressure.bytes) {
            pressure.bytes = held_by(queue, pressure.shortage);
            biggest = queue;
        }
    }
    TransactionSize largest = transactions_largest(broker);
    if (pressure.shortage == SHORTAGE_MEMORY && largest.bytes > pressure.bytes) {
        pressure.bus = largest.bus;
        pressure.bytes = largest.bytes;
        pressure.holder = g_strdup_printf("a transaction of client '%s'", largest.client);
    } else if (biggest != NULL) {
        pressure.bus = biggest->bus;
        pressure.holder = g_strdup(biggest->label);
    }
    return pressure;
}

void back_pressure_clear(BackPressure *pressure)
{
    g_clear_pointer(&pressure->holder, g_free);
}

char *back_pressure_describe(const BackPressure *pressure, bool with_holder)
{
    const char *cause = SHORTAGES[pressure->shortage].begins;
    if (pressure->holder == NULL || !with_holder)
        return g_strdup(cause);
    g_autofree char *size = g_format_size_full(pressure->bytes, G_FORMAT_SIZE_IEC_UNITS);
    return g_strdup_printf("%s; %s on bus '%s' holds the most, about %s", cause, pressure->holder,
                           pressure->bus->name, size);
}

void back_pressure_watch(Broker *broker)
{
    Shortage shortage = shortage_of(broker), before = broker->logged_shortage;
    if (shortage == before)
        return;
    broker->logged_shortage = shortage;
    if (shortage == SHORTAGE_NONE) {
        g_message("%s", SHORTAGES[before].ends);
        return;
    }
    g_auto(BackPressure) pressure = back_pressure_find(broker);
    g_autofree char *text = back_pressure_describe(&pressure, true);
    g_warning("%s", text);
}
