/* config/websphere/adapter.h: Liberty's JMS resources as Liberty XML for the resource adapter. */
#pragma once
#include "config/websphere/importer.h"

/* `element` is a factory, destination or activation specification, and `properties` is its
 * properties.wasJms. `address` is that of a destination, and NULL for the others. */
void adapter_add_resource(Importer *importer, const Element *element, const Element *properties,
                          const char *address);

/* Puts the features and the adapter itself around the resources. Call it last. */
void adapter_finish(Importer *importer, const Element *server);
