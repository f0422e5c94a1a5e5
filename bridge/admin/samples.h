/* bridge/admin/samples.h: samples each bus and destination while HTTP is on, for the console's
 * charts. */
#pragma once
#include "bridge/admin/runtime.h"

typedef struct Samples Samples;

Samples *samples_new(const Runtime *runtime);
void samples_free(Samples *samples);

/* The last hour as [{"time", "depth", "in", "out"}], summed over definitions with these keys.
 * `samples` may be NULL. */
json_t *samples_describe(const Samples *samples, const char *const *keys, size_t count);

#define PARAMETER_SAMPLES                                                                          \
    {                                                                                              \
        .name = "samples", .type = PARAMETER_FLAG                                                  \
    }
