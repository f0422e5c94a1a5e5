/* config/websphere/side_by_side.h: the start of a migration, in which the old bus still hosts every
 * destination and the JMS connector joins the two. */
#pragma once
#include "config/websphere/importer.h"

/* Adds the old bus to the importer's one bus, as the foreign bus `name`. */
bool side_by_side_link(Importer *importer, const char *name, GError **error);

char *side_by_side_settings(const Importer *importer, const char *name);

/* What the connector needs in the Liberty server that was imported; NULL for a cell. */
char *side_by_side_liberty(const Importer *importer);
