/* busmodel/foreign/reroute.h: keeps delivery once-only when a direct link becomes indirect.
 *
 * Some waiting messages may have arrived already. Where they are for a bridge that checks stamps,
 * each takes its old position along in ENVELOPE_REROUTED, and that bridge compares it with its
 * marks. Otherwise they wait, and the former link stays until it has brought the marks,
 * or has sent them again to a broker that drops repeats. */
#pragma once
#include "busmodel/routing/transmission_queue.h"

#define RECORD_FORMER "link-former"

/* Gives a foreign bus its definition, and the profile and mode of the link that it then needs. */
void reroute_define(ForeignBus *foreign, Definition *definition);
/* Ends a former link that has no work left, and returns whether it did. */
bool reroute_release(ForeignBus *foreign);

/* Whether its messages are to take another route, and may do so now. */
bool reroute_is_due(const TransmissionQueue *xmitq);
/* How many messages wait for the former link. */
uint64_t reroute_count_waiting(const ForeignBus *foreign);
/* Lets them go without. */
void reroute_give_up(ForeignBus *foreign);

/* Notes on `copy` the position that `entry` had on `xmitq`. */
void reroute_stamp(const TransmissionQueue *xmitq, uint64_t entry, const char *stable_id,
                   Message *copy);

/* Whether a message from `sender` for `address` reached `bus` over its old link already. That link
 * is ended, if it is still there, so that it cannot bring the message later. */
bool reroute_has_arrived(const Bus *bus, const char *sender, const char *address,
                         const Message *message);

/* The id under which it may have been sent to that foreign bus before; or NULL. */
char *reroute_stable_id(const Message *message, const char *foreign_bus);
