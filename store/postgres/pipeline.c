/* store/postgres/pipeline.c: statements sent without waiting for answers, on a connection that
 * never blocks for long on a server that has gone. */
#include "store/postgres/connection.h"

#include <errno.h>
#include <poll.h>

enum {
    OID_BYTEA = 17,
    OID_INT8 = 20,
    FLUSH_BYTES = 256 << 10,
    SILENCE_MS = 2000,
    PAGER_SILENCE_MS = 1000,
};

/* Set, where the server has them, whatever its defaults are. The planner must use the primary keys
 * even while the tables look empty, for its plans last as long as the connection. */
static const char session_settings[] =
    "SELECT set_config(name, value, false) FROM (VALUES"
    " ('synchronous_commit', CASE current_setting('synchronous_commit')"
    "  WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END),"
    " ('search_path', 'busbridge'), ('client_min_messages', 'warning'),"
    " ('default_transaction_isolation', 'read committed'),"
    " ('statement_timeout', '0'), ('lock_timeout', '0'), ('idle_session_timeout', '0'),"
    " ('idle_in_transaction_session_timeout', '0'), ('transaction_timeout', '0'),"
    " ('tcp_keepalives_idle', '10'), ('tcp_keepalives_interval', '5'),"
    " ('enable_seqscan', 'off'), ('enable_bitmapscan', 'off'), ('jit', 'off'),"
    " ('plan_cache_mode', 'force_generic_plan')) AS settings (name, value)"
    " WHERE current_setting(name, true) IS NOT NULL";

void postgres_disconnect(Postgres *postgres)
{
    g_clear_pointer(&postgres->handle, PQfinish);
    g_hash_table_remove_all(postgres->statements);
    postgres->queued = 0;
    postgres->unsent = 0;
    postgres->locked = postgres->unreplicated = false;
}

static bool fail(Postgres *postgres, Fault fault, const char *reason, GError **error)
{
    /* libpq follows each complaint with indented lines of general advice. */
    g_auto(GStrv) lines = g_strsplit(reason, "\n", 0);
    g_autoptr(GString) text = g_string_new(NULL);
    for (char **line = lines; *line; line++)
        if (**line != '\0' && **line != '\t')
            g_string_append_printf(text, "%s%s", text->len ? "; " : "", *line);
    postgres_disconnect(postgres);
    return database_fail(&postgres->base, fault, error, "%s", text->str);
}

static bool fail_connection(Postgres *postgres, GError **error)
{
    return fail(postgres, FAULT_PASSING, PQerrorMessage(postgres->handle), error);
}

static bool fail_statement(Postgres *postgres, const PGresult *result, GError **error)
{
    /* Connection, read-only server, time-outs, rollback, resources, lock not available, operator.
     */
    static const char *const passing[] = {"08", "25006", "25P03", "25P04",
                                          "40", "53",    "55P03", "57"};

    const char *state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
    if (state == NULL)
        return fail_connection(postgres, error);
    if (g_strcmp0(PQresultErrorField(result, PG_DIAG_COLUMN_NAME), "epoch") == 0)
        return fail(postgres, FAULT_FENCED, "another process has taken it over", error);
    Fault fault = FAULT_FATAL;
    for (size_t i = 0; i < G_N_ELEMENTS(passing); i++)
        if (g_str_has_prefix(state, passing[i]))
            fault = FAULT_PASSING;
    return fail(postgres, fault, PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY), error);
}

/* A commit whose wait for the replica is cancelled succeeds, with only a warning to say so. */
static void note_warning(void *context, const PGresult *notice)
{
    if (g_strcmp0(PQresultErrorField(notice, PG_DIAG_SOURCE_FUNCTION), "SyncRepWaitForLSN") == 0)
        ((Postgres *)context)->unreplicated = true;
}

static bool keep_answer(void *answer, Values row, GError **error)
{
    *(bool *)answer = true;
    return true;
}

/* Tells a slow statement from a dead connection, by asking over another. */
static bool server_is_working(Postgres *postgres)
{
    if (postgres->role == DATABASE_PAGER || postgres->base.abandoned)
        return false;
    g_autoptr(Database) probe = postgres_open(postgres->url, DATABASE_PAGER, NULL);
    bool working = false;
    database_query(probe,
                   "SELECT 1 FROM pg_stat_activity "
                   " WHERE starts_with(application_name, encode($1, 'escape'))"
                   " AND (wait_event_type IS DISTINCT FROM 'Client'"
                   "  OR state_change > clock_timestamp() - interval '1 s')",
                   VALUES({.bytes = bytes_of(postgres->label)}), keep_answer, &working, NULL);
    return working;
}

/* Waits until there is input, or room for output if `sending`. */
static bool await(Postgres *postgres, bool sending, GError **error)
{
    struct pollfd socket = {PQsocket(postgres->handle), POLLIN | (sending ? POLLOUT : 0), 0};
    int patience = postgres->role == DATABASE_PAGER ? PAGER_SILENCE_MS : SILENCE_MS;
    int ready = poll(&socket, 1, patience);
    if (ready < 0 && errno == EINTR)
        return true;
    if (ready <= 0 && !server_is_working(postgres) && poll(&socket, 1, 0) <= 0)
        return fail(postgres, FAULT_PASSING, "the database does not answer", error);
    if (!PQconsumeInput(postgres->handle))
        return fail_connection(postgres, error);
    if (postgres->locked)
        postgres->heard = g_get_monotonic_time();
    return true;
}

static bool flush(Postgres *postgres, GError **error)
{
    int left;
    while ((left = PQflush(postgres->handle)) > 0)
        if (!await(postgres, true, error))
            return false;
    postgres->unsent = 0;
    return left == 0 || fail_connection(postgres, error);
}

static Values read_row(const PGresult *result, Value row[VALUES_MAX])
{
    int count = PQnfields(result);
    for (int i = 0; i < count; i++) {
        const uint8_t *data = (const uint8_t *)PQgetvalue(result, 0, i);
        size_t size = (size_t)PQgetlength(result, 0, i);
        uint64_t number = 0;
        bool is_bytes = PQftype(result, i) == OID_BYTEA;
        for (size_t at = 0; !is_bytes && at < size; at++)
            number = number << 8 | data[at];
        row[i] = is_bytes ? bytes_value(data, size) : number_value(number);
    }
    return (Values){row, count};
}

/* Reads results up to the end of one command, or up to the pipeline's sync point. */
static bool read_results(Postgres *postgres, RowVisitor *visit, void *context, GError **error)
{
    for (;;) {
        while (PQisBusy(postgres->handle))
            if (!await(postgres, false, error))
                return false;
        PGresult *result = PQgetResult(postgres->handle);
        if (result == NULL)
            return PQstatus(postgres->handle) == CONNECTION_OK || fail_connection(postgres, error);

        ExecStatusType status = PQresultStatus(result);
        Value row[VALUES_MAX];
        bool ok = true;
        if (status == PGRES_SINGLE_TUPLE)
            ok = visit(context, read_row(result, row), error);
        else if (status == PGRES_FATAL_ERROR || status == PGRES_PIPELINE_ABORTED ||
                 status == PGRES_BAD_RESPONSE)
            ok = fail_statement(postgres, result, error);
        PQclear(result);
        if (!ok)
            postgres_disconnect(postgres);
        if (!ok || status == PGRES_PIPELINE_SYNC)
            return ok;
    }
}

/* `visit`, if any, gets the rows of the last command, one at a time. */
static bool settle(Postgres *postgres, RowVisitor *visit, void *context, GError **error)
{
    if (!PQpipelineSync(postgres->handle))
        return fail_connection(postgres, error);
    if (!flush(postgres, error))
        return false;
    for (; postgres->queued > 0; postgres->queued--) {
        if (postgres->queued == 1 && visit && !PQsetSingleRowMode(postgres->handle))
            return fail(postgres, FAULT_FATAL, "libpq refused to read row by row", error);
        if (!read_results(postgres, visit, context, error))
            return false;
    }
    if (!read_results(postgres, NULL, NULL, error))
        return false;
    if (postgres->unreplicated)
        return fail(postgres, FAULT_PASSING, "a commit did not reach the replica", error);
    return true;
}

bool postgres_settle(Postgres *postgres, GError **error)
{
    return settle(postgres, NULL, NULL, error);
}

static bool postgres_connect(Postgres *postgres, GError **error)
{
    if (postgres->handle)
        return true;
    if (postgres->in_transaction)
        return fail(postgres, FAULT_PASSING, "the connection was lost", error);
    g_autoptr(GString) reasons = g_string_new(NULL);
    postgres->handle = postgres_find_primary(postgres->url, postgres->label, reasons);
    if (postgres->handle == NULL)
        return fail(postgres, FAULT_PASSING, reasons->str, error);
    if (PQsetnonblocking(postgres->handle, 1) != 0 || !PQenterPipelineMode(postgres->handle))
        return fail_connection(postgres, error);
    if (PQserverVersion(postgres->handle) < 140000)
        return fail(postgres, FAULT_FATAL, "PostgreSQL 14 or later is needed", error);
    PQsetNoticeReceiver(postgres->handle, note_warning, postgres);
    return postgres_run(&postgres->base, session_settings, NO_VALUES, error) &&
           postgres_settle(postgres, error);
}

bool postgres_run(Database *database, const char *sql, Values arguments, GError **error)
{
    Postgres *postgres = (Postgres *)database;
    if (!postgres_connect(postgres, error) ||
        (postgres->locked && !postgres_stamp(postgres, error)))
        return false;

    Oid types[VALUES_MAX];
    uint64_t numbers[VALUES_MAX];
    const char *values[VALUES_MAX];
    int sizes[VALUES_MAX], binary[VALUES_MAX];
    for (int i = 0; i < arguments.count; i++) {
        Bytes bytes = arguments.at[i].bytes;
        numbers[i] = GUINT64_TO_BE((uint64_t)arguments.at[i].number);
        types[i] = bytes.data ? OID_BYTEA : OID_INT8;
        values[i] = bytes.data ? (const char *)bytes.data : (const char *)&numbers[i];
        sizes[i] = (int)(bytes.data ? bytes.size : sizeof numbers[i]);
        binary[i] = true;
        postgres->unsent += (size_t)sizes[i];
    }

    char *name = g_hash_table_lookup(postgres->statements, sql);
    if (name == NULL) {
        name = g_strdup_printf("s%u", g_hash_table_size(postgres->statements));
        g_hash_table_insert(postgres->statements, (gpointer)sql, name);
        if (!PQsendPrepare(postgres->handle, name, sql, arguments.count, types))
            return fail_connection(postgres, error);
        postgres->queued++;
    }
    if (!PQsendQueryPrepared(postgres->handle, name, arguments.count, values, sizes, binary, true))
        return fail_connection(postgres, error);
    postgres->queued++;
    return postgres->unsent < FLUSH_BYTES || flush(postgres, error);
}

bool postgres_query(Database *database, const char *sql, Values arguments, RowVisitor *visit,
                    void *context, GError **error)
{
    return postgres_run(database, sql, arguments, error) &&
           settle((Postgres *)database, visit, context, error);
}
