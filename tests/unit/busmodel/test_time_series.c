#include "busmodel/base/time_series.h"
#include <criterion/criterion.h>

enum { MINUTE = 60000 };

static void expect_point(const GArray *points, guint index, Point want)
{
    const Point *got = &g_array_index(points, Point, index);
    cr_expect(got->age == want.age && got->depth == want.depth && got->in == want.in &&
                  got->out == want.out,
              "point %u: depth %ju, in %g, out %g", index, (uintmax_t)got->depth, got->in,
              got->out);
}

Test(time_series, keeps_an_hour_and_sums_keys)
{
    TimeSeries *series = time_series_new();
    for (uint64_t minute = 0; minute <= 90; minute++) {
        time_series_advance(series, (int64_t)minute * MINUTE);
        time_series_put(series, "idle", (Reading){.depth = 1000});
        time_series_put(series, "busy", (Reading){minute * 60, minute * 180, minute * 120});
    }
    g_autoptr(GArray) points = time_series_sum(series, (const char *[]){"idle", "busy", "no"}, 3);

    cr_assert_eq(points->len, 61);
    expect_point(points, 0, (Point){60L * MINUTE, 1000 + 30 * 60, 3, 2});
    expect_point(points, 60, (Point){0, 1000 + 90 * 60, 3, 2});
    time_series_free(series);
}

Test(time_series, a_deleted_key_starts_afresh)
{
    TimeSeries *series = time_series_new();
    time_series_advance(series, 0);
    time_series_put(series, "q", (Reading){500, 500, 0});
    time_series_advance(series, 1000);
    time_series_advance(series, 2000);
    time_series_put(series, "q", (Reading){4, 4, 0});
    g_autoptr(GArray) points = time_series_sum(series, (const char *[]){"q"}, 1);

    expect_point(points, 0, (Point){.age = 2000});
    expect_point(points, 2, (Point){0, 4, 4, 0});
    time_series_free(series);
}
