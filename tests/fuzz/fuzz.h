/* tests/fuzz/fuzz.h: what each target defines. A target aborts when it finds a fault. */
#pragma once
#include "busmodel/base/base.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
