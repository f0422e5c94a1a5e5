/* bridge/foreign/mapping.h: the managed link that brings a foreign topic space's publications to a
 * local one, over the link's connection or from another bus of this process. */
#pragma once
#include "bridge/foreign/foreign_link.h"

/* Does nothing if the link has it already. */
void mapping_add(ForeignLink *foreign_link, Definition *definition);

/* Whether one of the link's mappings ends in `space`. */
bool mappings_feed(const ForeignLink *foreign_link, const Destination *space);

/* The "mappings" of the link's interest message. */
json_t *mappings_collect(const ForeignLink *foreign_link);
