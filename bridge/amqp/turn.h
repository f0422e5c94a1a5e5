/* bridge/amqp/turn.h: bounds the memory of large messages on their way out. Each stays whole in
 * memory until its peer has read it, so together they get a share of `total_memory`. */
#pragma once
#include "bridge/amqp/connection.h"

/* Embedded in its owner, zeroed but for the two calls. */
typedef struct Turn {
    void (*granted)(struct Turn *turn); /* After turn_take said no. */
    void (*revoked)(struct Turn *turn); /* It stalled while others waited. Must call turn_end. */
    int64_t progressed_at;              /* The owner sets it as bytes leave. */

    size_t bytes;
    GQueue *list; /* The network's holders or waiters; or NULL. */
    GList link;
} Turn;

/* Whether a message of this size may go now. If not, the turn waits. */
bool turn_take(Network *network, Turn *turn, size_t bytes);
/* Harmless when it neither holds nor waits. */
void turn_end(Network *network, Turn *turn);

/* Call once a loop turn. */
void turns_advance(Network *network);
