/* store/history/filter.h: a Bloom filter of keys. It never misses one that it was given, and lets
 * about one in 200 others through. Part of the stored format. */
#pragma once
#include "busmodel/base/base.h"

uint64_t filter_hash(Bytes key);
/* From an array of such hashes. */
GBytes *filter_build(const GArray *hashes);
bool filter_may_hold(Bytes filter, Bytes key);
