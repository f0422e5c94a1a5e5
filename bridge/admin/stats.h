/* bridge/admin/stats.h: the counts of one or more queues, and other values of result rows. */
#pragma once
#include "busmodel/base/text.h"
#include "busmodel/queue/queue.h"

typedef enum {
    STAT_DEPTH,
    STAT_BYTES,
    STAT_IN_FLIGHT,
    STAT_CONSUMERS,
    STAT_OLDEST_SECONDS,
    STAT_ENQUEUED,
    STAT_DEQUEUED,
    STAT_EXPIRED,
    STAT_DEAD_LETTERED,
    STAT_COUNT,
} Stat;

/* A statistic's key in results, and its metric, whose name ends in _total if it only grows. */
typedef struct {
    const char *key, *metric, *help;
} StatNames;
extern const StatNames STAT_NAMES[STAT_COUNT];

typedef struct {
    uint64_t values[STAT_COUNT];
    uint64_t by_priority[PRIORITY_LEVELS];
} Stats; /* Zeroed means no queue. */

void stats_add(Stats *stats, const Queue *queue);
/* What the bus's queues had counted when they were deleted. */
void stats_add_retired(Stats *stats, const Bus *bus);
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
