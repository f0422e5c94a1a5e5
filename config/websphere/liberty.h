/* config/websphere/liberty.h: a Liberty server's messaging configuration. */
#pragma once
#include "config/websphere/importer.h"

bool liberty_import(Importer *importer, const char *server_xml, const char *bus, GError **error);

/* server.xml with its drop-ins and includes, merged as Liberty does. Loads the variables too. */
Element *liberty_read_server(Importer *importer, const char *server_xml, GError **error);

/* Turns the roles of a messagingSecurity element into ours. */
void liberty_import_roles(Importer *importer, const Element *security, Definition *bus);

#define LIBERTY_JAKARTA "messaging|connectors|mdb-4|enterpriseBeans|jakartaee-(9|1)"

/* Whether one of the server's features starts with a match of the regular expression. */
bool liberty_has_feature(const Element *server, const char *pattern);

/* Turns the server's ldapRegistry into importer->login. Call it after the roles. */
void liberty_import_registry(Importer *importer, const Element *server, Definition *bus);
