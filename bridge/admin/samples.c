#include "bridge/admin/samples.h"
#include "bridge/admin/stats.h"
#include "bridge/base/clock.h"
#include "busmodel/base/time_series.h"

enum { INTERVAL_MAX_SECONDS = 30 };

struct Samples {
    const Runtime *runtime;
    struct event *timer;
    TimeSeries *series;
    int64_t taken_at; /* Of the newest, in epoch milliseconds. */
};

static void put(Samples *samples, const Definition *definition, const Stats *stats)
{
    time_series_put(samples->series, definition->key,
                    (Reading){stats->values[STAT_DEPTH], stats->values[STAT_ENQUEUED],
                              stats->values[STAT_DEQUEUED]});
}

static void take_sample(Samples *samples, const Broker *broker)
{
    g_autoptr(GHashTable) totals = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    samples->taken_at = epoch_ms();
    time_series_advance(samples->series, g_get_monotonic_time() / 1000);

    EACH_VALUE (Bus, bus, broker_buses(broker))
        g_hash_table_insert(totals, bus, g_new0(Stats, 1));
    EACH_VALUE (Queue, queue, broker_queues(broker))
        stats_add(g_hash_table_lookup(totals, queue->bus), queue);
    EACH_VALUE (Bus, bus, broker_buses(broker)) {
        stats_add_retired(g_hash_table_lookup(totals, bus), bus);
        put(samples, bus->definition, g_hash_table_lookup(totals, bus));
        EACH_VALUE (Destination, destination, bus->destinations) {
            Stats stats = stats_of_destination(destination);
            if (destination->definition)
                put(samples, destination->definition, &stats);
        }
    }
}

/* A young process samples more often, so that its charts have a shape. */
static void on_timer(evutil_socket_t unused, short what, void *context)
{
    Samples *samples = context;
    const Runtime *runtime = samples->runtime;
    if (runtime->broker && runtime->settings->http.host)
        take_sample(samples, runtime->broker);
    int64_t uptime = (epoch_ms() - runtime->started) / 1000;
    evtimer_add(samples->timer,
                &(struct timeval){.tv_sec = CLAMP(uptime / 10, 1, INTERVAL_MAX_SECONDS)});
}

Samples *samples_new(const Runtime *runtime)
{
    Samples *samples = g_new(Samples, 1);
    *samples = (Samples){.runtime = runtime,
                         .timer = evtimer_new(runtime->base, on_timer, samples),
                         .series = time_series_new()};
    evtimer_add(samples->timer, &(struct timeval){.tv_sec = 1});
    return samples;
}

void samples_free(Samples *samples)
{
    event_free(samples->timer);
    time_series_free(samples->series);
    g_free(samples);
}

json_t *samples_describe(const Samples *samples, const char *const *keys, size_t count)
{
    json_t *rows = json_array();
    g_autoptr(GArray) points = samples ? time_series_sum(samples->series, keys, count) : NULL;
    for (guint i = 0; points && i < points->len; i++) {
        const Point *point = &g_array_index(points, Point, i);
        json_array_append_new(
            rows, json_pack("{sI sI sf sf}", "time", (json_int_t)samples->taken_at - point->age,
                            "depth", (json_int_t)point->depth, "in", point->in, "out", point->out));
    }
    return rows;
}
