/* bridge/admin/placing.h: puts messages where an operator says, and never nowhere. */
#pragma once
#include "bridge/admin/call.h"
#include "busmodel/route.h"

/* Resolves `address` for the caller as a sender. */
Route *placing_route(const AdminCall *call, Bus *bus, const char *address, GError **error);

/* Publishes `message`, which nothing has queued. Unlike a sender's publish, it fails where no
 * subscription would take the message. */
bool placing_publish(Route *route, Message *message, GError **error);
