#include "busmodel/base/time_series.h"

enum { SPAN_MS = 3600 * 1000 };

/* Holds from its sample until the next change. */
typedef struct {
    uint32_t sample, depth;
    float in, out;
} Change;

typedef struct {
    Reading last;
    uint32_t last_sample;
    GArray *changes;
} Track;

struct TimeSeries {
    GArray *times;  /* Of each sample that is kept, as int64_t. */
    uint32_t first; /* The number of the first of them. */
    GHashTable *tracks;
};

static void track_free(void *data)
{
    Track *track = data;
    g_array_unref(track->changes);
    g_free(track);
}

TimeSeries *time_series_new(void)
{
    TimeSeries series = {.times = g_array_new(false, false, sizeof(int64_t)),
                         .tracks = name_table_new(g_free, track_free)};
    return g_memdup2(&series, sizeof series);
}

void time_series_free(TimeSeries *series)
{
    g_array_unref(series->times);
    g_hash_table_unref(series->tracks);
    g_free(series);
}

static uint32_t newest(const TimeSeries *series)
{
    return series->first + series->times->len - 1;
}

static int64_t time_of(const TimeSeries *series, uint32_t sample)
{
    return g_array_index(series->times, int64_t, sample - series->first);
}

static gboolean is_gone(void *key, void *track, void *series)
{
    return ((Track *)track)->last_sample != newest(series);
}

void time_series_advance(TimeSeries *series, int64_t now)
{
    g_hash_table_foreach_remove(series->tracks, is_gone, series);
    g_array_append_val(series->times, now);
    for (; now - time_of(series, series->first) > SPAN_MS; series->first++)
        g_array_remove_index(series->times, 0);
}

/* A counter falls when a queue is deleted. */
static float rate(const TimeSeries *series, uint64_t count, uint64_t before)
{
    if (series->times->len < 2 || count <= before)
        return 0;
    int64_t passed = time_of(series, newest(series)) - time_of(series, newest(series) - 1);
    return (float)(count - before) * 1000 / (float)MAX(passed, 1);
}

void time_series_put(TimeSeries *series, const char *key, Reading reading)
{
    Track *track = g_hash_table_lookup(series->tracks, key);
    if (track == NULL) {
        if (reading.depth == 0 && reading.enqueued == 0 && reading.dequeued == 0)
            return;
        track = g_new0(Track, 1);
        track->changes = g_array_new(false, false, sizeof(Change));
        g_hash_table_insert(series->tracks, g_strdup(key), track);
    }
    GArray *changes = track->changes;
    Change change = {newest(series), MIN(reading.depth, UINT32_MAX),
                     rate(series, reading.enqueued, track->last.enqueued),
                     rate(series, reading.dequeued, track->last.dequeued)};
    Change before = changes->len ? g_array_index(changes, Change, changes->len - 1) : (Change){0};
    if (change.depth != before.depth || change.in != before.in || change.out != before.out)
        g_array_append_val(changes, change);
    while (changes->len > 1 && g_array_index(changes, Change, 1).sample <= series->first)
        g_array_remove_index(changes, 0);
    track->last = reading;
    track->last_sample = newest(series);
}

static void add_track(const TimeSeries *series, const Track *track, GArray *points)
{
    Change current = {0};
    for (guint i = 0, next = 0; i < points->len; i++) {
        while (next < track->changes->len &&
               g_array_index(track->changes, Change, next).sample <= series->first + i)
            current = g_array_index(track->changes, Change, next++);
        Point *point = &g_array_index(points, Point, i);
        point->depth += current.depth;
        point->in += current.in;
        point->out += current.out;
    }
}

GArray *time_series_sum(const TimeSeries *series, const char *const *keys, size_t count)
{
    GArray *points = g_array_new(false, false, sizeof(Point));
    for (guint i = 0; i < series->times->len; i++) {
        Point point = {.age = time_of(series, newest(series)) - time_of(series, series->first + i)};
        g_array_append_val(points, point);
    }
    for (size_t i = 0; i < count; i++) {
        const Track *track = g_hash_table_lookup(series->tracks, keys[i]);
        if (track)
            add_track(series, track, points);
    }
    return points;
}
