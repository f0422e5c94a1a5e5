#include "busmodel/queue/dispatch.h"
#include "busmodel/bus/state.h"
#include "busmodel/paging/budget.h"
#include "busmodel/queue/outcome.h"
#include "busmodel/queue/outstanding.h"
#include "busmodel/queue/poison.h"

#include "busmodel/queue/fetch.h"
#include "busmodel/queue/timers.h"
#include "busmodel/queue/view.h"

enum { STEPS_PER_RUN = 2048 }; /* Then other queues and the sockets are served. */

void dispatch_wake(Queue *queue)
{
    list_join(&queue->bus->broker->busy, &queue->busy_node, queue);
}

static void on_page(PageReader *pages)
{
    dispatch_wake(OWNER_OF(pages, DispatchReader, pages)->queue);
}

DispatchReader dispatch_reader(Queue *queue)
{
    return (DispatchReader){.pages.wake = on_page, .queue = queue};
}

void dispatch_end_retry_delay(Queue *queue, Entry *entry)
{
    entry->retrying = false;
    queue->retrying--;
    queue_forget_retry(queue, entry);
    if (queue->dispatch != NULL)
        consumers_note_settlement(queue);
}

void dispatch_return(Queue *queue, Entry *entry)
{
    if (entry->retrying)
        dispatch_end_retry_delay(queue, entry);
    queue->taken -= entry->state == ENTRY_TAKEN;
    prioq_set_state(entry, ENTRY_READY);
    if (queue->dispatch != NULL && entry->id < queue->tails[entry->priority].shown_below) {
        EntryPosition place = {entry->id, entry->priority};
        g_array_append_val(queue->dispatch->returned, place);
        dispatch_wake(queue);
    }
}

static void take(Queue *queue, Entry *entry)
{
    prioq_set_state(entry, ENTRY_TAKEN);
    queue->taken++;
    if (entry->stored && !budget_may_keep_delivered(queue->bus->broker->budget))
        g_clear_pointer(&entry->message, message_unref);
}

/* Deals with one that has expired or is damaged, and returns whether it was so. */
static bool withhold(Queue *queue, Entry *entry, const Message *message)
{
    if (G_UNLIKELY(message->damaged) && queue_set_aside_damaged(queue, entry, message))
        return true;
    bool due = message->expires != 0 && message->expires <= queue->bus->broker->now;
    if (due)
        queue_expire(queue, entry, message);
    return due;
}

static void deliver(Consumer *consumer, Entry *entry, Message *message)
{
    Queue *queue = consumer->queue;
    GQueue *ready = &consumer->view->ready;
    consumer->last_served = ++queue->dispatch->deliveries;
    if (ready->length > 1) {
        g_queue_unlink(ready, &consumer->ready_node);
        g_queue_push_tail_link(ready, &consumer->ready_node);
    }
    BROKER_TRACE(queue->bus->broker, .event = "delivery", .bus = queue->bus,
                 .destination = queue->destination, .queue = queue, .message = message,
                 .entry = entry->id, .detail = consumer->label);
    if (!consumer->browser) {
        if (consumer->unsettled++ == 0)
            consumer_note_progress(consumer);
        if (consumer->application != NULL)
            poison_note_delivery(consumer, entry);
        if (queue->dispatch->in_order == consumer)
            consumer_refresh(consumer);
    }
    Broker *broker = queue->bus->broker;
    broker->delivering.queue = queue;
    broker->delivering.entry = entry->id;
    broker->delivering.message = message;
    consumer->calls->deliver(consumer, entry, message);
    broker->delivering.entry = 0;
}

typedef enum {
    HANDED_OUT,
    LEFT_BEHIND, /* For the owner of its group. The view goes on. */
    MUST_WAIT,
} HandOut;

/* Gives a matching entry to a view that has a ready consumer. */
static HandOut hand_out(Queue *queue, View *view, Entry *entry, Message *message)
{
    Consumer *consumer = view->ready.head->data;
    if (view->browser) {
        deliver(consumer, entry, message);
        return HANDED_OUT;
    }
    consumer = group_owner(consumer, entry, message);
    bool owner_busy = consumer->ready_node.data == NULL || group_is_owed(consumer);
    if ((owner_busy && !group_may_set_aside(consumer)) ||
        (consumer->view != view && group_is_overflowing(consumer))) {
        group_leave_behind(consumer, entry);
        return consumer->view == view ? MUST_WAIT : LEFT_BEHIND;
    }
    if (!owner_busy && !poison_admit(consumer, entry))
        return MUST_WAIT;
    if (!outstanding_admit(consumer, entry)) {
        queue->dispatch->awaits_sync = true;
        return MUST_WAIT;
    }
    take(queue, entry);
    if (owner_busy)
        group_set_aside(consumer, entry);
    else
        deliver(consumer, entry, message);
    return HANDED_OUT;
}

static bool view_wants(const View *view, const Entry *entry, const Message *message)
{
    return !view_refuses(view, entry) &&
           (view->selector == NULL ||
            selector_matches(view->selector, message, entry_delivery_count(entry)));
}

/* One entry on offer. If its message is not in memory, the views go back for it themselves. */
typedef struct {
    Queue *queue;
    Entry *entry;
    bool fresh, unreadable;
    Message *message;
} Offer;

static bool offer_load(Offer *offer)
{
    if (offer->message == NULL && !offer->unreadable)
        offer->unreadable =
            (offer->message = queue_cached_message(offer->queue, offer->entry)) == NULL;
    return offer->message != NULL;
}

/* Collects the views that want the entry and will not come across it by themselves. */
static void offer_to(Offer *offer, const GQueue *views)
{
    for (GList *node = views ? views->head : NULL; node != NULL; node = node->next) {
        View *view = node->data;
        if (view->cursors[offer->entry->priority] <= offer->entry->id ||
            (view->browser && !offer->fresh))
            continue;
        if ((view->selector != NULL && !offer_load(offer)) ||
            view_wants(view, offer->entry, offer->message))
            g_ptr_array_add(offer->queue->dispatch->wanted, view);
    }
}

static void offer_to_index(Offer *offer, const ViewIndex *index)
{
    if (offer_load(offer)) {
        SelectorKey key = selector_key_of(offer->message, index->identifier);
        offer_to(offer, g_hash_table_lookup(index->by_key, GUINT_TO_POINTER(key)));
        return;
    }
    EACH_VALUE (GQueue, views, index->by_key)
        offer_to(offer, views);
}

static View *longest_unserved(const GPtrArray *views)
{
    View *best = NULL;
    for (guint i = 0; i < views->len; i++) {
        View *view = views->pdata[i];
        if (view->behind != 0 || view->browser || view->ready.head == NULL)
            continue;
        if (best == NULL || ((Consumer *)view->ready.head->data)->last_served <
                                ((Consumer *)best->ready.head->data)->last_served)
            best = view;
    }
    return best;
}

/* Returns whether the entry still waits. */
static bool offer_entry(Queue *queue, Entry *entry, bool fresh)
{
    Dispatch *dispatch = queue->dispatch;
    Offer offer = {.queue = queue, .entry = entry, .fresh = fresh};
    dispatch->wanted->len = 0;
    offer_to(&offer, &dispatch->unindexed);
    for (guint i = 0; i < dispatch->indexes->len; i++)
        offer_to_index(&offer, dispatch->indexes->pdata[i]);

    View *view = longest_unserved(dispatch->wanted);
    bool gone = view != NULL && offer_load(&offer) &&
                (withhold(queue, entry, offer.message) ||
                 hand_out(queue, view, entry, offer.message) == HANDED_OUT);
    for (guint i = 0; !gone && i < dispatch->wanted->len; i++)
        view_set_cursor(queue, dispatch->wanted->pdata[i], entry->priority, entry->id);
    message_unref(offer.message);
    return !gone;
}

/* Offers a level's new entries, up to the first that still waits for its commit. */
static void show_fresh(Queue *queue, int priority)
{
    const Broker *broker = queue->bus->broker;
    QueueTail *tail = &queue->tails[priority];
    for (Entry *entry; (entry = prioq_seek(&queue->entries, priority, tail->shown_below,
                                           (PrioqFilter){0})) != NULL;) {
        if (entry->awaits_commit && !commit_id_is_synced(broker->commits, ENTRY_SEGMENT(entry->id)))
            return;
        tail->shown_below = entry->id + 1;
        bool consumed = queue->dispatch != NULL && entry->state == ENTRY_READY;
        if (consumed && !offer_entry(queue, entry, true))
            continue;

        if (entry->stored && (!consumed || !queue_may_cache(queue)))
            g_clear_pointer(&entry->message, message_unref);
    }
    queue->fresh &= ~(1U << priority);
}

static gint last_delivered_first(gconstpointer a, gconstpointer b)
{
    const EntryPosition *left = a, *right = b;
    if (left->priority != right->priority)
        return left->priority - right->priority;
    return compare_numbers(right->id, left->id);
}

static void show_all(Queue *queue)
{
    g_autoptr(GArray) returned = NULL;
    if (queue->dispatch != NULL && queue->dispatch->returned->len > 0) {
        returned = queue->dispatch->returned;
        queue->dispatch->returned = g_array_new(FALSE, FALSE, sizeof(EntryPosition));
        g_array_sort(returned, last_delivered_first);
    }
    guint left = returned ? returned->len : 0;
    for (int priority = PRIORITY_LEVELS - 1; priority >= 0; priority--) {
        for (; left > 0 && g_array_index(returned, EntryPosition, left - 1).priority == priority;
             left--) {
            Entry *entry =
                queue_find_at(queue, priority, g_array_index(returned, EntryPosition, left - 1).id);
            if (entry != NULL && entry->state == ENTRY_READY)
                offer_entry(queue, entry, false);
        }
        if (queue->fresh & 1U << priority)
            show_fresh(queue, priority);
    }
}

/* Moves a view that is behind past one entry. False if it is stalled. */
static bool step(Queue *queue, View *view)
{
    view->loading = false;
    int priority = g_bit_nth_msf(view->behind, -1);
    PrioqFilter filter = {.ready = true, .correlation = view->correlation};
    Entry *entry = prioq_seek(&queue->entries, priority, view->cursors[priority], filter);
    if (entry == NULL || entry->id >= queue->tails[priority].shown_below) {
        view_set_cursor(queue, view, priority, CAUGHT_UP);
        if (view->behind == 0)
            page_reader_release(&view->reader.pages);
        return true;
    }
    uint64_t id = view->cursors[priority] =
        entry->id; /* If it stalls, the search is not repeated. */
    g_autoptr(Message) message = queue_fetch(queue, entry, &view->reader.pages);
    if ((view->loading = message == NULL))
        return false;
    if (!withhold(queue, entry, message) && view_wants(view, entry, message) &&
        hand_out(queue, view, entry, message) == MUST_WAIT)
        return false;
    view->cursors[priority] = id + 1;
    return true;
}

static void serve_owed(Queue *queue)
{
    GQueue *owed = &queue->dispatch->owed;
    while (owed->head != NULL) {
        Consumer *consumer = owed->head->data;
        Entry *entry = group_take(consumer);
        g_autoptr(Message) message = entry && poison_admit(consumer, entry)
                                         ? queue_fetch(queue, entry, &consumer->reader)
                                         : NULL;
        if (message != NULL) {
            if (!withhold(queue, entry, message))
                deliver(consumer, entry, message);
            continue;
        }
        if (entry != NULL)
            group_set_aside(consumer, entry);
        list_leave(owed, &consumer->owed_node);
    }
}

/* Returns whether work is left. */
static bool serve_views(Queue *queue)
{
    GQueue *active = &queue->dispatch->active;
    guint stalled = 0;
    for (int steps = 0; stalled < active->length; steps++) {
        /* What came back meanwhile must be offered before anything overtakes it. */
        if (steps == STEPS_PER_RUN || queue->dispatch->returned->len > 0)
            return true;
        View *view = active->head->data;
        g_queue_push_tail_link(active, g_queue_pop_head_link(active));
        view->stalled = !step(queue, view);
        stalled = view->stalled ? stalled + 1 : 0;
    }
    return false;
}

static void finish_drains(Queue *queue)
{
    GQueue *draining = &queue->dispatch->draining;
    for (GList *node = draining->head, *next; node != NULL; node = next) {
        Consumer *consumer = node->data;
        next = node->next;
        if (poison_pause_is_brief(consumer))
            continue;
        bool barred = consumer->ready && consumer->ready_node.data == NULL;
        if (barred || ((consumer->view->behind == 0 ||
                        (consumer->view->stalled && !consumer->view->loading)) &&
                       !group_is_owed(consumer))) {
            list_leave(draining, node);
            if (consumer->calls->drained != NULL)
                consumer->calls->drained(consumer);
        }
    }
}

/* Sends a prime suspect ahead of older messages, so that it is out alone. False while it is read.
 */
static bool serve_prime_suspect(Queue *queue)
{
    Entry *entry = poison_first_to_send(queue);
    g_autoptr(Message) message = NULL;
    for (GList *node = queue->consumers.head; entry != NULL && node != NULL; node = node->next) {
        View *view = ((Consumer *)node->data)->view;
        if (view->browser || view->ready.head == NULL)
            continue;
        if (message == NULL &&
            (message = queue_fetch(queue, entry, &queue->dispatch->reader.pages)) == NULL)
            return false;
        if (withhold(queue, entry, message) ||
            (view_wants(view, entry, message) &&
             hand_out(queue, view, entry, message) == HANDED_OUT))
            break;
    }
    return true;
}

static void dispatch_run(Queue *queue)
{
    if (queue->dispatch != NULL && queue->dispatch->needs_review) {
        dispatch_wake(queue);
        consumers_review(queue); /* A subscription may end with its consumer. */
        return;
    }
    if (queue->dispatch != NULL) {
        queue->dispatch->awaits_sync = poison_gathers_loss(queue);
        if (queue->search != NULL && queue->dispatch->in_order == NULL &&
            !serve_prime_suspect(queue))
            return;
        serve_owed(queue);
    }
    show_all(queue);
    if (queue->dispatch == NULL)
        return;
    if (serve_views(queue))
        dispatch_wake(queue);
    if (queue->dispatch->returned->len == 0 && !queue->dispatch->awaits_sync)
        finish_drains(queue);
}

void dispatch_busy_queues(Broker *broker)
{
    for (guint left = broker->busy.length; left > 0 && broker->busy.head != NULL; left--) {
        Queue *queue = broker->busy.head->data;
        list_leave(&broker->busy, &queue->busy_node);
        dispatch_run(queue);
    }
}
