/* store/postgres/driver.c: the URL, transactions and the format number. */
#include "busmodel/base/host_port.h"
#include "store/postgres/connection.h"

static bool begin(Database *database, GError **error)
{
    Postgres *postgres = (Postgres *)database;
    bool writes = postgres->role == DATABASE_WRITER;
    if (writes && !postgres->locked)
        return database_fail(database, FAULT_PASSING, error, "the connection was lost");
    if (!postgres_run(database,
                      writes ? "BEGIN" : "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
                      NO_VALUES, error))
        return false;
    postgres->in_transaction = true;
    return !writes || postgres_fence(postgres, error);
}

static bool commit(Database *database, GError **error)
{
    Postgres *postgres = (Postgres *)database;
    if (!postgres_run(database, "COMMIT", NO_VALUES, error) || !postgres_settle(postgres, error))
        return false;
    postgres->in_transaction = false;
    postgres->commits++;
    return true;
}

/* Ending the connection also frees its lock. */
static void rollback(Database *database)
{
    Postgres *postgres = (Postgres *)database;
    postgres_disconnect(postgres);
    postgres->in_transaction = false;
}

static bool get_format(Database *database, int64_t *format, GError **error)
{
    int64_t exists = false;
    *format = 0;
    return database_numbers(database, "SELECT to_regclass('busbridge.control') IS NOT NULL",
                            NO_VALUES, &exists, error) &&
           (!exists ||
            database_numbers(database, "SELECT format FROM control", NO_VALUES, format, error));
}

static bool set_format(Database *database, int64_t format, GError **error)
{
    return postgres_run(database, "UPDATE control SET format = $1", VALUES({.number = format}),
                        error);
}

static void close_connection(Database *database)
{
    Postgres *postgres = (Postgres *)database;
    /* The server would free the lock a moment later, too late for a command run right after. */
    if (postgres->locked &&
        postgres_run(database, "SELECT pg_advisory_unlock_all()", NO_VALUES, NULL))
        postgres_settle(postgres, NULL);
    postgres_disconnect(postgres);
    g_hash_table_unref(postgres->statements);
    g_free(postgres->label);
    g_free(postgres->url);
    g_free(postgres);
}

static const Driver driver = {.kind = "postgresql",
                              .begin = begin,
                              .run = postgres_run,
                              .query = postgres_query,
                              .commit = commit,
                              .rollback = rollback,
                              .get_format = get_format,
                              .set_format = set_format,
                              .claim = postgres_claim,
                              .release = rollback,
                              .recover = postgres_recover,
                              .maintain = postgres_maintain,
                              .close = close_connection};

/* libpq's own complaint would quote the URL, and with it any password. */
static bool check_url(const char *url, GError **error)
{
    bool is_url = g_str_has_prefix(url, "postgresql://") || g_str_has_prefix(url, "postgres://");
    PQconninfoOption *options = is_url ? PQconninfoParse(url, NULL) : NULL;
    if (options == NULL)
        return bus_fail(error, BUS_ERROR_INVALID,
                        "the store's URL is not valid; expected"
                        " postgresql://USER@HOST:PORT[,HOST:PORT]/DATABASE[?KEY=VALUE&...]");
    PQconninfoFree(options);
    return !url_holds_password(url) ||
           bus_fail(error, BUS_ERROR_INVALID,
                    "the store's URL contains a password; put it in a password"
                    " file instead, and name that with ?passfile=PATH");
}

Database *postgres_open(const char *url, DatabaseRole role, GError **error)
{
    if (!check_url(url, error))
        return NULL;
    g_autofree char *token = g_uuid_string_random();
    Postgres *postgres = g_new(Postgres, 1);
    *postgres =
        (Postgres){.base = {.driver = &driver, .name = g_strdup(url), .usable = USABLE_UNKNOWN},
                   .url = g_strdup(url),
                   .role = role,
                   .label = g_strconcat("busbridge ", token, NULL),
                   .statements = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    return &postgres->base;
}
