/* bridge/amqp/large_message_permit.h: bounds the memory of large messages on their way out. Each
 * stays whole in memory until its peer has read it, so together they get a share of `total_memory`.
 */
#pragma once
#include "bridge/amqp/connection.h"

/* Embedded in its owner, zeroed but for the two calls. */
typedef struct LargeMessagePermit {
    void (*granted)(struct LargeMessagePermit *permit); /* After permit_acquire said no. */
    void (*revoked)(struct LargeMessagePermit
                        *permit); /* It stalled while others waited. Must call permit_release. */
    int64_t progressed_at;        /* The owner sets it as bytes leave. */

    size_t bytes;
    GQueue *list; /* The network's holders or waiters; or NULL. */
    GList node;
} LargeMessagePermit;

/* Whether a message of this size may go now. If not, `granted` is called when it may. */
bool permit_acquire(Network *network, LargeMessagePermit *permit, size_t bytes);
/* Harmless when it neither holds nor waits. */
void permit_release(Network *network, LargeMessagePermit *permit);

/* Call once a loop iteration. */
void permits_grant(Network *network);
