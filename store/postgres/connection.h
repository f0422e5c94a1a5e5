/* store/postgres/connection.h: what the files of the PostgreSQL driver share. */
#pragma once
#include "store/postgres/driver.h"

#include <libpq-fe.h>

typedef struct {
    Database base;
    char *url;
    DatabaseRole role;
    char *label; /* Starts the application_name of this connection and of none other. */

    PGconn *handle;         /* NULL until first used, and after any failure. */
    GHashTable *statements; /* The names of those prepared, by the address of their text. */
    unsigned queued;        /* Commands whose results are still to be read. */
    size_t unsent;          /* Bytes of arguments since the last flush. */
    bool in_transaction;
    bool unreplicated; /* The server said that it stopped waiting for its replica. */
    int64_t heard;     /* Monotonic: when the server last showed that it was there. */

    /* The rest is for the owner. */
    bool locked;
    int64_t epoch, commits;
    bool has_rival;       /* Another process has, at some time, been seen to want the store. */
    int64_t silent_since; /* Monotonic: since when the owner has looked silent; or 0. */
    int64_t next_heartbeat, next_measure, next_stamp; /* Monotonic. */
} Postgres;

/* hosts.c. NULL, with why each host failed added to `reasons`. `url` is valid. */
PGconn *postgres_find_primary(const char *url, const char *label, GString *reasons);

/* pipeline.c. A failure closes the connection, which ends its transaction and its ownership. */
void postgres_disconnect(Postgres *postgres);
bool postgres_run(Database *database, const char *sql, Values arguments, GError **error);
bool postgres_query(Database *database, const char *sql, Values arguments, RowVisitor *visit,
                    void *context, GError **error);
/* Waits for the results of all that was run. */
bool postgres_settle(Postgres *postgres, GError **error);

/* ownership.c */
/* Called before each statement of a writer: now and then, queues one that shows it is alive. */
bool postgres_stamp(Postgres *postgres, GError **error);
bool postgres_claim(Database *database, bool *owned, GError **error);
bool postgres_recover(Database *database, bool *committed, GError **error);
bool postgres_maintain(Database *database, bool quiet, GError **error);
/* Makes the open transaction fail unless this process is still the owner. */
bool postgres_fence(Postgres *postgres, GError **error);
