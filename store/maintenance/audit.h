/* store/maintenance/audit.h: reads a whole store and checks that its rows agree with each other. */
#pragma once
#include "store/database/database.h"
#include "store/maintenance/maintenance.h"

/* Within a transaction that the caller has begun. */
bool audit_database(Database *database, StoreContents *contents, GError **error);
