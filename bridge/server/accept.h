/* bridge/server/accept.h: an accepted connection until its open shows whether an application or
 * another bus is at the other end. */
#pragma once
#include "bridge/server/server.h"

void server_accept(Server *server, const AcceptedClient *accepted);

/* After a change of settings: closes the anonymous clients that are no longer admitted. */
void server_review_listeners(Server *server);
