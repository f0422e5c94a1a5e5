/* bridge/admin/figures.h: the counts of one or more queues, and other values of result rows. */
#pragma once
#include "busmodel/queue.h"

typedef struct {
    uint64_t depth, in_flight, consumers;
    uint64_t enqueued, dequeued, expired, dead_lettered;
    uint64_t by_priority[PRIORITY_LEVELS];
    int64_t oldest_seconds;
} Figures; /* Zeroed means no queue. */

void figures_add(Figures *figures, const Queue *queue);
/* Of a queue, or of all the subscriptions of a topic space. */
Figures figures_of_destination(const Destination *destination);

void figures_put(const Figures *figures, json_t *row);
void figures_put_priorities(const Figures *figures, json_t *row);

#define FIGURE_COLUMNS                                                                             \
    {"depth", "DEPTH"}, {"in_flight", "IN-FLIGHT"}, {"consumers", "CONSUMERS"},                    \
    {                                                                                              \
        "oldest_seconds", "OLDEST"                                                                 \
    }

void row_put_number(json_t *row, const char *key, uint64_t number);
/* NULL puts null, and bytes that are not UTF-8 are replaced. */
void row_put_text(json_t *row, const char *key, const char *text);
void row_put_origin(json_t *row, const Definition *definition);

static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
