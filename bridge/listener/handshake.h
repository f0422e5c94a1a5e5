/* bridge/listener/handshake.h: one accepted client, from its first byte until the acceptor admits
 * it. */
#pragma once
#include "bridge/listener/acceptor.h"

/* What the handshakes of an acceptor share. */
typedef struct {
    struct event_base *base;
    const Broker *broker;
    Logins *logins;
    AcceptorCalls calls;
    GQueue handshakes; /* Oldest first. */
} PendingLogins;

/* Takes `stream`. `listener` is one of `listeners`, which it refs. */
void handshake_start(PendingLogins *pending, Stream *stream, GPtrArray *listeners,
                     const ListenerSettings *listener);

/* Drops the oldest handshake if it began `age` microseconds ago or earlier. */
bool handshake_drop_oldest(PendingLogins *pending, int64_t age);
