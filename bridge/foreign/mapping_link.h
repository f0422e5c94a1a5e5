/* bridge/foreign/mapping_link.h: the managed link that brings a foreign topic space's publications
 * to a local one. */
#pragma once
#include "bridge/foreign/managed_link.h"

/* Adds those that the link lacks. */
void mapping_links_add(ForeignLink *foreign_link);

/* The one for the mapping of that foreign topic space; or NULL. */
ManagedLink *mapping_link_find(const ForeignLink *foreign_link, const char *remote);
