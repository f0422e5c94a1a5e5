/* busmodel/queue/pager.h: reads bodies back from the store a segment at a time, and keeps the last
 * few segments. */
#pragma once
#include "busmodel/queue/queue.h"

typedef struct Pager Pager;
void pager_free(Pager *pager);

/* A new reference, paged in if need be. NULL, and logged, if the store cannot give it now. */
Message *queue_load(Queue *queue, const Entry *entry);
