/* busmodel/topology/policy.h: a destination's attributes in the form that the hot path reads. */
#pragma once
#include "busmodel/topology/topology.h"

/* Negative numbers and NULL mean unset, so that one policy can inherit from another. */
typedef struct {
    int64_t default_priority;
    int64_t delivery_mode; /* A DeliveryMode. */
    int64_t max_depth;
    int64_t max_failed_deliveries;
    int64_t send_allowed, receive_allowed, receive_exclusive, strict_order;
    const char *exception_destination; /* Interned. */
} Policy;

#define POLICY_UNSET ((Policy){-1, -1, -1, -1, -1, -1, -1, -1, NULL})

Policy policy_of(const Definition *definition);

/* Fills what `policy` leaves unset. */
void policy_inherit(Policy *policy, const Policy *from);

/* The attribute table's defaults. max_depth stays unset. */
const Policy *policy_defaults(void);
