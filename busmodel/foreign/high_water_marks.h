/* busmodel/foreign/high_water_marks.h: the position of a once-only link, kept with the messages at
 * both ends. docs/link-protocol.md gives the rules and why they hold. */
#pragma once
#include "busmodel/queue/queue.h"

enum { INCARNATION_LENGTH_MAX = 64 };

#define SOURCE_MAPPING "$busbridge/mapping"
#define RECORD_MARKS "link-marks"
#define RECORD_SENT "link-sent"
#define RECORD_TAKEN "link-taken"

/* The last delivery that a receiver took at one level. */
typedef struct {
    char incarnation[INCARNATION_LENGTH_MAX + 1]; /* Empty if it has taken none. */
    uint64_t id;
} HighWaterMark;

/* What a sender calls itself: its incarnation, and after a dot how often a link has become indirect
 * in it, if ever. See reroute.h. */
char *marks_sender_token(Broker *broker);

/* Whether `incarnation` fits a mark. */
bool incarnation_is_valid(Bytes incarnation);

/* Removes the entries that `marks` show to have arrived; none may be taken. False if a mark is
 * from outside this store's history. */
bool marks_drop_arrived(Queue *queue, const HighWaterMark marks[PRIORITY_LEVELS]);

typedef enum { COUNTER_SENDER, COUNTER_RECEIVER } CounterSide;

/* One end's counts for all transmission queues between two buses. They show a store that went back
 * in time. */
typedef struct {
    uint64_t taken, closed;
} LinkCounts;

/* Adds to the stored counts, once for each commit. Embedded in its owner. */
typedef struct {
    Broker *broker;
    CounterSide side;
    char *key;
    uint64_t unsaved;
    Waiter save;
} LinkCounters;

void counters_init(LinkCounters *counters, const Bus *bus, const char *peer, CounterSide side);
void counters_clear(LinkCounters *counters); /* Saves first. Does nothing to a zeroed one. */
void counters_count_taken(LinkCounters *counters);
void counters_count_closed(LinkCounters *counters);
LinkCounts counters_read(LinkCounters *counters);
void counters_write(LinkCounters *counters, LinkCounts counts);
/* Before a sender's record is deleted. If that bus is linked again, it must not take our count for
 * that of a restored store. */
void counters_retire(Broker *broker, const json_t *record);

/* A receiver's marks for one transmission queue or mapping. Embedded in its owner. */
typedef struct HighWaterMarks {
    Broker *broker;
    char *key;    /* Unique in the process. */
    char *sender; /* The token of the link's sender, once its owner has set it; freed here. */
    void (*evict)(struct HighWaterMarks *marks, const char *why); /* Must call marks_clear. */
    HighWaterMark levels[PRIORITY_LEVELS];
    Waiter save;
} HighWaterMarks;

char *marks_key(const Bus *bus, const char *peer, const char *stream);
char *marks_mapping_stream(const char *remote, const char *local);
/* Evicts whoever has these marks loaded. */
void marks_load(HighWaterMarks *marks, Broker *broker, const char *key,
                void (*evict)(HighWaterMarks *marks, const char *why));
HighWaterMarks *marks_in_use(const Broker *broker, const char *key);        /* Or NULL. */
HighWaterMark marks_read(const Broker *broker, const char *key, int level); /* In use or not. */
/* Moves a mark, in the batch being filled. */
void marks_take(HighWaterMarks *marks, int level, const char *incarnation, uint64_t id);
void marks_clear(HighWaterMarks *marks); /* Saves first. */
void marks_forget(Broker *broker, const char *key);
