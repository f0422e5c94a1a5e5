#include "busmodel/queue/consumer.h"
#include "busmodel/bus/state.h"
#include "busmodel/queue/dispatch.h"

#include "busmodel/queue/outstanding.h"
#include "busmodel/queue/poison.h"
#include "busmodel/queue/view.h"

enum { LONG_WAIT_MS = 10000 }; /* A shorter one is not worth an operator's attention. */

#define IN_FORCE(queue, consumer, member)                                                          \
    ((consumer)->overrides.member < 0 ? (queue)->policy.member : (consumer)->overrides.member)

static bool is_exclusive(const Queue *queue, const Consumer *consumer)
{
    return IN_FORCE(queue, consumer, receive_exclusive) > 0 ||
           IN_FORCE(queue, consumer, strict_order) > 0;
}

/* The first that is no browser, from `node` on; or NULL. */
static Consumer *next_taker(const GList *node)
{
    while (node != NULL && ((Consumer *)node->data)->browser)
        node = node->next;
    return node ? node->data : NULL;
}

/* An exclusive consumer is the only one, so the first settles the matter. */
static bool check_may_join(const Queue *queue, const Consumer *consumer, GError **error)
{
    const Consumer *first = next_taker(queue->consumers.head);
    if (first == NULL || first == consumer || consumer->browser ||
        !(is_exclusive(queue, consumer) || is_exclusive(queue, first)))
        return true;
    return bus_fail(
        error, BUS_ERROR_IN_USE,
        "%s takes one consumer at a time (receive_exclusive or strict_order), and has one",
        queue->label);
}

static bool holds_entries(const Queue *queue)
{
    return queue->taken > queue_hidden_count(queue);
}

static void apply_policy(Consumer *consumer)
{
    Queue *queue = consumer->queue;
    Dispatch *dispatch = queue->dispatch;
    GQueue *timed = &queue->bus->broker->timed_consumers;
    bool is_client = consumer->application != NULL && !consumer->browser;
    if (is_client && IN_FORCE(queue, consumer, acknowledge_timeout_seconds) > 0)
        list_join(timed, &consumer->timed_node, consumer);
    else
        list_leave(timed, &consumer->timed_node);

    bool strict = is_client && IN_FORCE(queue, consumer, strict_order) > 0;
    if (strict && dispatch->in_order == NULL) {
        dispatch->in_order = consumer;
        consumer->awaits_others = queue->taken - queue_hidden_count(queue) > consumer->unsettled;
    } else if (!strict && dispatch->in_order == consumer) {
        dispatch->in_order = NULL;
        consumer->overtook = false;
    }
    consumer_refresh(consumer);
}

static void on_page(PageReader *reader)
{
    consumer_refresh(OWNER_OF(reader, Consumer, reader));
}

bool consumer_attach(Consumer *consumer, Queue *queue, Selector *selector, GError **error)
{
    if (!check_may_join(queue, consumer, error)) {
        g_clear_pointer(&selector, selector_free);
        return false;
    }
    if (queue->dispatch == NULL)
        queue->dispatch = dispatch_new(queue);
    consumer->queue = queue;
    consumer->reader.wake = on_page;
    consumer->ready = false;
    list_join(&queue->consumers, &consumer->queue_node, consumer);
    view_join(consumer, selector);
    if (consumer->application != NULL)
        list_join(&consumer->application->consumers, &consumer->application_node, consumer);
    apply_policy(consumer);
    return true;
}

void consumer_detach(Consumer *consumer)
{
    Queue *queue = consumer->queue;
    if (queue == NULL)
        return;
    group_leave(consumer);
    view_leave(consumer);
    list_leave(&queue->dispatch->owed, &consumer->owed_node);
    list_leave(&queue->dispatch->draining, &consumer->drain_node);
    list_leave(&queue->consumers, &consumer->queue_node);
    list_leave(&queue->bus->broker->timed_consumers, &consumer->timed_node);
    if (consumer->application != NULL)
        list_leave(&consumer->application->consumers, &consumer->application_node);
    if (queue->dispatch->in_order == consumer)
        queue->dispatch->in_order = NULL;
    page_reader_release(&consumer->reader);
    consumer->queue = NULL;
    if (queue->consumers.length > 0)
        return;
    g_clear_pointer(&queue->dispatch, dispatch_free);
    if (queue->outstanding != NULL)
        outstanding_release(queue);
}

/* A client is sent one message at a time, so that none is ahead of one that comes back. */
static bool waits_for_order(const Consumer *consumer)
{
    const Queue *queue = consumer->queue;
    return queue->dispatch->in_order == consumer &&
           (consumer->unsettled > 0 || queue->retrying > 0 || consumer->awaits_others ||
            consumer->overtook);
}

static bool may_take(const Consumer *consumer)
{
    return IN_FORCE(consumer->queue, consumer, receive_allowed) != 0 &&
           !waits_for_order(consumer) && !poison_holds_back(consumer);
}

void consumer_refresh(Consumer *consumer)
{
    Queue *queue = consumer->queue;
    View *view = consumer->view;
    if (consumer->ready && (consumer->browser || may_take(consumer))) {
        list_join(&view->ready, &consumer->ready_node, consumer);
        if (group_is_owed(consumer))
            list_join(&queue->dispatch->owed, &consumer->owed_node, consumer);
    } else {
        list_leave(&view->ready, &consumer->ready_node);
        list_leave(&queue->dispatch->owed, &consumer->owed_node);
    }
    view_update_activity(queue, view);
    if (consumer->ready)
        dispatch_wake(queue);
}

void consumers_refresh(Queue *queue)
{
    for (GList *node = queue->consumers.head; node != NULL; node = node->next)
        consumer_refresh(node->data);
}

/* Evicting has to wait, as the caller may be going through consumers itself. */
static void review_soon(Queue *queue)
{
    queue->dispatch->needs_review = true;
    dispatch_wake(queue);
}

void consumers_apply_policy(Queue *queue)
{
    for (GList *node = queue->consumers.head; node != NULL; node = node->next)
        apply_policy(node->data);
    if (queue->dispatch != NULL)
        review_soon(queue);
}

void consumer_set_overrides(Consumer *consumer, const Policy *overrides)
{
    consumer->overrides = *overrides;
    apply_policy(consumer);
    review_soon(consumer->queue);
}

static bool check_order(const Consumer *consumer, GError **error)
{
    return !consumer->overtook || bus_fail(error, BUS_ERROR_NOT_ALLOWED,
                                           "%s has strict_order, and an earlier message came back "
                                           "after this consumer was sent a later one; attach again",
                                           consumer->queue->label);
}

void consumers_review(Queue *queue)
{
    queue->dispatch->needs_review = false;
    for (Consumer *consumer = next_taker(queue->consumers.head), *next; consumer != NULL;
         consumer = next) {
        g_autoptr(GError) error = NULL;
        next = next_taker(consumer->queue_node.next);
        if (!check_may_join(queue, consumer, &error) ||
            (consumer->unsettled == 0 && !check_order(consumer, &error)))
            consumer->calls->evict(consumer, error);
        else
            apply_policy(consumer);
    }
}

void consumer_set_ready(Consumer *consumer, bool ready)
{
    if (consumer->queue != NULL && consumer->ready != ready) {
        consumer->ready = ready;
        consumer_refresh(consumer);
    }
}

void consumer_drain(Consumer *consumer)
{
    list_join(&consumer->queue->dispatch->draining, &consumer->drain_node, consumer);
    dispatch_wake(consumer->queue);
}

static gboolean has_left(gpointer id, gpointer unused, gpointer queue)
{
    return queue_find(queue, *(uint64_t *)id) == NULL;
}

/* The consumer moves to a view of its own, so that others with its selector still get the entry. */
static void refuse_entry(Consumer *consumer, const Entry *entry)
{
    if (consumer->view->refused == NULL) {
        view_make_private(consumer);
        consumer->view->refused = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
        consumer_refresh(consumer);
    }
    GHashTable *refused = consumer->view->refused;
    if (g_hash_table_size(refused) > 2 * queue_depth(consumer->queue))
        g_hash_table_foreach_remove(refused, has_left, consumer->queue);
    g_hash_table_add(refused, g_memdup2(&entry->id, sizeof entry->id));
}

void consumer_note_progress(Consumer *consumer)
{
    consumer->oldest_since = consumer->queue->bus->broker->monotonic;
}

void consumer_settle(Consumer *consumer, Entry *entry, Outcome outcome, const char *detail)
{
    if (outcome == OUTCOME_NOT_HERE || outcome == OUTCOME_FAILED_HERE)
        refuse_entry(consumer, entry);
    if (--consumer->unsettled == 0)
        consumer->overtook = false;
    application_settle(consumer->application, consumer->queue, &consumer->overrides, entry, outcome,
                       detail);
}

bool consumer_hand_over(Consumer *consumer, GError **error)
{
    consumer->unsettled--;
    if (consumer->application != NULL)
        consumer->application->active_at = consumer->queue->bus->broker->monotonic;
    if (consumer->queue->dispatch->in_order == consumer)
        consumer_refresh(consumer);
    if (check_order(consumer, error))
        return true;
    review_soon(consumer->queue);
    return false;
}

void consumers_note_return(Queue *queue)
{
    Consumer *consumer = queue->dispatch ? queue->dispatch->in_order : NULL;
    if (consumer != NULL && consumer->unsettled > 0)
        consumer->overtook = true;
}

void consumers_note_settlement(Queue *queue)
{
    Consumer *consumer = queue->dispatch->in_order;
    if (consumer != NULL) {
        consumer->awaits_others &= holds_entries(queue);
        consumer_refresh(consumer);
    }
}

static int64_t oldest_age(const Consumer *consumer)
{
    return consumer->unsettled > 0
               ? consumer->queue->bus->broker->monotonic - consumer->oldest_since
               : 0;
}

void consumers_sweep(Broker *broker)
{
    /* One eviction can end other consumers, so each is taken from the head. */
    GQueue *timed = &broker->timed_consumers;
    for (guint left = timed->length; left > 0 && timed->head != NULL; left--) {
        Consumer *consumer = timed->head->data;
        g_queue_push_tail_link(timed, g_queue_pop_head_link(timed));
        int64_t seconds = IN_FORCE(consumer->queue, consumer, acknowledge_timeout_seconds);
        if (oldest_age(consumer) < seconds * 1000)
            continue;
        g_autoptr(GError) error = NULL;
        bus_fail(&error, BUS_ERROR_LIMIT,
                 "a message from %s was not acknowledged within %" G_GINT64_FORMAT
                 " s (acknowledge_timeout_seconds)",
                 consumer->queue->label, seconds);
        consumer->calls->evict(consumer, error);
    }
}

static char *describe_consumer_wait(const Consumer *consumer)
{
    const Queue *queue = consumer->queue;
    if (page_reader_failure(&consumer->view->reader.pages) != NULL)
        return g_strdup(
            "its next message cannot be read; if that lasts, see 'busbridge store salvage'");
    if (group_is_overflowing(consumer))
        return g_strdup_printf("consumer '%s' does not keep up with its message groups",
                               consumer->label);
    if (!waits_for_order(consumer) || queue_depth(queue) == queue->taken)
        return NULL;
    if (queue->retrying > 0)
        return g_strdup("it has strict_order, and a failed message waits out its redelivery delay");
    if (consumer->awaits_others)
        return g_strdup("it has strict_order, and a transaction holds an earlier message");
    return oldest_age(consumer) < LONG_WAIT_MS
               ? NULL
               : g_strdup_printf("it has strict_order, and consumer '%s' has not acknowledged the "
                                 "message before",
                                 consumer->label);
}

char *consumers_describe_wait(const Queue *queue)
{
    char *text = poison_describe(queue);
    for (GList *node = queue->consumers.head; text == NULL && node != NULL; node = node->next)
        text = describe_consumer_wait(node->data);
    return text;
}
