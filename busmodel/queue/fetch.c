#include "busmodel/queue/fetch.h"
#include "busmodel/bus/annotations.h"
#include "busmodel/bus/state.h"
#include "busmodel/message/message_edit.h"

/* Takes `message`, which may be NULL. Of one whose body has proved damaged, the head is left. */
static Message *checked(const Queue *queue, const Entry *entry, Message *message)
{
    if (message == NULL)
        return NULL;
    if (message->body == NULL || !message->body->damaged)
        return annotations_apply(queue->bus->broker, queue->id, entry->id, message);
    g_autoptr(Message) original = message;
    Message *head = message_with_section(original, SECTION_BODY, (Bytes){0});
    head->damaged = true;
    message_envelope_set(head, ENVELOPE_FAILED_QUEUE, NULL);
    return head;
}

static void read_ahead(const Queue *queue, const Entry *entry, PageReader *reader)
{
    Pager *pager = queue->bus->broker->pager;
    for (unsigned left = pager_segments_ahead(pager, reader); left > 0; left--) {
        entry = prioq_seek(&queue->entries, entry->priority,
                           ENTRY_ID(ENTRY_SEGMENT(entry->id) + 1, 0), (PrioqFilter){0});
        if (entry == NULL)
            return;
        if (entry->message == NULL)
            pager_read_ahead(pager, reader, ENTRY_SEGMENT(entry->id));
    }
}

Message *queue_fetch(Queue *queue, const Entry *entry, PageReader *reader)
{
    if (entry->message != NULL)
        return checked(queue, entry, message_ref(entry->message));
    Message *message = pager_message(queue->bus->broker->pager, reader, entry->id);
    read_ahead(queue, entry, reader);
    return checked(queue, entry, message);
}

Message *queue_cached_message(Queue *queue, const Entry *entry)
{
    const Broker *broker = queue->bus->broker;
    if (broker->delivering.entry == entry->id && broker->delivering.queue == queue)
        return message_ref(broker->delivering.message);
    return checked(queue, entry,
                   entry->message ? message_ref(entry->message)
                                  : pager_cached_message(broker->pager, entry->id));
}
