#include "busmodel/queue/prepared.h"
#include "busmodel/bus/state.h"

#include "busmodel/queue/dispatch.h"

void queue_lock(Queue *queue, Entry *entry)
{
    queue->taken += entry->state != ENTRY_TAKEN;
    prioq_set_state(entry, ENTRY_TAKEN);
}

void queue_hide(Queue *queue, Entry *entry)
{
    if (queue->hidden == NULL)
        queue->hidden = g_hash_table_new(NULL, NULL);
    g_hash_table_insert(queue->hidden, entry, GINT_TO_POINTER(entry->state));
    queue_lock(queue, entry);
}

bool queue_end_hidden_delay(Queue *queue, Entry *entry)
{
    if (!queue_hides(queue, entry))
        return false;
    g_hash_table_insert(queue->hidden, entry, GINT_TO_POINTER(ENTRY_READY));
    return true;
}

void queue_reveal(Queue *queue, Entry *entry, Message *cached)
{
    bool delayed = GPOINTER_TO_INT(g_hash_table_lookup(queue->hidden, entry)) == ENTRY_DELAYED;
    g_hash_table_remove(queue->hidden, entry);
    queue->enqueued++;
    if (delayed) {
        queue->taken--;
        prioq_set_state(entry, ENTRY_DELAYED);
        return;
    }
    if (cached != NULL && entry->message == NULL && queue->dispatch != NULL &&
        queue_may_cache(queue))
        entry->message = message_ref(cached);
    dispatch_return(queue, entry);
}

void queue_remove_hidden(Queue *queue, Entry *entry)
{
    g_hash_table_remove(queue->hidden, entry);
    queue_remove(queue, entry);
}
