/* bridge/base/clock.h: the wall clock, in the unit that the model uses. */
#pragma once
#include <glib.h>
#include <stdint.h>

static inline int64_t epoch_ms(void)
{
    return g_get_real_time() / 1000;
}
