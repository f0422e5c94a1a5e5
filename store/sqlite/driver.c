/* store/sqlite/driver.c: connections, statements and transactions. */
#include "store/database/body_file.h"
#include "store/database/files.h"
#include "store/database/schema.h"
#include "store/sqlite/connection.h"

#include <unistd.h>

/* Up to this size, start-up checks every page; beyond, it reads no bodies. */
enum { CHECKED_AT_START_BYTES = 32 << 20 };

bool sqlite_ok(Sqlite *sqlite, int result, GError **error)
{
    if (result == SQLITE_OK || result == SQLITE_DONE)
        return true;
    Database *database = &sqlite->base;
    const char *reason = sqlite3_errmsg(sqlite->handle);
    sqlite->base.found_full = result == SQLITE_FULL || result == SQLITE_IOERR_SHMSIZE;
    if (sqlite->base.found_full)
        return database_fail(database, FAULT_PASSING, error, "the disk is full");
    if (result == SQLITE_IOERR_FSYNC || result == SQLITE_IOERR_DIR_FSYNC)
        reason = "a sync to disk failed";
    if (result == SQLITE_IOERR_WRITE)
        reason = "a write to disk failed";

    switch (result & 0xff) {
    case SQLITE_BUSY:
        return database_fail(database, FAULT_PASSING, error, "another program has locked it");
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
        sqlite->may_checkpoint &= sqlite->log_pages == 0;
        database_damaged(database, error, "%s", reason);
        if (sqlite->reserve_fd >= 0 && !database->damaged) {
            g_warning("%s", error ? (*error)->message : reason);
            database->damaged = true;
            database->fault = FAULT_PASSING; /* The writer tries again, and keeps off `parts`. */
        }
        return false;
    case SQLITE_CANTOPEN:
        reason = g_strerror(sqlite3_system_errno(sqlite->handle));
        return database_fail(database, FAULT_FATAL, error, "cannot open it: %s", reason);
    default:
        sqlite->may_checkpoint &= sqlite->log_pages == 0;
        return database_fail(database, FAULT_FATAL, error, "%s", reason);
    }
}

bool sqlite_execute(Sqlite *sqlite, const char *script, GError **error)
{
    return sqlite_ok(sqlite, sqlite3_exec(sqlite->handle, script, NULL, NULL, NULL), error);
}

static sqlite3_stmt *prepare(Sqlite *sqlite, const char *sql, GError **error)
{
    static const char *const spellings[][2] = {
        {"$", "?"}, {"BIGINT", "INTEGER"}, {"BYTEA", "BLOB"}, {"/*by key*/", "WITHOUT ROWID"}};

    sqlite3_stmt *statement = g_hash_table_lookup(sqlite->statements, sql);
    if (statement)
        return statement;
    g_autoptr(GString) text = g_string_new(sql);
    for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++)
        g_string_replace(text, spellings[i][0], spellings[i][1], 0);
    if (!sqlite_ok(sqlite, sqlite3_prepare_v2(sqlite->handle, text->str, -1, &statement, NULL),
                   error))
        return NULL;
    g_hash_table_insert(sqlite->statements, (gpointer)sql, statement);
    return statement;
}

static Values read_row(sqlite3_stmt *statement, Value row[VALUES_MAX])
{
    int count = sqlite3_column_count(statement);
    for (int i = 0; i < count; i++) {
        if (sqlite3_column_type(statement, i) == SQLITE_INTEGER) {
            row[i] = (Value){.number = sqlite3_column_int64(statement, i)};
        } else {
            const void *data = sqlite3_column_blob(statement, i);
            row[i] = bytes_value(data, (size_t)sqlite3_column_bytes(statement, i));
        }
    }
    return (Values){row, count};
}

static bool query(Database *database, const char *sql, Values arguments, RowVisitor *visit,
                  void *context, GError **error)
{
    Sqlite *sqlite = (Sqlite *)database;
    sqlite3_stmt *statement = prepare(sqlite, sql, error);
    if (statement == NULL)
        return false;

    int result = SQLITE_OK;
    for (int i = 0; i < arguments.count && result == SQLITE_OK; i++) {
        const Value *value = &arguments.at[i];
        result = value->bytes.data ? sqlite3_bind_blob64(statement, i + 1, value->bytes.data,
                                                         value->bytes.size, SQLITE_STATIC)
                                   : sqlite3_bind_int64(statement, i + 1, value->number);
    }
    bool ok = sqlite_ok(sqlite, result, error);
    Value row[VALUES_MAX];
    while (ok && (result = sqlite3_step(statement)) == SQLITE_ROW)
        ok = visit == NULL || visit(context, read_row(statement, row), error);
    ok = ok && sqlite_ok(sqlite, result, error);
    sqlite3_reset(statement);
    return ok;
}

static bool run(Database *database, const char *sql, Values arguments, GError **error)
{
    return query(database, sql, arguments, NULL, NULL, error);
}

static bool begin(Database *database, GError **error)
{
    return run(database, "BEGIN", NO_VALUES, error);
}

static bool commit(Database *database, GError **error)
{
    BodyFile *bodies = database->bodies;
    if ((bodies != NULL && !body_file_sync(database, error)) ||
        !run(database, "COMMIT", NO_VALUES, error))
        return false;
    if (bodies != NULL)
        body_file_finish(bodies, true);
    return sqlite_check_in_place((Sqlite *)database, error);
}

static void rollback(Database *database)
{
    /* It fails, harmlessly, if the error has ended the transaction already. */
    sqlite3_exec(((Sqlite *)database)->handle, "ROLLBACK", NULL, NULL, NULL);
    if (database->bodies != NULL)
        body_file_finish(database->bodies, false);
}

static bool get_format(Database *database, int64_t *format, GError **error)
{
    return database_numbers(database, "PRAGMA user_version", NO_VALUES, format, error);
}

static bool set_format(Database *database, int64_t format, GError **error)
{
    g_autofree char *sql = g_strdup_printf("PRAGMA user_version = %" G_GINT64_FORMAT, format);
    return sqlite_execute((Sqlite *)database, sql, error);
}

/* Opening took the folder's lock. */
static bool claim(Database *database, bool *owned, GError **error)
{
    *owned = true;
    return true;
}

static void close_connection(Database *database)
{
    Sqlite *sqlite = (Sqlite *)database;
    g_hash_table_unref(sqlite->statements);
    if (sqlite->handle)
        sqlite3_db_config(sqlite->handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, !sqlite->may_checkpoint,
                          NULL);
    sqlite3_close(sqlite->handle);
    g_clear_pointer(&database->bodies, body_file_close);
    if (sqlite->reserve_fd >= 0)
        close(sqlite->reserve_fd);
    if (sqlite->lock_fd >= 0)
        close(sqlite->lock_fd);
    g_free(sqlite);
}

static const Driver driver = {.kind = "sqlite",
                              .local = true,
                              .begin = begin,
                              .run = run,
                              .query = query,
                              .commit = commit,
                              .rollback = rollback,
                              .get_format = get_format,
                              .set_format = set_format,
                              .claim = claim,
                              .recover = sqlite_space_recover,
                              .maintain = sqlite_space_maintain,
                              .close = close_connection};

static void finalize(gpointer statement)
{
    sqlite3_finalize(statement);
}

static Database *connect_to(const char *path, DatabaseRole role, GError **error)
{
    Sqlite *sqlite = g_new(Sqlite, 1);
    /* An absolute path is never taken for a URI. */
    *sqlite = (Sqlite){.base = {.driver = &driver,
                                .name = g_canonicalize_filename(path, NULL),
                                .usable = USABLE_UNKNOWN},
                       .statements = g_hash_table_new_full(NULL, NULL, NULL, finalize),
                       .lock_fd = -1,
                       .reserve_fd = -1};
    g_autoptr(Database) database = &sqlite->base;
    int flags = SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_EXRESCODE |
                (role == DATABASE_WRITER ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY);
    int result = sqlite3_open_v2(database->name, &sqlite->handle, flags, sqlite_buffered_vfs());
    if (!sqlite_ok(sqlite, result, error))
        return NULL;
    sqlite3_busy_timeout(sqlite->handle, 2000);
    return g_steal_pointer(&database);
}

static bool identify(Database *database, GError **error)
{
    int64_t application = 0, format = 0;
    if (!database_numbers(database, "PRAGMA application_id", NO_VALUES, &application, error) ||
        !schema_format(database, &store_schema, &format, error))
        return false;
    if (application != SQLITE_APPLICATION_ID || format == 0)
        return database_damaged(database, error, "the file is empty, or not a busbridge store");
    return true;
}

static bool expect_no_finding(void *database, Values row, GError **error)
{
    if (bytes_equal(row.at[0].bytes, bytes_of("ok")))
        return true;
    g_autofree char *finding = bytes_dup_text(row.at[0].bytes);
    const char *last_line = strrchr(finding, '\n');
    return database_damaged(database, error, "%s", last_line ? last_line + 1 : finding);
}

bool sqlite_check_pages(Database *database, GError **error)
{
    return database_query(database, "PRAGMA integrity_check(1)", NO_VALUES, expect_no_finding,
                          database, error);
}

Database *sqlite_open_file(const char *path, DatabaseRole role, GError **error)
{
    g_autoptr(Database) database = connect_to(path, role, error);
    if (database == NULL)
        return NULL;
    Sqlite *sqlite = (Sqlite *)database;
    if (role == DATABASE_WRITER)
        sqlite_sync_in_steps(sqlite);
    g_autofree char *new_file_settings = g_strdup_printf(
        "PRAGMA page_size = %d; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
        "PRAGMA auto_vacuum = INCREMENTAL; PRAGMA application_id = %d; PRAGMA synchronous = FULL",
        SQLITE_PAGE_BYTES, SQLITE_APPLICATION_ID);
    bool ok = role == DATABASE_WRITER
                  ? sqlite_execute(sqlite, new_file_settings, error)
                  : identify(database, error) &&
                        sqlite_execute(sqlite, "PRAGMA cache_size = -256", error);
    return ok ? g_steal_pointer(&database) : NULL;
}

/* Damage among the bodies alone does not keep the other messages from their consumers. */
static bool check_at_start(Database *database, GError **error)
{
    database->damaged = !sqlite_check_pages(database, NULL);
    return !database->damaged ||
           database_query(
               database,
               "SELECT integrity_check FROM sqlite_schema AS item, "
               "pragma_integrity_check(item.name) WHERE type = 'table' AND name <> 'parts'",
               NO_VALUES, expect_no_finding, database, error);
}

static bool open_bodies(Database *database, GError **error)
{
    g_autofree char *path = sqlite_bodies_path(database->name);
    int64_t format;
    return get_format(database, &format, error) &&
           body_file_open_writer(database, path, format >= 2, error);
}

/* Nothing is written until the store has proved to be ours and sound. */
static bool start_writer(Sqlite *sqlite, uint64_t log_size, GError **error)
{
    Database *database = &sqlite->base;
    sqlite->may_checkpoint = log_size == 0;
    sqlite->log_inherited = log_size > 0;
    if (!identify(database, error))
        return false;
    if (files_size(database->name) + log_size <= CHECKED_AT_START_BYTES &&
        !check_at_start(database, error))
        return false;
    /* Spilling a large commit early makes SQLite read and write the log a second time. */
    return sqlite_execute(sqlite,
                          "PRAGMA synchronous = FULL; PRAGMA journal_mode = WAL;"
                          "PRAGMA secure_delete = OFF; PRAGMA temp_store = MEMORY;"
                          "PRAGMA cache_size = -2048; PRAGMA cache_spill = -8192",
                          error);
}

Database *sqlite_open_store(const StoreOptions *options, DatabaseRole role, GError **error)
{
    g_autofree char *path = sqlite_store_path(options->data_dir);
    if (role != DATABASE_WRITER) {
        g_autoptr(Database) reader = sqlite_open_file(path, role, error);
        g_autofree char *bodies = sqlite_bodies_path(path);
        return reader && body_file_open_reader(reader, bodies, error) ? g_steal_pointer(&reader)
                                                                      : NULL;
    }

    int lock_fd = files_lock_folder(options->data_dir, error);
    if (lock_fd < 0)
        return NULL;
    g_autofree char *log = g_strconcat(path, "-wal", NULL);
    uint64_t log_size = files_size(log);
    /* SQLite would delete the log of an empty file, and that may be all there is to salvage. */
    bool ok = log_size == 0 || files_size(path) > 0 ||
              bus_fail(error, BUS_ERROR_MALFORMED,
                       "store %s is damaged: it is missing or empty, but its log is there; "
                       "'busbridge store salvage' saves what can be read",
                       path);
    if (ok && !g_file_test(path, G_FILE_TEST_EXISTS))
        ok = sqlite_replace_store(options->data_dir, false, NULL, NULL, error);

    g_autoptr(Database) database = ok ? connect_to(path, role, error) : NULL;
    if (database == NULL) {
        close(lock_fd);
        return NULL;
    }
    Sqlite *sqlite = (Sqlite *)database;
    sqlite->lock_fd = lock_fd;
    ok = start_writer(sqlite, log_size, error) && open_bodies(database, error) &&
         sqlite_watch_files(sqlite, error) && sqlite_space_start(sqlite, options, error);
    return ok ? g_steal_pointer(&database) : NULL;
}

bool sqlite_insert_unless_present(Database *database, const char *sql, Values row, GError **error)
{
    if (run(database, sql, row, error))
        return true;
    if (sqlite3_errcode(((Sqlite *)database)->handle) % 256 != SQLITE_CONSTRAINT)
        return false;
    g_clear_error(error);
    return true;
}
