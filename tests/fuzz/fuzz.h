/* tests/fuzz/fuzz.h: what each target defines. A target aborts when it finds a fault. */
#pragma once
#include "busmodel/base/base.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Takes from `input` up to the next `separator`, or all of it. */
static inline Bytes fuzz_take(Bytes *input, const char *separator)
{
    const uint8_t *end = memmem(input->data, input->size, separator, strlen(separator));
    Bytes taken = {input->data, end ? (size_t)(end - input->data) : input->size};
    size_t used = end ? taken.size + strlen(separator) : taken.size;

    *input = (Bytes){input->data + used, input->size - used};
    return taken;
}
