#include "store/peek.h"
#include "store/open.h"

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
