/* store/history/filter.h: a Bloom filter of keys. It never misses one that it was given, and lets
 * about one in 200 others through. Part of the stored format. */
#pragma once
#include "busmodel/base/base.h"

uint64_t filter_hash(Bytes key);
GBytes *filter_build(const uint64_t *hashes, size_t count);
bool filter_may_hold(Bytes filter, Bytes key);
