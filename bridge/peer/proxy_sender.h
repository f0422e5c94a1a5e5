/* bridge/peer/proxy_sender.h: sends a proxy subscription to the bus whose subscribers it stands
 * for. */
#pragma once
#include "bridge/peer/peer.h"

/* Answers a peer's attach of a mapping. */
bool proxy_serve(Peer *peer, const Attach *attach, GError **error);
