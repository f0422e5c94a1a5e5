#include "store/open.h"
#include "store/database/files.h"
#include "store/postgres/driver.h"
#include "store/sqlite/driver.h"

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
