/* store/open.h: opens the database that the options name, with the driver for its kind. */
#pragma once
#include "store/database/database.h"

/* A writer makes the data folder and, for SQLite, locks it and makes an empty file. */
Database *database_open(const StoreOptions *options, DatabaseRole role, GError **error);
