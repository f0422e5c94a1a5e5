/* The work that time brings: delivery delays, expiry and the other once-a-second sweeps. */
#include "busmodel/broker/internal.h"

enum { SWEEP_MS = 1000, TIMERS_PER_RUN = 8192, DELAYS_CHECKED = 3 };

static gint earliest_first(gconstpointer a, gconstpointer b, gpointer unused)
{
    const Delay *left = a, *right = b;
    if (left->at != right->at)
        return left->at < right->at ? -1 : 1;
    if (left->entry != right->entry)
        return left->entry < right->entry ? -1 : 1;
    return compare_numbers(left->queue, right->queue);
}

/* NULL if it has gone. */
static Entry *entry_of(const Broker *broker, const Delay *delay, Queue **queue)
{
    *queue = broker_queue(broker, delay->queue);
    return *queue ? queue_find_at(*queue, delay->priority, delay->entry) : NULL;
}

/* Looks at a few for each that is added, so that those of removed entries cannot pile up. */
static void drop_some_stale(Broker *broker)
{
    for (int i = 0; i < DELAYS_CHECKED; i++) {
        /* Backwards, because new ones tend to come last and would keep the search at the end. */
        GTreeNode *node = g_tree_lower_bound(broker->delayed, &broker->checked_delay);
        node = node ? g_tree_node_previous(node) : NULL;
        if (node == NULL && (node = g_tree_node_last(broker->delayed)) == NULL)
            return;
        broker->checked_delay = *(Delay *)g_tree_node_key(node);
        if (entry_of(broker, &broker->checked_delay, &(Queue *){NULL}) == NULL)
            g_tree_remove(broker->delayed, &broker->checked_delay);
    }
}

void delay_add(Queue *queue, const Entry *entry, int64_t deliver_at)
{
    Broker *broker = queue->bus->broker;
    if (broker->delayed == NULL)
        broker->delayed = g_tree_new_full(earliest_first, NULL, g_free, NULL);
    drop_some_stale(broker);
    Delay delay = {deliver_at, queue->id, entry->id, entry->priority};
    g_tree_insert(broker->delayed, g_memdup2(&delay, sizeof delay), NULL);
}

/* Returns when the next one is due. */
static int64_t end_delays(Broker *broker)
{
    for (int done = 0; broker->delayed != NULL && g_tree_nnodes(broker->delayed) > 0; done++) {
        Delay *delay = g_tree_node_key(g_tree_node_first(broker->delayed));
        if (delay->at > broker->now || done == TIMERS_PER_RUN)
            return MAX(delay->at, broker->now);
        Queue *queue;
        Entry *entry = entry_of(broker, delay, &queue);
        if (entry != NULL)
            dispatch_return(queue, entry);
        g_tree_remove(broker->delayed, delay);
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

static bool expire_queues(Broker *broker)
{
    uint32_t second = (uint32_t)(broker->now / 1000);
    int budget = TIMERS_PER_RUN;
    for (GList *node = broker->expiring.head, *next; node != NULL; node = next) {
        Queue *queue = node->data;
        next = node->next;
        if (queue->next_expiry <= second && !expire_queue(queue, second, &budget))
            return false;
        if (queue->next_expiry == 0)
            list_leave(&broker->expiring, node);
    }
    return true;
}

static void sweep(Broker *broker)
{
    if (!expire_queues(broker))
        return;
    broker->next_sweep = broker->now - broker->now % SWEEP_MS + SWEEP_MS;
    subscriptions_sweep(broker);
    transactions_sweep(broker);
    forwarders_sweep(broker);
    if (broker->has_orphans)
        broker_release_orphans(broker);
    if (broker->paging_failed) {
        broker->paging_failed = false;
        EACH_VALUE (Queue, queue, broker->queues)
            for (GList *node = queue->consumers.head; node != NULL; node = node->next)
                consumer_refresh(node->data);
    }
}

int64_t broker_work(Broker *broker)
{
    /* The second test keeps sweeps going after the clock was set back. */
    if (broker->now >= broker->next_sweep || broker->now < broker->next_sweep - SWEEP_MS)
        sweep(broker);
    int64_t next_delay = end_delays(broker);
    for (guint left = broker->busy.length; left > 0 && broker->busy.head != NULL; left--) {
        Queue *queue = broker->busy.head->data;
        list_leave(&broker->busy, &queue->busy_node);
        dispatch_run(queue);
    }
    forwarders_retry(broker);
    return broker->busy.length > 0 ? broker->now
                                   : MAX(MIN(next_delay, broker->next_sweep), broker->now);
}
