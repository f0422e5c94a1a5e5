/* bridge/foreign/receiver.h: the receiving end of a once-only link: a peer's transmission queue, or
 * our mapping. */
#pragma once
#include "bridge/foreign/foreign_link.h"

/* Answers a peer's attach of a transmission queue for `address`. */
bool receiver_serve_xmitq(Peer *peer, const Attach *attach, const char *address, GError **error);

/* Attaches for `managed`, which hears of it through managed_link_opened and managed_link_ended. */
void receiver_attach_mapping(ManagedLink *managed, const char *remote, const char *local);

/* Queues bytes that are no valid message on the exception destination, as a message's body. */
void receiver_keep_malformed(Bus *bus, const char *address, Bytes bytes, const GError *error);
