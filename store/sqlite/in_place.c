/* store/sqlite/in_place.c: notices when the writer's open files are no longer the store.
 *
 * Writes and syncs to a file that was deleted, moved or emptied all succeed. */
#include "store/sqlite/connection.h"

bool sqlite_watch_files(Sqlite *sqlite, GError **error)
{
    Database *database = &sqlite->base;
    g_autofree char *log = g_strconcat(database->name, "-wal", NULL);
    int64_t ignored; /* The first read opens the log. */
    return database_numbers(database, "PRAGMA schema_version", NO_VALUES, &ignored, error) &&
           files_watch(&database->files, database->name, error) &&
           files_watch(&database->files, log, error);
}

/* Reads through SQLite's own descriptor: closing another would drop its locks. */
static bool has_header(Sqlite *sqlite, int which)
{
    sqlite3_file *file = NULL;
    uint8_t first = 0;
    sqlite3_file_control(sqlite->handle, NULL, which, &file);
    file->pMethods->xRead(file, &first, 1, 0);
    return first != 0;
}

bool sqlite_check_in_place(Sqlite *sqlite, GError **error)
{
    Database *database = &sqlite->base;
    if (sqlite->lock_fd < 0)
        return true;
    if (!has_header(sqlite, SQLITE_FCNTL_FILE_POINTER) ||
        (sqlite->log_pages > 0 && !has_header(sqlite, SQLITE_FCNTL_JOURNAL_POINTER))) {
        sqlite->may_checkpoint = false;
        return database_fail(database, FAULT_FATAL, error,
                             "it or its log was emptied while in use, so nothing more is accepted");
    }
    const char *displaced = files_find_displaced(&database->files);
    if (displaced == NULL)
        return true;
    /* If only the log has gone, this saves what it held. */
    sqlite3_wal_checkpoint_v2(sqlite->handle, NULL, SQLITE_CHECKPOINT_PASSIVE, NULL, NULL);
    return database_fail(database, FAULT_FATAL, error,
                         "%s was deleted, moved or replaced while in use, so nothing more is"
                         " accepted",
                         displaced);
}
