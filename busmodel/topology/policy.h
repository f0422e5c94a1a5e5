/* busmodel/topology/policy.h: a destination's attributes in the form that the hot path reads. */
#pragma once
#include "busmodel/topology/topology.h"

/* One row for each member, named as its row in attributes.c. A NUMBER is an int64_t: a number or
 * size as it is, a flag as 0 or 1, a choice as its position. A TEXT is an interned string. */
#define POLICY_MEMBERS(NUMBER, TEXT)                                                               \
    /* Applied at a send, from the route's policy. */                                              \
    NUMBER(default_priority)                                                                       \
    NUMBER(delivery_mode)                                                                          \
    NUMBER(max_depth)                                                                              \
    NUMBER(max_size)                                                                               \
    NUMBER(send_allowed)                                                                           \
    /* Applied at delivery, from the consumer's overrides and then the queue's policy. */          \
    NUMBER(max_failed_deliveries)                                                                  \
    NUMBER(redelivery_delay_seconds)                                                               \
    NUMBER(max_redelivery_delay_seconds)                                                           \
    NUMBER(acknowledge_timeout_seconds)                                                            \
    NUMBER(receive_allowed)                                                                        \
    NUMBER(receive_exclusive)                                                                      \
    NUMBER(strict_order)                                                                           \
    TEXT(exception_destination)                                                                    \
    TEXT(expiry_destination)

#define POLICY_NUMBER_MEMBER(name) int64_t name;
#define POLICY_TEXT_MEMBER(name) const char *name;
#define POLICY_NUMBER_UNSET(name) .name = -1,
#define POLICY_TEXT_UNSET(name) .name = NULL,

/* Negative numbers and NULL mean unset, so that one policy can inherit from another. */
typedef struct {
    POLICY_MEMBERS(POLICY_NUMBER_MEMBER, POLICY_TEXT_MEMBER)
} Policy;

#define POLICY_UNSET ((Policy){POLICY_MEMBERS(POLICY_NUMBER_UNSET, POLICY_TEXT_UNSET)})

Policy policy_of(const Definition *definition);

/* Fills what `policy` leaves unset. */
void policy_inherit(Policy *policy, const Policy *from);

/* The attribute table's defaults. What has none there stays unset. */
const Policy *policy_defaults(void);

/* What is set, typed as a definition's attributes are. */
json_t *policy_to_json(const Policy *policy);
