/* bridge/link/mapping.h: the duty that brings a foreign topic space's publications to a local one,
 * over the link's connection or from another bus of this process. */
#pragma once
#include "bridge/link/link.h"

/* Does nothing if the link has it already. */
void mapping_add(Link *link, Definition *definition);

/* Whether one of the link's mappings ends in `space`. */
bool mappings_feed(const Link *link, const Destination *space);

/* The "mappings" of the link's interest message. */
json_t *mappings_collect(const Link *link);
