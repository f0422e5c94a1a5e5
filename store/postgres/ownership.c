/* store/postgres/ownership.c: which of the processes that name a database may write to it.
 *
 * The owner holds an advisory lock, which the server frees when its connection ends; standbys end
 * the connection of an owner that has fallen silent. Safety rests on the epoch alone: a claim
 * raises it, and every commit checks it. The count of commits beside it tells an owner that
 * reconnects what became of its last one. */
#include "store/database/schema.h"
#include "store/postgres/connection.h"

enum {
    HEARTBEAT_US = G_TIME_SPAN_SECOND,
    MEASURE_US = 10 * G_TIME_SPAN_SECOND,
    STAMP_US = HEARTBEAT_US / 2,
    CONFIRM_SILENCE_US = G_TIME_SPAN_SECOND, /* An owner looks silent just after a slow commit. */
    STEP_DOWN_US = 6 * G_TIME_SPAN_SECOND,
};

/* The server records when a connection was last active only while track_activities is on. So the
 * owner also keeps the server's time, in milliseconds, at the end of its application_name. */
#define LAST_ACTIVE                                                                                \
    "coalesce(state_change, to_timestamp(substring(application_name from ' ([0-9]+)$')::BIGINT / " \
    "1000.0))"

#define LOCK_CLASS "1114993474" /* "BusB" */
#define OWNER_LOCK "1"
#define STANDBY_LOCK "2" /* Shared; it only shows the owner that somebody is waiting. */
#define HOLDERS_OF(lock)                                                                           \
    "SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted AND classid = " LOCK_CLASS   \
    " AND objid = " lock " AND objsubid = 2"                                                       \
    " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"

#define OWNER_ACTIVITY                                                                             \
    " FROM pg_stat_activity WHERE pid IN (" HOLDERS_OF(OWNER_LOCK) ") AND pid <> pg_backend_pid()"
#define IS_SILENT                                                                                  \
    "wait_event_type = 'Client' AND " LAST_ACTIVE " < clock_timestamp() - interval '4 s'"

bool postgres_stamp(Postgres *postgres, GError **error)
{
    int64_t now = g_get_monotonic_time();
    if (now < postgres->next_stamp)
        return true;
    postgres->next_stamp = now + STAMP_US;
    return postgres_run(&postgres->base,
                        "SELECT set_config('application_name', encode($1, 'escape') || ' ' ||"
                        " (extract(epoch FROM clock_timestamp()) * 1000)::BIGINT, false)",
                        VALUES({.bytes = bytes_of(postgres->label)}), error);
}

/* Ends the owner's connection if it stays silent, or is one that this process has lost. */
static bool end_dead_owner(Postgres *postgres, GError **error)
{
    static const char FIND_SILENT[] = "SELECT count(*)" OWNER_ACTIVITY " AND " IS_SILENT;
    static const char TERMINATE[] =
        "SELECT pg_terminate_backend(pid)" OWNER_ACTIVITY
        " AND (starts_with(application_name, encode($1, 'escape')) OR ($2 = 1 AND " IS_SILENT "))";
    int64_t silent = false, now = g_get_monotonic_time();
    if (!database_numbers(&postgres->base, FIND_SILENT, NO_VALUES, &silent, error))
        return false;
    if (!silent || postgres->silent_since == 0)
        postgres->silent_since = silent ? now : 0;
    bool confirmed = silent && now - postgres->silent_since >= CONFIRM_SILENCE_US;
    return postgres_run(&postgres->base, TERMINATE,
                        VALUES({.bytes = bytes_of(postgres->label)}, {.number = confirmed}), error);
}

static bool try_lock(Postgres *postgres, GError **error)
{
    int64_t locked = false;
    postgres->next_stamp = 0; /* An owner is never without a stamp. */
    bool ok = end_dead_owner(postgres, error) && postgres_stamp(postgres, error) &&
              database_numbers(&postgres->base,
                               "SELECT pg_try_advisory_lock(" LOCK_CLASS ", " OWNER_LOCK ")",
                               NO_VALUES, &locked, error);
    postgres->locked = ok && locked;
    return ok;
}

static bool create_control(Database *database, GError **error)
{
    /* An administrator may have made the schema for a role that could not. */
    int64_t exists[2] = {0};
    if (!database_numbers(database,
                          "SELECT to_regnamespace('busbridge') IS NOT NULL,"
                          " to_regclass('busbridge.control') IS NOT NULL",
                          NO_VALUES, exists, error))
        return false;
    if (!exists[0] && !postgres_run(database, "CREATE SCHEMA busbridge", NO_VALUES, error))
        return false;
    return exists[1] ||
           (postgres_run(database,
                         "CREATE TABLE control (format BIGINT NOT NULL, epoch BIGINT NOT NULL,"
                         " commits BIGINT NOT NULL)",
                         NO_VALUES, error) &&
            postgres_run(database, "INSERT INTO control VALUES (0, 0, 0)", NO_VALUES, error));
}

/* While a publication includes a table that has no key, the server refuses to update it. */
static bool allow_publication(Database *database, GError **error)
{
    int64_t allowed = false;
    return database_numbers(
               database, "SELECT relreplident = 'f' FROM pg_class WHERE oid = 'control'::regclass",
               NO_VALUES, &allowed, error) &&
           (allowed ||
            postgres_run(database, "ALTER TABLE control REPLICA IDENTITY FULL", NO_VALUES, error));
}

static bool require_syncing(Postgres *postgres, GError **error)
{
    int64_t syncs = false;
    if (!database_numbers(&postgres->base, "SELECT current_setting('fsync')::boolean", NO_VALUES,
                          &syncs, error))
        return false;
    return syncs || database_fail(&postgres->base, FAULT_FATAL, error,
                                  "the server runs with fsync off, so no commit would be safe");
}

bool postgres_claim(Database *database, bool *owned, GError **error)
{
    Postgres *postgres = (Postgres *)database;
    *owned = false;
    int64_t format, control[2] = {0};
    if (postgres->handle == NULL &&
        !(require_syncing(postgres, error) &&
          schema_format(database, &store_schema, &format, error) &&
          postgres_run(database, "SELECT pg_advisory_lock_shared(" LOCK_CLASS ", " STANDBY_LOCK ")",
                       NO_VALUES, error)))
        return false;
    if (!try_lock(postgres, error))
        return false;
    if (!postgres->locked) {
        postgres->has_rival = true;
        return true;
    }

    if (!schema_format(database, &store_schema, &format, error) ||
        !create_control(database, error) || !allow_publication(database, error) ||
        !database_numbers(database,
                          database->only_reads
                              ? "SELECT epoch, commits FROM control"
                              : "UPDATE control SET epoch = epoch + 1 RETURNING epoch, commits",
                          NO_VALUES, control, error))
        return false;
    postgres->epoch = control[0];
    postgres->commits = control[1];
    database->maintain_after = HEARTBEAT_US;
    *owned = true;
    return true;
}

bool postgres_fence(Postgres *postgres, GError **error)
{
    /* Another epoch makes the column null, which it may not be. */
    return postgres_run(&postgres->base,
                        "UPDATE control SET epoch = CASE WHEN epoch = $1 THEN epoch END,"
                        " commits = $2",
                        VALUES({.number = postgres->epoch}, {.number = postgres->commits + 1}),
                        error);
}

static bool resume(Postgres *postgres, bool *committed, GError **error)
{
    Database *database = &postgres->base;
    int64_t control[2] = {0};
    if (!try_lock(postgres, error) ||
        !database_numbers(database, "SELECT epoch, commits FROM control", NO_VALUES, control,
                          error))
        return false;
    if (control[0] > postgres->epoch)
        return database_fail(database, FAULT_FENCED, error, "another process has taken it over");
    if (!postgres->locked)
        return database_fail(database, FAULT_PASSING, error, "another connection has its lock");
    if (control[0] < postgres->epoch || control[1] < postgres->commits)
        return database_fail(database, FAULT_FENCED, error,
                             "the database has lost commits that it had confirmed; was it"
                             " restored, or an asynchronous replica promoted?");

    /* The last commit may be on this server alone. A write waits for the replica to catch up. */
    if (!postgres_run(database, "UPDATE control SET commits = commits", NO_VALUES, error) ||
        !postgres_settle(postgres, error))
        return false;
    *committed = control[1] > postgres->commits;
    postgres->commits = control[1];
    return true;
}

bool postgres_recover(Database *database, bool *committed, GError **error)
{
    Postgres *postgres = (Postgres *)database;
    /* Cut off, it cannot learn of a takeover, yet its clients must be sent to look for one. */
    if (postgres->has_rival && g_get_monotonic_time() - postgres->heard > STEP_DOWN_US)
        return database_fail(database, FAULT_FENCED, error,
                             "the database has been out of reach for so long that a standby may"
                             " have taken over");
    return resume(postgres, committed, error);
}

static bool measure(Database *database, GError **error)
{
    int64_t size = 0;
    bool ok = database_numbers(database,
                               "SELECT sum(pg_total_relation_size(oid))::BIGINT FROM pg_class"
                               " WHERE relnamespace = 'busbridge'::regnamespace AND relkind = 'r'",
                               NO_VALUES, &size, error);
    if (ok)
        database->size = (uint64_t)size;
    return ok;
}

bool postgres_maintain(Database *database, bool quiet, GError **error)
{
    Postgres *postgres = (Postgres *)database;
    int64_t now = g_get_monotonic_time();
    database->maintain_after = HEARTBEAT_US;
    if (!quiet && now < postgres->next_heartbeat)
        return true;
    postgres->next_heartbeat = now + HEARTBEAT_US;

    int64_t seen[2] = {0};
    if (!database_numbers(database,
                          "SELECT epoch, EXISTS (" HOLDERS_OF(
                              STANDBY_LOCK) " AND pid <> pg_backend_pid()) FROM control",
                          NO_VALUES, seen, error))
        return false;
    if (seen[0] != postgres->epoch)
        return database_fail(database, FAULT_FENCED, error, "another process has taken it over");
    database->has_standby = seen[1];
    postgres->has_rival |= seen[1];

    if (now < postgres->next_measure)
        return true;
    postgres->next_measure = now + MEASURE_US;
    return measure(database, error);
}
