/* bridge/listener/accepting.h: what a listening socket does as file descriptors run out. */
#pragma once
#include "busmodel/base/base.h"
#include <event2/listener.h>

/* Whether a client may keep `socket`: some descriptors stay free for the store, links and commands.
 * If not, it logs a refusal on `where`. */
bool accept_has_room(int socket, const char *where);

/* Leaves newcomers in the backlog for a moment. After a failed accept, the loop would spin. */
void accept_pause(struct evconnlistener *listener);
/* Call it before such a listener is freed. */
void accept_cancel_pause(struct evconnlistener *listener);
