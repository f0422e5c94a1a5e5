/* bridge/login/throttle.h: an allowance for each key, which refills at a steady rate. Times are
 * monotonic microseconds. Keys whose allowance is whole again are forgotten. */
#pragma once
#include "busmodel/base/base.h"

typedef struct Throttle Throttle;

/* A key may be charged `burst` times at once, and then once each `interval`. */
Throttle *throttle_new(int burst, int64_t interval);
void throttle_free(Throttle *throttle);

bool throttle_allows(const Throttle *throttle, const char *key, int64_t now);
void throttle_charge(Throttle *throttle, const char *key, int64_t now);
void throttle_refund(Throttle *throttle, const char *key);

size_t throttle_size(const Throttle *throttle); /* Keys remembered. */
