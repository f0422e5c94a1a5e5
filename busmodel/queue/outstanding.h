/* busmodel/queue/outstanding.h: which stored messages may be out with clients, so that they are
 * marked as redelivered after a crash.
 *
 * A record says that the first so many stored entries of each priority may be out, and nothing
 * beyond them is delivered until a larger number is synced. Acknowledgements move that window on by
 * themselves, so steady traffic never rewrites it. An entry that a selector picks from far behind a
 * backlog is named in the record instead. */
#pragma once
#include "busmodel/queue/consumer.h"

/* Whether the entry may go to `consumer` now. If not, the queue is woken when it may. */
bool outstanding_admit(const Consumer *consumer, Entry *entry);

/* The next three need `queue->outstanding`. */

void outstanding_removed(Queue *queue, const Entry *entry);
/* For a queue without consumers: deletes the record, once nothing is out. */
void outstanding_release(Queue *queue);
/* Narrows the record to recent needs. Returns whether no later sweep has anything to do. */
bool outstanding_sweep(Queue *queue);

void outstanding_end(Queue *queue); /* Harmless when there is none. */

/* After the entries are loaded: marks those that the records cover, and deletes the records. */
void outstanding_recover(Broker *broker);
