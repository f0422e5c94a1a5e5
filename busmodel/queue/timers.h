/* busmodel/queue/timers.h: delivery delays and expiry, which follow the wall clock. */
#pragma once
#include "busmodel/queue/queue.h"

typedef struct Timers Timers;
Timers *timers_new(void);
void timers_free(Timers *timers);

void timers_add_delay(Queue *queue, const Entry *entry, int64_t deliver_at);
size_t timers_delay_count(const Timers *timers);
void timers_add_expiry(Queue *queue, uint32_t second);
void timers_forget(Queue *queue);

/* Releases a bounded number of delayed entries. Returns the milliseconds until the next. */
int64_t timers_end_delays(Broker *broker);
/* Expires a bounded number of entries. Returns whether that was all that were due. */
bool timers_expire(Broker *broker);
/* `message` may be NULL. */
void queue_expire(Queue *queue, Entry *entry, const Message *message);
