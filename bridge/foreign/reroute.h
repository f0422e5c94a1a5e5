/* bridge/foreign/reroute.h: empties the transmission queues of a foreign bus that has been given a
 * next hop. */
#pragma once
#include "busmodel/foreign/forward.h"

/* Moves a bounded number of messages to the transmission queues that they would take now. Returns
 * whether that was all of them. */
bool reroute_some(ForeignBus *foreign);
