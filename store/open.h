/* store/open.h: opens the database that the options name, with the driver for its kind. */
#pragma once
#include "store/database/database.h"

/* A writer makes the data folder and, for SQLite, locks it and makes an empty file. */
Database *database_open(const StoreOptions *options, DatabaseRole role, GError **error);

/* Looks, without writing, whether the store exists. Fails if it would have to be migrated. */
bool database_probe(const StoreOptions *options, bool *exists, GError **error);
