/* bridge/link/reroute.h: empties the lanes of a foreign bus that has been given a next hop. */
#pragma once
#include "busmodel/forward.h"

/* Moves a bounded number of messages to the lanes that they would take now. Returns whether that
 * was all of them. */
bool reroute_some(ForeignBus *foreign);
