/* bridge/admin/publish.h: publishes for an operator, and fails rather than discard a message. */
#pragma once
#include "bridge/admin/call.h"
#include "busmodel/routing/route.h"

/* Resolves `address` for the caller as a sender. */
Route *admin_publish_route(const AdminCall *call, Bus *bus, const char *address, GError **error);

/* Publishes `message`, which nothing has queued. Unlike a sender's publish, it fails where no
 * subscription would take the message. */
bool admin_publish(Route *route, Message *message, GError **error);

/* The message that `encoded` holds, if it is valid and within the limits. */
Message *admin_parse_message(const Broker *broker, Bytes encoded, GError **error);

/* Whether a message may be so large. */
bool admin_check_size(const Broker *broker, uint64_t size, GError **error);
