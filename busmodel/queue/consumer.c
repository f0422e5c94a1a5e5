/* Consumers coming and going, and the outcomes of their deliveries. */
#include "busmodel/bus/state.h"
#include "busmodel/queue/dispatch.h"
#include "busmodel/queue/exception.h"
#include "busmodel/queue/groups.h"
#include "busmodel/queue/pager.h"
#include "busmodel/queue/timers.h"
#include "busmodel/queue/view.h"

static Policy policy_in_force(const Queue *queue, const Policy *overrides)
{
    Policy policy = *overrides;
    policy_inherit(&policy, &queue->policy);
    return policy;
}

static bool is_exclusive(const Queue *queue, const Consumer *consumer)
{
    Policy policy = policy_in_force(queue, &consumer->overrides);
    return policy.receive_exclusive > 0 || policy.strict_order > 0;
}

bool consumer_attach(Consumer *consumer, Queue *queue, Selector *selector, GError **error)
{
    /* An exclusive consumer is the only one, so the first other consumer settles the matter. */
    GList *other = queue->consumers.head;
    while (other != NULL && ((Consumer *)other->data)->browser)
        other = other->next;
    if (other != NULL && !consumer->browser &&
        (is_exclusive(queue, consumer) || is_exclusive(queue, other->data))) {
        g_clear_pointer(&selector, selector_free);
        return bus_fail(
            error, BUS_ERROR_IN_USE,
            "%s takes one consumer at a time (receive_exclusive or strict_order), and has one",
            queue->label);
    }
    if (queue->dispatch == NULL)
        queue->dispatch = dispatch_new();
    consumer->queue = queue;
    consumer->ready = false;
    list_join(&queue->consumers, &consumer->queue_node, consumer);
    view_join(consumer, selector, false);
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
    if (queue->consumers.length == 0)
        g_clear_pointer(&queue->dispatch, dispatch_free);
    consumer->queue = NULL;
}

void consumer_refresh(Consumer *consumer)
{
    Queue *queue = consumer->queue;
    View *view = consumer->view;
    int64_t allowed = consumer->overrides.receive_allowed < 0 ? queue->policy.receive_allowed
                                                              : consumer->overrides.receive_allowed;
    if (consumer->ready && (allowed != 0 || consumer->browser)) {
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

static void fail_entry(Queue *queue, const Policy *policy, Entry *entry)
{
    entry->failures += entry->failures < UINT16_MAX;
    if (entry->stored) {
        EntryChange change = {entry->id, queue->id, entry->failures};
        g_array_append_val(broker_batch(queue->bus->broker)->failures, change);
    }

    if (entry->failures >= policy->max_failed_deliveries && !queue->leaves_bus) {
        g_autofree char *text =
            g_strdup_printf("delivery from %s failed %u times", queue->label, entry->failures);
        if (queue->bus->broker->exceptions->dead_letter(queue, entry, policy->exception_destination,
                                                        REASON_ATTEMPTS_EXHAUSTED, text))
            return;
    }
    dispatch_return(queue, entry);
}

static void reject_entry(Queue *queue, const Policy *policy, Entry *entry, const char *detail)
{
    g_autofree char *text = g_strdup_printf("rejected on delivery from %s%s%s", queue->label,
                                            detail ? ": " : "", detail ? detail : "");
    if (!queue->bus->broker->exceptions->dead_letter(queue, entry, policy->exception_destination,
                                                     REASON_GENERAL, text))
        fail_entry(queue, policy, entry);
}

/* The entry knows its deadline only to the second. */
static bool has_expired(Queue *queue, const Entry *entry)
{
    int64_t now = queue->bus->broker->now;
    if (entry->expires == 0 || entry->expires > now / 1000 + 1)
        return false;
    g_autoptr(Message) message = queue_load(queue, entry);
    return message != NULL && message->expires <= now;
}

void queue_settle(Queue *queue, const Policy *overrides, Entry *entry, Outcome outcome,
                  const char *detail)
{
    static const char *const NAMES[] = {
        "accepted", "released", "failed", "undeliverable here", "failed, and undeliverable here",
        "rejected"};
    BROKER_TRACE(queue->bus->broker, .event = "outcome", .bus = queue->bus,
                 .destination = queue->destination, .queue = queue, .entry = entry->id,
                 .detail = NAMES[outcome]);
    if (outcome == OUTCOME_ACCEPTED) {
        queue->dequeued++;
        queue_remove(queue, entry);
    } else if (outcome == OUTCOME_RELEASED || outcome == OUTCOME_NOT_HERE) {
        dispatch_return(queue, entry);
    } else if (has_expired(queue, entry)) {
        queue_expire(queue, entry, entry->message);
    } else {
        Policy policy = policy_in_force(queue, overrides);
        if (outcome == OUTCOME_REJECTED)
            reject_entry(queue, &policy, entry, detail);
        else
            fail_entry(queue, &policy, entry);
    }
}

static gboolean has_left(gpointer id, gpointer unused, gpointer queue)
{
    return queue_find(queue, *(uint64_t *)id) == NULL;
}

/* The consumer moves to a view of its own, so that others with its selector still get the entry. */
static void refuse_entry(Consumer *consumer, const Entry *entry)
{
    if (consumer->view->refused == NULL) {
        const Selector *shared = consumer->view->selector;
        Selector *selector = shared ? selector_compile(selector_text(shared), NULL) : NULL;
        view_leave(consumer);
        view_join(consumer, selector, true);
        consumer->view->refused = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
        consumer_refresh(consumer);
    }
    GHashTable *refused = consumer->view->refused;
    if (g_hash_table_size(refused) > 2 * queue_depth(consumer->queue))
        g_hash_table_foreach_remove(refused, has_left, consumer->queue);
    g_hash_table_add(refused, g_memdup2(&entry->id, sizeof entry->id));
}

void consumer_settle(Consumer *consumer, Entry *entry, Outcome outcome, const char *detail)
{
    if (outcome == OUTCOME_NOT_HERE || outcome == OUTCOME_FAILED_HERE)
        refuse_entry(consumer, entry);
    queue_settle(consumer->queue, &consumer->overrides, entry, outcome, detail);
}
