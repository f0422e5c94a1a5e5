/* busmodel/queue/dispatch.h: decides which consumer gets which message. view.h explains the two
 * ways a message is found. */
#pragma once
#include "busmodel/paging/pager.h"
#include "busmodel/queue/queue.h"

/* Has the queue looked at in the next dispatch_busy_queues. */
void dispatch_wake(Queue *queue);
/* Makes an entry ready again, in its place. */
void dispatch_return(Queue *queue, Entry *entry);
/* For an entry that is `retrying`, when it returns or goes. */
void dispatch_end_retry_delay(Queue *queue, Entry *entry);
/* Does a bounded amount of work on each queue that was woken. */
void dispatch_busy_queues(Broker *broker);

/* Wakes its queue when a page has come. */
typedef struct {
    PageReader pages;
    Queue *queue;
} DispatchReader;

DispatchReader dispatch_reader(Queue *queue);
