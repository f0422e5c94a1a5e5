/* config/websphere/cell.h: the buses in a traditional WebSphere cell's configuration folder. */
#pragma once
#include "config/websphere/importer.h"

bool cell_import(Importer *importer, const char *folder, GError **error);

/* Whether a file of this name belongs to a bus of a cell. */
bool cell_is_bus_file(const char *path);

/* One object of a resources.xml. */
void cell_import_resources(Importer *importer, const Element *adapter);
