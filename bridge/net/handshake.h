/* bridge/net/handshake.h: one accepted client, from its first byte until the gate admits it. */
#pragma once
#include "bridge/net/gate.h"

/* What the handshakes of a gate share. */
typedef struct {
    struct event_base *base;
    const Broker *broker;
    Logins *logins;
    GateCalls calls;
    GQueue handshakes; /* Oldest first. */
} Lobby;

/* Takes `stream`. `listener` is one of `listeners`, which it refs. */
void handshake_start(Lobby *lobby, Stream *stream, GPtrArray *listeners,
                     const ListenerSettings *listener);

/* Drops the oldest handshake if it began `age` microseconds ago or earlier. */
bool handshake_drop_oldest(Lobby *lobby, int64_t age);
