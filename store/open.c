#include "store/open.h"
#include "store/database/files.h"
#include "store/database/schema.h"
#include "store/postgres/driver.h"
#include "store/sqlite/driver.h"

#include <errno.h>
#include <unistd.h>

Database *database_open(const StoreOptions *options, DatabaseRole role, GError **error)
{
    if (role == DATABASE_WRITER && options->data_dir &&
        !files_make_folder(options->data_dir, error))
        return NULL;
    Database *database = options->url ? postgres_open(options->url, role, error)
                                      : sqlite_open_store(options, role, error);
    if (database != NULL)
        database->only_reads = options->only_reads;
    return database;
}

bool database_probe(const StoreOptions *options, bool *exists, GError **error)
{
    if (options->url == NULL) {
        g_autofree char *path = sqlite_store_path(options->data_dir);
        g_autofree char *log = g_strconcat(path, "-wal", NULL);
        *exists = access(path, F_OK) == 0 || errno != ENOENT || files_size(log) > 0;
        /* SQLite would delete the log of an empty file. A writer reports that damage. */
        if (files_size(path) == 0)
            return true;
    }
    g_autoptr(Database) database = database_open(options, DATABASE_READER, error);
    int64_t format;
    if (database == NULL || !schema_format(database, &store_schema, &format, error))
        return false;
    *exists = format > 0;
    return !*exists || format == store_schema.format ||
           database_fail(database, FAULT_FATAL, error,
                         "it has format %" G_GINT64_FORMAT ", from an earlier release, and a"
                         " command that only reads does not upgrade it\n"
                         "  hint: run 'busbridge store backup FILE', then start the server,"
                         " which upgrades it",
                         format);
}
