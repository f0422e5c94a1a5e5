#include "busmodel/queue/transfer.h"
#include "busmodel/bus/state.h"
#include "busmodel/message/message_edit.h"
#include "busmodel/paging/budget.h"

static bool queue_copy(const Queue *source, const Entry *entry, HistoryKind kind,
                       const Message *message, TransferStep *step, void *context, GError **error)
{
    if (!budget_may_move(source->bus->broker->budget, message->size, error))
        return false;
    g_autoptr(Message) copy = message_copy(message);
    BROKER_TRACE(source->bus->broker, .history = kind, .queue = source, .entry = entry->id);
    if (step(context, copy, error))
        return true;
    BROKER_TRACE(source->bus->broker, .history = HISTORY_STAYED, .queue = source,
                 .entry = entry->id);
    return false;
}

bool transfer_entry(Queue *source, Entry *entry, const Message *message, TransferStep *step,
                    void *context, GError **error)
{
    if (!queue_copy(source, entry, HISTORY_MOVED, message, step, context, error))
        return false;
    queue_remove(source, entry);
    return true;
}

static void suspend(Transfer *transfer)
{
    consumer_set_ready(&transfer->consumer, false);
    list_join(&transfer->consumer.queue->bus->broker->waiting_transfers, &transfer->waiting_node,
              transfer);
}

/* A rejection would give the dead letter the general reason. */
static void dead_letter_not_found(Transfer *transfer, Entry *entry, const char *why)
{
    Queue *source = transfer->consumer.queue;
    consumer_settle(&transfer->consumer, entry, OUTCOME_RELEASED, NULL);
    entry = queue_find(source, transfer->entry);
    if (entry != NULL)
        source->bus->broker->exceptions->dead_letter(source, entry, NULL, REASON_NOT_FOUND, why);
}

static void on_deliver(Consumer *consumer, Entry *entry, Message *message)
{
    Transfer *transfer = OWNER_OF(consumer, Transfer, consumer);
    Queue *source = consumer->queue;
    g_autoptr(GError) error = NULL;
    bool full = false;
    g_clear_pointer(&transfer->blocked, g_free);
    transfer->entry = entry->id;
    HistoryKind kind = source->leaves_bus ? HISTORY_FORWARDED : HISTORY_MOVED;
    if (queue_copy(source, entry, kind, message, transfer->step, transfer->context, &error)) {
        consumer_settle(consumer, entry, OUTCOME_ACCEPTED, NULL);
    } else if (error->code == BUS_ERROR_NOT_FOUND && source->xmitq != NULL) {
        dead_letter_not_found(transfer, entry, error->message);
    } else {
        full = error->code == BUS_ERROR_FULL;
        bool waits = full || error->code == BUS_ERROR_PENDING;
        consumer_settle(consumer, entry, waits ? OUTCOME_RELEASED : OUTCOME_REJECTED,
                        error->message);
        transfer->blocked = waits ? g_strdup(error->message) : NULL;
    }
    transfer->polls = transfer->blocked != NULL;
    if (full && transfer->await_room != NULL &&
        transfer->await_room(transfer->context, &transfer->room))
        consumer_set_ready(consumer, false);
    else if (transfer->blocked != NULL || !budget_may_transfer(source->bus->broker->budget))
        suspend(transfer);
}

static void on_room(Waiter *waiter)
{
    Transfer *transfer = OWNER_OF(waiter, Transfer, room);
    transfer->polls = false;
    suspend(transfer);
}

static void on_evict(Consumer *consumer, const GError *reason)
{
    Transfer *transfer = OWNER_OF(consumer, Transfer, consumer);
    transfer_stop(transfer);
    if (transfer->evicted != NULL)
        transfer->evicted(transfer->context);
}

bool transfer_start(Transfer *transfer, Queue *source, GError **error)
{
    static const ConsumerCalls CALLS = {.deliver = on_deliver, .evict = on_evict};
    transfer->room = (Waiter){.wake = on_room};
    transfer->consumer =
        (Consumer){.calls = &CALLS, .label = transfer->label, .overrides = POLICY_UNSET};
    if (!consumer_attach(&transfer->consumer, source, NULL, error))
        return false;
    consumer_set_ready(&transfer->consumer, true);
    return true;
}

void transfer_stop(Transfer *transfer)
{
    if (!transfer_is_running(transfer))
        return;
    list_leave(&transfer->consumer.queue->bus->broker->waiting_transfers, &transfer->waiting_node);
    waiter_cancel(&transfer->room);
    consumer_detach(&transfer->consumer);
    g_clear_pointer(&transfer->blocked, g_free);
    transfer->polls = false;
}

void transfers_resume(Broker *broker, bool poll)
{
    if (!budget_may_transfer(broker->budget))
        return;
    for (GList *node = broker->waiting_transfers.head, *next; node != NULL; node = next) {
        Transfer *transfer = node->data;
        next = node->next;
        if (poll || !transfer->polls) {
            list_leave(&broker->waiting_transfers, node);
            consumer_set_ready(&transfer->consumer, true);
        }
    }
}
