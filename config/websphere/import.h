/* config/websphere/import.h: turns WebSphere's messaging configuration into busbridge's. */
#pragma once
#include "busmodel/base/base.h"

#include <jansson.h>

typedef struct {
    char *yaml;    /* A whole configuration file, which loads as it is. */
    char *jndi;    /* A jndi.properties for Qpid JMS, with the same JNDI names. */
    char *adapter; /* Liberty XML that points those names at the adapter; NULL for a cell. */
    /* Lines "FILE:LINE: note: …", safe to print, one for each thing not carried over. */
    char *notes;
    /* Side by side: the connector's settings and, for Liberty, its XML. Otherwise NULL. */
    json_t *connector_settings; /* By the name of each file. */
    char *connector_xml;
} Import;

/* `path` is a Liberty server.xml, its server folder, or a traditional cell folder. `bus` names
 * Liberty's one bus; NULL keeps `defaultBus`. `side_by_side`, unless NULL, names the old bus
 * for the start of a migration. Reads local files only. */
Import *import_websphere(const char *path, const char *bus, const char *side_by_side,
                         GError **error);
void import_free(Import *import);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Import, import_free)
