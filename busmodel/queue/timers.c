#include "busmodel/queue/timers.h"
#include "busmodel/bus/state.h"
#include "busmodel/queue/dispatch.h"
#include "busmodel/queue/prepared.h"

enum { TIMERS_PER_RUN = 8192, DELAYS_CHECKED = 3 };

typedef struct {
    int64_t at;
    EntryRef ref;
} Delay;

struct Timers {
    GQueue expiring;     /* Queues that may hold messages with a lifetime. */
    GTree *delayed;      /* Of Delay, by delivery time. */
    Delay checked_delay; /* Where the search for those of removed entries has got to. */
};

static gint earliest_first(gconstpointer a, gconstpointer b, gpointer unused)
{
    const Delay *left = a, *right = b;
    if (left->at != right->at)
        return left->at < right->at ? -1 : 1;
    if (left->ref.entry != right->ref.entry)
        return compare_numbers(left->ref.entry, right->ref.entry);
    return compare_numbers(left->ref.queue, right->ref.queue);
}

Timers *timers_new(void)
{
    Timers *timers = g_new0(Timers, 1);
    timers->delayed = g_tree_new_full(earliest_first, NULL, g_free, NULL);
    return timers;
}

void timers_free(Timers *timers)
{
    g_tree_destroy(timers->delayed);
    g_free(timers);
}

size_t timers_delay_count(const Timers *timers)
{
    return (size_t)g_tree_nnodes(timers->delayed);
}

void timers_add_expiry(Queue *queue, uint32_t second)
{
    queue->next_expiry = earlier_second(queue->next_expiry, second);
    list_join(&queue->bus->broker->timers->expiring, &queue->expiring_node, queue);
}

void timers_forget(Queue *queue)
{
    list_leave(&queue->bus->broker->timers->expiring, &queue->expiring_node);
}

/* Looks at a few for each that is added, so that those of removed entries cannot pile up. */
static void drop_some_stale(Broker *broker)
{
    for (int i = 0; i < DELAYS_CHECKED; i++) {
        /* Backwards, because new ones tend to come last and would keep the search at the end. */
        GTreeNode *node =
            g_tree_lower_bound(broker->timers->delayed, &broker->timers->checked_delay);
        node = node ? g_tree_node_previous(node) : NULL;
        if (node == NULL && (node = g_tree_node_last(broker->timers->delayed)) == NULL)
            return;
        broker->timers->checked_delay = *(Delay *)g_tree_node_key(node);
        if (broker_entry(broker, broker->timers->checked_delay.ref, &(Queue *){NULL}) == NULL)
            g_tree_remove(broker->timers->delayed, &broker->timers->checked_delay);
    }
}

void timers_add_delay(Queue *queue, const Entry *entry, int64_t deliver_at)
{
    Broker *broker = queue->bus->broker;

    drop_some_stale(broker);
    Delay delay = {deliver_at, {queue->id, entry->id, entry->priority}};
    g_tree_insert(broker->timers->delayed, g_memdup2(&delay, sizeof delay), NULL);
}

int64_t timers_end_delays(Broker *broker)
{
    for (int done = 0; g_tree_nnodes(broker->timers->delayed) > 0; done++) {
        Delay *delay = g_tree_node_key(g_tree_node_first(broker->timers->delayed));
        if (delay->at > broker->now || done == TIMERS_PER_RUN)
            return MAX(delay->at - broker->now, 0);
        Queue *queue;
        Entry *entry = broker_entry(broker, delay->ref, &queue);
        if (entry != NULL && !queue_end_hidden_delay(queue, entry))
            dispatch_return(queue, entry);
        g_tree_remove(broker->timers->delayed, delay);
    }
    return INT64_MAX;
}

void queue_expire(Queue *queue, Entry *entry, const Message *message)
{
    BROKER_TRACE(queue->bus->broker, .event = "expiry", .bus = queue->bus,
                 .destination = queue->destination, .queue = queue, .message = message,
                 .entry = entry->id, .detail = "its lifetime ended");
    queue->expired++;
    queue_remove(queue, entry);
}

/* False if the budget ran out first. */
static bool expire_queue(Queue *queue, uint32_t second, int *budget)
{
    for (int priority = 0; priority < PRIORITY_LEVELS; priority++) {
        uint64_t from = 0;
        for (Entry *entry; (entry = prioq_seek(&queue->entries, priority, from,
                                               (PrioqFilter){.expired_by = second})) != NULL;) {
            from = entry->id + 1;
            if (entry->state == ENTRY_TAKEN)
                continue;
            queue_expire(queue, entry, entry->message);
            if (--*budget == 0)
                return false;
        }
    }
    queue->next_expiry = prioq_next_expiry(&queue->entries);
    return true;
}

bool timers_expire(Broker *broker)
{
    uint32_t second = (uint32_t)(broker->now / 1000);
    int budget = TIMERS_PER_RUN;
    for (GList *node = broker->timers->expiring.head, *next; node != NULL; node = next) {
        Queue *queue = node->data;
        next = node->next;
        if (queue->next_expiry <= second && !expire_queue(queue, second, &budget))
            return false;
        if (queue->next_expiry == 0)
            list_leave(&broker->timers->expiring, node);
    }
    return true;
}
