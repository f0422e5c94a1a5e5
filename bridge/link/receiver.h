/* bridge/link/receiver.h: the receiving end of a once-only link: a peer's lane, or our mapping. */
#pragma once
#include "bridge/link/link.h"

/* Answers a peer's attach of a lane for `address`. */
bool receiver_serve_lane(Peer *peer, pn_link_t *link, const char *address, GError **error);

/* Attaches for `duty`, which hears of it through duty_opened and duty_ended. */
void receiver_attach_mapping(Duty *duty, const char *remote, const char *local);

/* Queues bytes that are no valid message on the exception destination, as a message's body. */
void receiver_keep_malformed(Bus *bus, const char *address, Bytes bytes, const GError *error);
