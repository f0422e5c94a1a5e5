/* config/websphere/cell.h: the buses in a traditional WebSphere cell's configuration folder. */
#pragma once
#include "config/websphere/importer.h"

bool cell_import(Importer *importer, const char *folder, GError **error);

/* Whether a file of this name belongs to a bus of a cell. */
bool cell_is_bus_file(const char *path);

/* One object of a resources.xml. */
void cell_import_resources(Importer *importer, const Element *adapter);

/* Whether an element's xmi:type is `type`, whatever its namespace prefix. */
bool cell_has_type(const Element *element, const char *type);

/* Takes queue depths and IBM MQ links from `engines`, all the cell's SIBMessagingEngine elements.
 */
void cell_import_engines(Importer *importer, const GPtrArray *engines);

/* Turns the roles of a SIBAuthSpace element into ours. */
void cell_import_roles(Importer *importer, const Element *space, Definition *bus);
