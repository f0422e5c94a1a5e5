/* config/websphere/side_by_side.h: the start of a migration, in which the old bus still hosts every
 * destination and the JMS connector joins the two. */
#pragma once
#include "config/websphere/importer.h"

/* Adds its old self to each bus, as the foreign bus `name`; or NAME-BUS if there are several. */
bool side_by_side_link(Importer *importer, const char *name, GError **error);

/* The settings of each bus's connector, by the name of their file. */
json_t *side_by_side_settings(const Importer *importer, const char *name);

/* What the connector needs in the Liberty server that was imported; NULL for a cell. */
char *side_by_side_liberty(const Importer *importer);
