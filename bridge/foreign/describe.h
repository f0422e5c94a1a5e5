/* bridge/foreign/describe.h: a link's state, for `link list`, `status`, metrics and the console.
 * `running` is false when no server runs. */
#pragma once
#include "busmodel/bus/bus.h"

typedef enum {
    LINK_UP,
    LINK_CONNECTING,
    LINK_DOWN,
    LINK_WAITING, /* For the foreign side to connect. */
    LINK_STOPPED,
    LINK_INDIRECT,
    LINK_OFFLINE,
} LinkState;

LinkState link_state(const ForeignBus *foreign, bool running);
const char *link_state_name(LinkState state);

/* Whether the foreign bus may have messages that wait on `xmitq` and are not in flight. */
bool link_may_have_delivered(const TransmissionQueue *xmitq);

/* What `link show` prints. */
json_t *link_describe(const ForeignBus *foreign, bool running);

/* Sentences on all that needs attention, in a running server. */
GPtrArray *link_problems(const ForeignBus *foreign);
