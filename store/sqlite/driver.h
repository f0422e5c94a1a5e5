/* store/sqlite/driver.h: the store as one SQLite file in the data folder. */
#pragma once
#include "store/database/database.h"

Database *sqlite_open_store(const StoreOptions *options, DatabaseRole role, GError **error);

/* A backup to read; or, for a writer, a draft to fill, which has no journal. */
Database *sqlite_open_file(const char *path, DatabaseRole role, GError **error);

/* Checks the file's own structure, reading every page. */
bool sqlite_check_pages(Database *database, GError **error);

/* Writes a whole store into a draft. */
typedef bool SqliteFill(void *context, Database *temporary, GError **error);

/* Makes a file that appears at `path` only once it is whole and synced. `fill` may be NULL. */
bool sqlite_make_file(const char *path, SqliteFill *fill, void *context, GError **error);

/* The same for the store in a folder that the caller has locked. With `keep_old`, what was there
 * stays under another name. */
bool sqlite_replace_store(const char *data_dir, bool keep_old, SqliteFill *fill, void *context,
                          GError **error);

char *sqlite_store_path(const char *data_dir);

char *sqlite_bodies_path(const char *store_path);

/* Runs an INSERT, which does nothing if the key is taken. */
bool sqlite_insert_unless_present(Database *database, const char *sql, Values row, GError **error);
