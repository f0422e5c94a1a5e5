/* busmodel/base/time_series.h: the last hour of depths and rates, under any number of keys. A point
 * is kept only where it differs from the one before, so an idle key costs next to nothing. */
#pragma once
#include "busmodel/base/base.h"

typedef struct TimeSeries TimeSeries;

typedef struct {
    uint64_t depth, enqueued, dequeued;
} Reading;

typedef struct {
    int64_t age; /* Milliseconds before the newest sample. */
    uint64_t depth;
    double in, out; /* Messages a second since the sample before. */
} Point;

TimeSeries *time_series_new(void);
void time_series_free(TimeSeries *series);

/* Starts a sample at `now`, in monotonic milliseconds. Keys that had no reading in the last one are
 * forgotten. */
void time_series_advance(TimeSeries *series, int64_t now);
void time_series_put(TimeSeries *series, const char *key, Reading reading);

/* A Point for each sample, oldest first, summed over `keys`. */
GArray *time_series_sum(const TimeSeries *series, const char *const *keys, size_t count);
