#include "busmodel/queue/discard.h"
#include "busmodel/bus/state.h"
#include "busmodel/paging/budget.h"
#include "busmodel/paging/spool.h"

enum { REMOVALS_PER_BATCH = 4096 };

typedef struct {
    uint64_t queue;
    Prioq entries;
} Discarded;

void discard_stored(Broker *broker, EntryChange removal)
{
    g_array_append_val(broker_batch(broker)->removals, removal);
    spool_remove_entry(broker->spool, ENTRY_SEGMENT(removal.entry));
}

void discard_entries(Queue *queue)
{
    Broker *broker = queue->bus->broker;
    if (queue->stored == 0) {
        prioq_clear(&queue->entries);
        return;
    }
    g_queue_push_tail(&broker->discarded,
                      g_memdup2(&(Discarded){queue->id, queue->entries}, sizeof(Discarded)));
    queue->entries = (Prioq){0};
    discard_some(broker);
}

static void drop_first(Broker *broker)
{
    g_autofree Discarded *discarded = g_queue_pop_head(&broker->discarded);
    prioq_clear(&discarded->entries);
}

void discard_some(Broker *broker)
{
    for (Discarded *discarded; (discarded = g_queue_peek_head(&broker->discarded)) != NULL;
         drop_first(broker)) {
        for (int priority = 0; priority < PRIORITY_LEVELS; priority++) {
            for (Entry *entry;
                 (entry = prioq_seek(&discarded->entries, priority, 0, (PrioqFilter){0}));) {
                if (broker_batch(broker)->removals->len >= REMOVALS_PER_BATCH ||
                    (broker->budget->store_is_full && !budget_may_transfer(broker->budget)))
                    return;
                if (entry->stored)
                    discard_stored(broker, (EntryChange){entry->id, discarded->queue,
                                                         entry->failures | entry->redelivered});
                prioq_remove(&discarded->entries, entry);
            }
        }
    }
}

void discard_clear(Broker *broker)
{
    while (broker->discarded.length > 0)
        drop_first(broker);
}
