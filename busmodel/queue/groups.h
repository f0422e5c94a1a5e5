/* busmodel/queue/groups.h: all messages with one group-id go to one consumer, in order. */
#pragma once
#include "busmodel/queue/consumer.h"

/* The consumer that must have this message: its group's owner, or else `next`. */
Consumer *group_owner(Consumer *next, const Entry *entry, const Message *message);
/* Keeps an entry for an owner that is not ready. False if too many wait for it already. */
bool group_set_aside(Consumer *owner, Entry *entry);
/* The first entry set aside for it, or NULL. */
Entry *group_take(Consumer *owner);
bool group_is_owed(const Consumer *owner);
/* Frees its groups for others. */
void group_leave(Consumer *consumer);
