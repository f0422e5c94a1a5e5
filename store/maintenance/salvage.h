/* store/maintenance/salvage.h: gathers the rows that are left of a damaged SQLite store. */
#pragma once
#include "store/maintenance/maintenance.h"

/* Fills `draft`, an empty store in a transaction. Records and refs in it pass their checksums, but
 * parts may not, and the tables need not agree. */
bool salvage_rows(const char *path, Database *draft, StoreLosses *losses, GError **error);
