/* bridge/base/clock.h: the clocks, in the unit that the model uses. */
#pragma once
#include "busmodel/base/base.h"

static inline int64_t epoch_ms(void)
{
    return g_get_real_time() / 1000;
}

static inline int64_t monotonic_ms(void)
{
    return g_get_monotonic_time() / 1000;
}

static inline Clock clock_now(void)
{
    return (Clock){.wall = epoch_ms(), .monotonic = monotonic_ms()};
}
