#include "store/database/schema.h"

/* Order lives in memory, and is rebuilt from `holds`, the table of segment refs. */
static const SchemaStep format_1[] = {
    /* `id` is a digest of kind and key, which may be longer than an index allows. */
    {.sql = "CREATE TABLE records (id BYTEA PRIMARY KEY, checksum BIGINT NOT NULL,"
            " kind BYTEA NOT NULL, name BYTEA NOT NULL, json BYTEA NOT NULL) /*by key*/"},
    {.sql = "CREATE TABLE holds (segment BIGINT NOT NULL, queue BIGINT NOT NULL,"
            " slots BIGINT NOT NULL, checksum BIGINT NOT NULL, arrived BIGINT NOT NULL,"
            " priority BIGINT NOT NULL, summary BYTEA NOT NULL,"
            " PRIMARY KEY (segment, queue)) /*by key*/"},
    {.sql = "CREATE TABLE failures (queue BIGINT NOT NULL, entry BIGINT NOT NULL,"
            " failures BIGINT NOT NULL, PRIMARY KEY (queue, entry)) /*by key*/"},
    {.sql = "CREATE TABLE parts (id BIGINT PRIMARY KEY, checksum BIGINT NOT NULL,"
            " bytes BYTEA NOT NULL)"},

    {.sql = "CREATE TABLE dropping (queue BIGINT PRIMARY KEY)"},
    /* Compressing bodies costs more than writing them. */
    {.sql = "ALTER TABLE parts ALTER bytes SET STORAGE EXTERNAL, SET (toast_tuple_target = 8160)",
     .only = "postgresql"},
    {0},
};

static const SchemaStep format_2[] = {
    /* Parts that lie in the body file. A backup has them in `parts`. */
    {.sql = "CREATE TABLE extents (id BIGINT PRIMARY KEY, checksum BIGINT NOT NULL,"
            " place BIGINT NOT NULL, size BIGINT NOT NULL)",
     .only = "sqlite"},
    {.sql = "CREATE INDEX extents_by_place ON extents (place, size)", .only = "sqlite"},
    {.sql = "DROP TABLE dropping"},
    {.sql = "CREATE TABLE garbage (segment BIGINT PRIMARY KEY)"},
    /* See history/blocks.h. */
    {.sql = "CREATE TABLE history (id BIGINT PRIMARY KEY, checksum BIGINT NOT NULL,"
            " events BYTEA NOT NULL)"},
    {.sql = "CREATE TABLE history_index (last_block BIGINT PRIMARY KEY, last_time BIGINT NOT NULL,"
            " size BIGINT NOT NULL, total BIGINT NOT NULL, checksum BIGINT NOT NULL,"
            " keys BYTEA NOT NULL)"},
    {.sql =
         "ALTER TABLE history ALTER events SET STORAGE EXTERNAL, SET (toast_tuple_target = 8160)",
     .only = "postgresql"},
    {.sql = "ALTER TABLE history_index ALTER keys SET STORAGE EXTERNAL", .only = "postgresql"},
    {0},
};

static const SchemaStep *const migrations[] = {format_1, format_2};

const Schema store_schema = {migrations, G_N_ELEMENTS(migrations)};

const Table schema_tables[TABLE_COUNT] = {
    [TABLE_RECORDS] = {"SELECT id, checksum, kind, name, json FROM records ORDER BY id",
                       "INSERT INTO records VALUES ($1, $2, $3, $4, $5) ON CONFLICT (id)"
                       " DO UPDATE SET checksum = excluded.checksum, json = excluded.json",
                       "DELETE FROM records", .since = 0},
    [TABLE_SEGMENT_REFS] = {"SELECT segment, queue, slots, checksum, arrived, priority, summary"
                            " FROM holds ORDER BY segment, queue",
                            "INSERT INTO holds VALUES ($1, $2, $3, $4, $5, $6, $7)",
                            "DELETE FROM holds", .since = 0},
    [TABLE_FAILURES] = {"SELECT queue, entry, failures FROM failures ORDER BY queue, entry",
                        "INSERT INTO failures VALUES ($1, $2, $3) ON CONFLICT (queue, entry)"
                        " DO UPDATE SET failures = excluded.failures",
                        "DELETE FROM failures", .since = 0},
    [TABLE_PARTS] = {"SELECT id, checksum, bytes FROM parts ORDER BY id",
                     "INSERT INTO parts VALUES ($1, $2, $3)", "DELETE FROM parts", .since = 0},
    [TABLE_GARBAGE] = {"SELECT segment FROM garbage ORDER BY segment",
                       "INSERT INTO garbage VALUES ($1)", "DELETE FROM garbage", .since = 2},
    [TABLE_HISTORY] = {"SELECT id, checksum, events FROM history ORDER BY id",
                       "INSERT INTO history VALUES ($1, $2, $3)", "DELETE FROM history",
                       .since = 2},
    [TABLE_HISTORY_INDEX] = {"SELECT last_block, last_time, size, total, checksum, keys"
                             " FROM history_index ORDER BY last_block",
                             "INSERT INTO history_index VALUES ($1, $2, $3, $4, $5, $6)",
                             "DELETE FROM history_index", .since = 2},
};

bool schema_format(Database *database, const Schema *schema, int64_t *format, GError **error)
{
    if (!database->driver->get_format(database, format, error))
        return false;
    if (*format < 0)
        return database_damaged(database, error, "its format number is negative");
    if (*format > schema->format)
        return database_fail(database, FAULT_FATAL, error,
                             "it has format %" G_GINT64_FORMAT ", from a newer release, and this"
                             " one reads formats up to %d; upgrade busbridge",
                             *format, schema->format);
    return true;
}

static bool migrate(Database *database, const SchemaStep *steps, GError **error)
{
    for (const SchemaStep *step = steps; step->sql; step++) {
        bool applies = step->only == NULL || g_str_equal(step->only, database->driver->kind);
        if (applies && !database_run(database, step->sql, NO_VALUES, error))
            return false;
    }
    return true;
}

bool schema_upgrade(Database *database, const Schema *schema, GError **error)
{
    int64_t format;
    if (!schema_format(database, schema, &format, error))
        return false;
    if (format == schema->format)
        return true;

    bool ok = database->driver->begin(database, error);
    for (; ok && format < schema->format; format++)
        ok = migrate(database, schema->migrations[format], error);
    ok = ok && database->driver->set_format(database, format, error);
    return database_finish(database, ok, error);
}
