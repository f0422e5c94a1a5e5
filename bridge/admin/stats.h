/* bridge/admin/statistics.h: the counts of one or more queues, and other values of result rows. */
#pragma once
#include "busmodel/queue/queue.h"

typedef struct {
    uint64_t depth, in_flight, consumers;
    uint64_t enqueued, dequeued, expired, dead_lettered;
    uint64_t by_priority[PRIORITY_LEVELS];
    int64_t oldest_seconds;
} Stats; /* Zeroed means no queue. */

void stats_add(Stats *stats, const Queue *queue);
/* Of a queue, or of all the subscriptions of a topic space. */
Stats stats_of_destination(const Destination *destination);

void stats_put(const Stats *stats, json_t *row);
void stats_put_priorities(const Stats *stats, json_t *row);

#define STATS_COLUMNS                                                                              \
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
