/* bridge/foreign/reply_queue.h: a temporary queue on a third-party broker, whose messages go to one
 * reply address here. It is made for the first request that needs it, and ends with the connection,
 * with that address, or after an hour without use. */
#pragma once
#include "bridge/foreign/foreign_link.h"

/* False while the broker has yet to answer. `remote` is then its address for the queue, or NULL if
 * it makes none; borrowed until the event loop next runs. */
bool reply_queue_for(ForeignLink *foreign_link, const char *local, const char **remote);
