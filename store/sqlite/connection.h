/* store/sqlite/connection.h: what the files of the SQLite driver share. */
#pragma once
#include "store/sqlite/driver.h"

#include <sqlite3.h>

enum { SQLITE_APPLICATION_ID = 0x42757342 /* "BusB" */, SQLITE_PAGE_BYTES = 8192 };

typedef struct {
    Database base;
    sqlite3 *handle;
    GHashTable *statements; /* By the address of their text. */

    /* The rest is for the store's writer. */
    int lock_fd;
    bool may_checkpoint; /* Whether closing may write the log into the file. */
    bool log_inherited;  /* It has commits from an earlier process. */
    int log_pages, checkpoint_at;
    int reserve_fd; /* A file with no name, whose space is given up when the disk fills. */
    bool has_reserve;
    int64_t file_pages;   /* As the log has it. */
    int64_t growth_limit; /* Pages by which the log may run ahead of the file's size. */

    int measured_pages; /* `log_pages` when space was last measured. */
    int64_t next_round; /* Monotonic. */
    int quiet_rounds;
    bool shrinking, shrinking_bodies;
    uint64_t measured_bodies; /* The size of the body file when space was last measured. */
} Sqlite;

/* Reports SQLite's result code, unless it means success. */
bool sqlite_ok(Sqlite *sqlite, int result, GError **error);
bool sqlite_execute(Sqlite *sqlite, const char *script, GError **error);

/* in_place.c */
bool sqlite_watch_files(Sqlite *sqlite, GError **error);
/* Fails, for good, once a restart would no longer find what this connection has committed. */
bool sqlite_check_in_place(Sqlite *sqlite, GError **error);

/* space.c */
bool sqlite_space_start(Sqlite *sqlite, const StoreOptions *options, GError **error);
bool sqlite_space_maintain(Database *database, bool quiet, GError **error);
bool sqlite_space_recover(Database *database, bool *committed, GError **error);

/* vfs.c: the name of a VFS over the default one, which merges adjacent writes to the log. */
const char *sqlite_buffered_vfs(void);
/* For a large new file. One sync at its end would hold up a server's syncs on the same disk. */
void sqlite_sync_in_steps(Sqlite *sqlite);
