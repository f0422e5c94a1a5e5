/* busmodel/queue/discard.h: removes a deleted queue's entries from the store, a few in each batch,
 * so that a long queue delays no other commit. What a stop leaves goes at the next start. */
#pragma once
#include "busmodel/queue/queue.h"

/* Takes all of its entries. */
void discard_entries(Queue *queue);
void discard_some(Broker *broker);
void discard_clear(Broker *broker);

/* Removes one stored entry, in the open batch. */
void discard_stored(Broker *broker, EntryChange removal);
