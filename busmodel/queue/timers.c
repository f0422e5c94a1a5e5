#include "busmodel/queue/timers.h"
#include "busmodel/bus/state.h"
#include "busmodel/paging/budget.h"
#include "busmodel/queue/dispatch.h"
#include "busmodel/queue/outcome.h"
#include "busmodel/queue/prepared.h"

enum { TIMERS_PER_RUN = 8192, DELAYS_CHECKED = 3 };

typedef struct {
    int64_t at;
    EntryRef ref;
} Delay;

typedef struct {
    GTree *by_time; /* Of Delay. */
    Delay checked;  /* Where the search for those of removed entries has got to. */
} Delays;

struct Timers {
    GQueue expiring;   /* Queues that may hold messages with a lifetime. */
    bool expiry_waits; /* For the transfer budget, or for the store. */
    Delays deliveries, retries;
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
    timers->deliveries.by_time = g_tree_new_full(earliest_first, NULL, g_free, NULL);
    timers->retries.by_time = g_tree_new_full(earliest_first, NULL, g_free, NULL);
    return timers;
}

void timers_free(Timers *timers)
{
    g_tree_destroy(timers->deliveries.by_time);
    g_tree_destroy(timers->retries.by_time);
    g_free(timers);
}

size_t timers_delay_count(const Timers *timers)
{
    return (size_t)g_tree_nnodes(timers->deliveries.by_time);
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
static void drop_some_stale(Broker *broker, Delays *delays)
{
    for (int i = 0; i < DELAYS_CHECKED; i++) {
        /* Backwards, because new ones tend to come last and would keep the search at the end. */
        GTreeNode *node = g_tree_lower_bound(delays->by_time, &delays->checked);
        node = node ? g_tree_node_previous(node) : NULL;
        if (node == NULL && (node = g_tree_node_last(delays->by_time)) == NULL)
            return;
        delays->checked = *(Delay *)g_tree_node_key(node);
        if (broker_entry(broker, delays->checked.ref, &(Queue *){NULL}) == NULL)
            g_tree_remove(delays->by_time, &delays->checked);
    }
}

static void count_delays(Broker *broker)
{
    broker->budget->delays =
        timers_delay_count(broker->timers) + (size_t)g_tree_nnodes(broker->timers->retries.by_time);
}

void timers_add_delay(Queue *queue, const Entry *entry, int64_t deliver_at)
{
    Broker *broker = queue->bus->broker;
    Delays *delays = entry->retrying ? &broker->timers->retries : &broker->timers->deliveries;

    drop_some_stale(broker, delays);
    Delay delay = {deliver_at, {queue->id, entry->id, entry->priority}};
    g_tree_insert(delays->by_time, g_memdup2(&delay, sizeof delay), NULL);
    count_delays(broker);
}

static int64_t end_delays(Broker *broker, Delays *delays, int64_t now)
{
    for (int done = 0; g_tree_nnodes(delays->by_time) > 0; done++) {
        Delay *delay = g_tree_node_key(g_tree_node_first(delays->by_time));
        if (delay->at > now || done == TIMERS_PER_RUN)
            return MAX(delay->at - now, 0);
        Queue *queue;
        Entry *entry = broker_entry(broker, delay->ref, &queue);
        if (entry != NULL && !queue_end_hidden_delay(queue, entry) && entry->state == ENTRY_DELAYED)
            dispatch_return(queue, entry);
        g_tree_remove(delays->by_time, delay);
    }
    return INT64_MAX;
}

static bool must_wait_to_move(const Queue *queue)
{
    Broker *broker = queue->bus->broker;
    bool waits = queue->policy.expiry_destination != NULL && !budget_may_transfer(broker->budget);
    broker->timers->expiry_waits |= waits;
    return waits;
}

void queue_expire(Queue *queue, Entry *entry, const Message *message)
{
    Broker *broker = queue->bus->broker;
    if (queue->policy.expiry_destination != NULL && !queue_has_in_memory(queue, entry)) {
        if (queue_expire_later(queue, entry))
            return;
        broker->timers->expiry_waits = true;
    }
    if (must_wait_to_move(queue) || (queue->policy.expiry_destination != NULL &&
                                     !broker->exceptions->copy_expired(queue, entry))) {
        if (entry->state == ENTRY_TAKEN)
            dispatch_return(queue, entry);
        return;
    }
    BROKER_TRACE(broker, .event = "expiry", .history = HISTORY_EXPIRED, .bus = queue->bus,
                 .destination = queue->destination, .queue = queue, .message = message,
                 .entry = entry->id, .detail = "its lifetime ended");
    queue->expired++;
    queue_remove(queue, entry);
}

/* False if `left` ran out first. */
static bool expire_queue(Queue *queue, uint32_t second, int *left)
{
    Broker *broker = queue->bus->broker;
    for (int priority = 0; priority < PRIORITY_LEVELS; priority++) {
        uint64_t from = 0;
        for (Entry *entry; (entry = prioq_seek(&queue->entries, priority, from,
                                               (PrioqFilter){.expired_by = second})) != NULL;) {
            from = entry->id + 1;
            if (entry->state == ENTRY_TAKEN)
                continue;
            if (must_wait_to_move(queue))
                return true;
            /* Behind those that are being read. When no more may wait, the walk ends here. */
            if (queue->policy.expiry_destination != NULL && queue->waiting_letters != NULL) {
                if (queue_expire_later(queue, entry))
                    continue;
                broker->timers->expiry_waits = true;
                return true;
            }
            uint64_t depth = queue_depth(queue);
            queue_expire(queue, entry, entry->message);
            if (queue_depth(queue) < depth && --*left == 0)
                return false;
        }
    }
    queue->next_expiry = prioq_next_expiry(&queue->entries);
    return true;
}

bool timers_expire(Broker *broker)
{
    uint32_t second = (uint32_t)(broker->now / 1000);
    int left = TIMERS_PER_RUN;
    for (GList *node = broker->timers->expiring.head, *next; node != NULL; node = next) {
        Queue *queue = node->data;
        next = node->next;
        if (queue->next_expiry <= second && !expire_queue(queue, second, &left))
            return false;
        if (queue->next_expiry == 0)
            list_leave(&broker->timers->expiring, node);
    }
    return true;
}

int64_t timers_work(Broker *broker)
{
    Timers *timers = broker->timers;
    if (timers->expiry_waits && budget_may_transfer(broker->budget)) {
        timers->expiry_waits = false;
        if (!timers_expire(broker)) {
            timers->expiry_waits = true;
            return 0;
        }
    }
    int64_t next_delivery = end_delays(broker, &timers->deliveries, broker->now);
    int64_t next_retry = end_delays(broker, &timers->retries, broker->monotonic);
    count_delays(broker);
    return MIN(next_delivery, next_retry);
}
