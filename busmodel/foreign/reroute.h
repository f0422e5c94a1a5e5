/* busmodel/foreign/reroute.h: keeps delivery once-only when a direct link becomes indirect.
 *
 * The sender cannot ask which of its waiting messages have arrived. So each takes its old position
 * along in ENVELOPE_REROUTED, and the bus at the end of the old link compares that with its marks.
 */
#pragma once
#include "busmodel/routing/transmission_queue.h"

/* Notes on `copy` the position that `entry` had on `xmitq`. */
void reroute_stamp(const TransmissionQueue *xmitq, uint64_t entry, const char *stable_id,
                   Message *copy);

/* Whether a message for `address` reached `bus` over its old link already. That link is ended, if
 * it is still there, so that it cannot bring the message later. */
bool reroute_has_arrived(const Bus *bus, const char *address, const Message *message);

/* The id under which it may have been sent to that foreign bus before; or NULL. */
char *reroute_stable_id(const Message *message, const char *foreign_bus);
