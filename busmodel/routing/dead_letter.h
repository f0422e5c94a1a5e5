/* busmodel/routing/dead_letter.h: moves what cannot be delivered to an exception destination. */
#pragma once
#include "busmodel/queue/outcome.h"
#include "busmodel/routing/route.h"

#define EXCEPTION_PROPERTY_PREFIX "JMS_IBM_Exception"

/* Moves an entry, in one batch. `exception` is an address, or NULL for the queue's own setting.
 * False, with the entry untouched, if its body cannot be read or it is on the system's exception
 * destination already. */
bool dead_letter_entry(Queue *queue, Entry *entry, const char *exception, Reason reason,
                       const char *text);

/* Queues a copy of an expired entry on its queue's expiry destination. False if that has to wait.
 */
bool dead_letter_copy_expired(Queue *queue, const Entry *entry);

/* The route to `exception`, which may be NULL, if that is a queue other than `from` with room for
 * the letter; otherwise NULL. */
Route *dead_letter_route(Bus *bus, const char *exception, const Queue *from, const Message *letter);

/* The dead letter of a message that could not go to `address`. */
Message *dead_letter_new(const Bus *bus, const Message *message, const char *address, Reason reason,
                         const char *text);
/* Queues a message that could not go to `address`. `exception` may be NULL. */
void dead_letter_message(Bus *bus, const Message *message, const char *address,
                         const char *exception, Reason reason, const char *text);

/* Returns a dead letter to where it failed, without its reason properties, in one batch. */
bool dead_letter_replay(Queue *queue, Entry *entry, GError **error);
