/* store/checksum.h: finds accidental damage, at the speed of a copy. Part of the stored format. */
#pragma once
#include "busmodel/base/base.h"

/* A change within any one aligned 8 bytes always changes the result. */
uint64_t checksum_bytes(uint64_t seed, Bytes bytes);
uint64_t checksum_number(uint64_t seed, uint64_t number);
