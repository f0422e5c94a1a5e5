/* store/database/database.c: what the drivers share. */
#include "store/database/database.h"

void database_close(Database *database)
{
    if (database == NULL)
        return;
    char *name = database->name;
    files_watch_clear(&database->files);
    database->driver->close(database);
    g_free(name);
}

static bool keep_numbers(void *context, Values row, GError **error)
{
    int64_t *numbers = context;
    for (int i = 0; i < row.count; i++)
        numbers[i] = row.at[i].number;
    return true;
}

bool database_numbers(Database *database, const char *sql, Values arguments, int64_t *numbers,
                      GError **error)
{
    return database_query(database, sql, arguments, keep_numbers, numbers, error);
}

bool database_query_among(Database *database, const char *sql, const uint64_t *numbers,
                          size_t count, RowVisitor *visit, void *context, GError **error)
{
    Value values[VALUES_MAX];
    for (size_t i = 0; i < VALUES_MAX; i++)
        values[i] = number_value(numbers[MIN(i, count - 1)]);
    return database_query(database, sql, (Values){values, VALUES_MAX}, visit, context, error);
}

bool database_finish(Database *database, bool ok, GError **error)
{
    if (ok && database->driver->commit(database, error))
        return true;
    database->driver->rollback(database);
    return false;
}

bool database_fail(Database *database, Fault fault, GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *what = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    database->fault = fault;
    return bus_fail(error, BUS_ERROR_SYSTEM, "store %s: %s", database->name, what);
}

bool database_damaged(Database *database, GError **error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *what = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    database->fault = FAULT_FATAL;
    return bus_fail(
        error, BUS_ERROR_MALFORMED,
        "store %s is damaged: %s; 'busbridge store restore' puts a backup in its place%s",
        database->name, what,
        g_str_equal(database->driver->kind, "sqlite")
            ? ", and 'busbridge store salvage' makes one of what can still be read"
            : "");
}
