/* busmodel/queue/timers.h: delivery delays and expiry, which follow the wall clock, and
 * redelivery delays, which do not. */
#pragma once
#include "busmodel/queue/queue.h"

typedef struct Timers Timers;
Timers *timers_new(void);
void timers_free(Timers *timers);

/* `deliver_at` is monotonic for an entry that is `retrying`. */
void timers_add_delay(Queue *queue, const Entry *entry, int64_t deliver_at);
size_t timers_delay_count(const Timers *timers);
void timers_add_expiry(Queue *queue, uint32_t second);
void timers_forget(Queue *queue);

/* Ends a bounded number of delays, and goes on with expiry that had to wait for the transfer
 * budget. Returns the milliseconds until more is due. */
int64_t timers_work(Broker *broker);
/* Expires a bounded number of entries. Returns whether that was all that were due. */
bool timers_expire(Broker *broker);
/* Discards the entry, or moves it to the expiry destination. One that cannot move now stays for a
 * later sweep. `message` may be NULL. */
void queue_expire(Queue *queue, Entry *entry, const Message *message);
