/* busmodel/sequence.h: the position of a once-only link, kept with the messages at both ends.
 * docs/link-protocol.md gives the rules and why they hold. */
#pragma once
#include "busmodel/queue.h"

enum { RUN_LENGTH_MAX = 64 };

/* The last delivery that a receiver took at one level. */
typedef struct {
    char run[RUN_LENGTH_MAX + 1]; /* Empty if it has taken none. */
    uint64_t id;
} Mark;

/* Whether `run` fits a mark. */
bool sequence_run_valid(Bytes run);

/* Removes the entries that `marks` show to have arrived; none may be taken. False if a mark is
 * from outside this store's history. */
bool sequence_drop_arrived(Queue *queue, const Mark marks[PRIORITY_LEVELS]);

typedef enum { TALLY_SENDER, TALLY_RECEIVER } TallySide;

/* One end's counts for all lanes between two buses. They show a store that went back in time. */
typedef struct {
    uint64_t taken, closed;
} Counts;

/* Adds to the stored counts, once for each commit. Embedded in its owner. */
typedef struct {
    Broker *broker;
    TallySide side;
    char *key;
    uint64_t unsaved;
    Waiter save;
} Tally;

void tally_init(Tally *tally, const Bus *bus, const char *peer, TallySide side);
void tally_clear(Tally *tally); /* Saves first. Does nothing to a zeroed one. */
void tally_count_taken(Tally *tally);
Counts tally_read(Tally *tally);
void tally_write(Tally *tally, Counts counts);

/* A receiver's marks for one lane or mapping. Embedded in its owner. */
typedef struct {
    Broker *broker;
    char *key; /* Unique in the process. */
    Mark levels[PRIORITY_LEVELS];
    Waiter save;
} Marks;

char *marks_key(const Bus *bus, const char *peer, const char *stream);
/* No other Marks may be loaded for this key. */
void marks_load(Marks *marks, Broker *broker, const char *key);
/* Moves a mark, in the batch being filled. */
void marks_take(Marks *marks, int level, const char *run, uint64_t id);
void marks_clear(Marks *marks); /* Saves first. */
void marks_forget(Broker *broker, const char *key);
