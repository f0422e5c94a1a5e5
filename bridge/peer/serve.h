/* bridge/peer/serve.h: answers the links that a peer attaches. */
#pragma once
#include "bridge/peer/peer.h"

bool peer_serve(Peer *peer, const Attach *attach, GError **error);
