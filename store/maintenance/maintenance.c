/* store/maintenance/maintenance.c: backup, restore and copy are all one copy of rows between
 * databases. */
#include "store/maintenance/maintenance.h"
#include "store/database/body_file.h"
#include "store/maintenance/repair.h"
#include "store/maintenance/salvage.h"
#include "store/open.h"
#include "store/parts.h"

#include "store/database/checksum.h"
#include "store/database/files.h"
#include "store/database/schema.h"
#include "store/maintenance/audit.h"
#include "store/sqlite/driver.h"

#include <unistd.h>

typedef struct {
    Database *source; /* In a transaction. */
    StoreContents *contents;
} StoreCopy;

/* Takes `opened`, which may be NULL, and begins a transaction on the store in it, of any format. */
static Database *begin_reading(Database *opened, GError **error)
{
    g_autoptr(Database) database = opened;
    int64_t format;
    if (database != NULL && database->bodies != NULL)
        body_file_pin(database->bodies);
    if (database == NULL || !database->driver->begin(database, error) ||
        !schema_format(database, &store_schema, &format, error))
        return NULL;
    if (format == 1)
        g_clear_pointer(&database->bodies, body_file_close);
    if (format > 0)
        return g_steal_pointer(&database);
    database_fail(database, FAULT_FATAL, error, "the database holds no store");
    return NULL;
}

static Database *read_store(const StoreOptions *options, GError **error)
{
    return begin_reading(database_open(options, DATABASE_READER, error), error);
}

static Database *read_backup(const char *file, GError **error)
{
    return begin_reading(sqlite_open_file(file, DATABASE_READER, error), error);
}

/* Keeps servers away until it is closed. */
static Database *own_store(const StoreOptions *options, GError **error)
{
    g_autoptr(Database) database = database_open(options, DATABASE_WRITER, error);
    bool owned = false;
    if (database == NULL || !database->driver->claim(database, &owned, error))
        return NULL;
    if (!owned) {
        bus_fail(error, BUS_ERROR_IN_USE, "store %s is in use by another process", database->name);
        return NULL;
    }
    return schema_upgrade(database, &store_schema, error) ? g_steal_pointer(&database) : NULL;
}

typedef struct {
    uint64_t digest;
    Database *target; /* NULL to take only the digest. */
    const Table *table;
} Pass;

static bool pass_row(void *context, Values row, GError **error)
{
    Pass *pass = context;
    uint64_t digest = 0;
    for (int i = 0; i < row.count; i++)
        digest = checksum_bytes(
            checksum_bytes(digest, row.at[i].bytes) + (uint64_t)row.at[i].number, (Bytes){0});
    pass->digest += digest; /* So that the order of rows does not matter. */
    return pass->target == NULL || database_run(pass->target, pass->table->insert, row, error);
}

static bool copy_table(Database *source, Database *target, const Table *table, GError **error)
{
    Pass read = {.target = target, .table = table}, written = {0};
    int64_t format;
    if (!database_run(target, table->clear, NO_VALUES, error) ||
        !source->driver->get_format(source, &format, error) ||
        (format >= table->since &&
         !database_query(source, table->select, NO_VALUES, pass_row, &read, error)) ||
        (table == &schema_tables[TABLE_PARTS] &&
         !parts_each_extent(source, pass_row, &read, error)) ||
        !database_query(target, table->select, NO_VALUES, pass_row, &written, error))
        return false;
    return read.digest == written.digest ||
           database_fail(target, FAULT_FATAL, error, "what it holds differs from what was written");
}

static bool copy_to_database(void *context, Database *target, GError **error)
{
    StoreCopy *copy = context;
    if (!audit_database(copy->source, copy->contents, error))
        return false;
    bool ok = target->driver->begin(target, error);
    for (int i = 0; ok && i < TABLE_COUNT; i++)
        ok = copy_table(copy->source, target, &schema_tables[i], error);
    return database_finish(target, ok, error);
}

static bool require_empty(Database *database, GError **error)
{
    int64_t used = false;
    if (!database_numbers(database,
                          "SELECT EXISTS (SELECT 1 FROM records) OR EXISTS (SELECT 1 FROM holds)",
                          NO_VALUES, &used, error))
        return false;
    return !used || bus_fail(error, BUS_ERROR_NOT_ALLOWED,
                             "store %s is not empty, and all that it holds would be replaced",
                             database->name);
}

static bool copy_to_postgres(StoreCopy *copy, const StoreOptions *to, bool replace, GError **error)
{
    g_autoptr(Database) target = own_store(to, error);
    return target && (replace || require_empty(target, error)) &&
           copy_to_database(copy, target, error);
}

/* Sets `keep` for a store that cannot be read, from which somebody may yet salvage messages. */
static bool may_replace_file(const StoreOptions *to, bool replace, bool *keep, GError **error)
{
    g_autofree char *path = sqlite_store_path(to->data_dir);
    *keep = true;
    if (!g_file_test(path, G_FILE_TEST_EXISTS))
        return true;
    g_autoptr(Database) old = read_store(to, NULL);
    if (!replace)
        return old ? (*keep = false, require_empty(old, error))
                   : bus_fail(error, BUS_ERROR_NOT_ALLOWED,
                              "store %s cannot be read, and would be replaced", path);
    StoreContents ignored;
    *keep = old == NULL || !audit_database(old, &ignored, NULL);
    return true;
}

static bool copy_to_sqlite(StoreCopy *copy, const StoreOptions *to, bool replace, GError **error)
{
    int lock_fd =
        files_make_folder(to->data_dir, error) ? files_lock_folder(to->data_dir, error) : -1;
    if (lock_fd < 0)
        return false;
    bool keep;
    bool ok = may_replace_file(to, replace, &keep, error) &&
              sqlite_replace_store(to->data_dir, keep, copy_to_database, copy, error);
    close(lock_fd);
    return ok;
}

static bool copy_to_store(Database *source, const StoreOptions *to, bool replace,
                          StoreContents *contents, GError **error)
{
    StoreCopy copy = {source, contents};
    return to->url ? copy_to_postgres(&copy, to, replace, error)
                   : copy_to_sqlite(&copy, to, replace, error);
}

bool store_check(const StoreOptions *options, StoreContents *contents, GError **error)
{
    g_autoptr(Database) database = read_store(options, error);
    return database && audit_database(database, contents, error);
}

bool store_check_backup(const char *file, StoreContents *contents, GError **error)
{
    g_autoptr(Database) database = read_backup(file, error);
    return database && audit_database(database, contents, error);
}

static bool require_new(const char *file, GError **error)
{
    return !g_file_test(file, G_FILE_TEST_EXISTS) ||
           bus_fail(error, BUS_ERROR_INVALID, "%s exists already; name a new file", file);
}

bool store_backup(const StoreOptions *options, const char *file, StoreContents *contents,
                  GError **error)
{
    if (!require_new(file, error))
        return false;
    g_autoptr(Database) source = read_store(options, error);
    return source &&
           sqlite_make_file(file, copy_to_database, &(StoreCopy){source, contents}, error);
}

bool store_salvage(const StoreOptions *options, const char *file, const Topology *definitions,
                   const Limits *limits, StoreContents *contents, StoreLosses *losses,
                   GError **error)
{
    if (options->url != NULL)
        return bus_fail(error, BUS_ERROR_INVALID, "only an SQLite store can be salvaged");
    if (g_hash_table_size(definitions->definitions) == 0)
        return bus_fail(error, BUS_ERROR_INVALID, "the configuration file must define a bus");
    int lock_fd = require_new(file, error) ? files_lock_folder(options->data_dir, error) : -1;
    if (lock_fd < 0)
        return false;
    g_autofree char *path = sqlite_store_path(options->data_dir);
    g_autofree char *temporary = files_make_temporary(file, error);
    g_autoptr(Database) draft =
        temporary ? sqlite_open_file(temporary, DATABASE_WRITER, error) : NULL;
    bool ok = draft && schema_upgrade(draft, &store_schema, error) &&
              draft->driver->begin(draft, error) && salvage_rows(path, draft, losses, error) &&
              repair_database(draft, definitions, limits, losses, error) &&
              sqlite_make_file(file, copy_to_database, &(StoreCopy){draft, contents}, error);
    if (temporary != NULL)
        unlink(temporary);
    close(lock_fd);
    return ok;
}

bool store_restore(const StoreOptions *options, const char *file, bool replace,
                   StoreContents *contents, GError **error)
{
    g_autoptr(Database) source = read_backup(file, error);
    return source && copy_to_store(source, options, replace, contents, error);
}

bool store_copy(const StoreOptions *from, const StoreOptions *to, bool replace,
                StoreContents *contents, GError **error)
{
    if (g_strcmp0(from->url, to->url) == 0 &&
        (from->url || g_str_equal(from->data_dir, to->data_dir)))
        return bus_fail(error, BUS_ERROR_INVALID, "a store cannot be copied onto itself");
    /* Owning a store that is missing would create it, and then copy nothing over the target. */
    Database *present = read_store(from, error);
    if (present == NULL)
        return false;
    database_close(present);

    g_autoptr(Database) owner = own_store(from, error);
    g_autoptr(Database) source = owner ? read_store(from, error) : NULL;
    return source && copy_to_store(source, to, replace, contents, error);
}

static bool keep_json(void *value, Values row, GError **error)
{
    Bytes json = row.at[0].bytes;
    *(json_t **)value = json_loadb((const char *)json.data, json.size, JSON_DECODE_ANY, NULL);
    return true;
}

bool store_peek_record(const StoreOptions *options, const char *kind, const char *key,
                       json_t **value, GError **error)
{
    g_autoptr(Database) database = database_open(options, DATABASE_READER, error);
    int64_t format;
    return database && database->driver->get_format(database, &format, error) &&
           (format == 0 ||
            database_query(database, "SELECT json FROM records WHERE kind = $1 AND name = $2",
                           VALUES({.bytes = bytes_of(kind)}, bytes_value(key, strlen(key))),
                           keep_json, value, error));
}
