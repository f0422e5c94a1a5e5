/* busmodel/queue/prepared.h: entries that a prepared transaction holds. They count as taken, so
 * nothing delivers, moves, purges or expires them. Its sends are hidden too: they take up their
 * place and their room, but are neither listed nor shown in a depth. */
#pragma once
#include "busmodel/queue/queue.h"

/* For an acknowledgement found at start. queue_settle ends it. */
void queue_lock(Queue *queue, Entry *entry);

/* For a send. Either of the next two ends it. */
void queue_hide(Queue *queue, Entry *entry);
/* `cached` is its message, to save reading it back; it may be NULL. */
void queue_reveal(Queue *queue, Entry *entry, Message *cached);
void queue_remove_hidden(Queue *queue, Entry *entry);

/* Notes that an entry's delivery delay has run out. False if the entry is not hidden. */
bool queue_end_hidden_delay(Queue *queue, Entry *entry);
