/* store/maintenance/maintenance.h: whole-store operations, which the calling process does by
 * itself. A backup is one SQLite file, whichever database it came from. */
#pragma once
#include "busmodel/topology/topology.h"
#include "store/store.h"

/* What an operation read and verified. */
typedef struct {
    uint64_t records;  /* Definitions, subscriptions, users and link state. */
    uint64_t messages; /* Those that some queue still waits for, each counted once. */
    uint64_t entries;  /* Their places on queues, subscriptions and transmission queues. */
    uint64_t bytes;    /* Of stored messages. */
} StoreContents;

/* Reads everything, and fails on the first damage. Works while a server runs. */
bool store_check(const StoreOptions *options, StoreContents *contents, GError **error);
bool store_check_backup(const char *file, StoreContents *contents, GError **error);

/* Writes one moment's state to `file`, which must not exist, and appears only once it is checked
 * and synced. Works while a server runs. */
bool store_backup(const StoreOptions *options, const char *file, StoreContents *contents,
                  GError **error);

/* What a salvage could not keep as it was. */
typedef struct {
    uint64_t moved;   /* Whole messages that lost their queue: now on an exception destination. */
    uint64_t damaged; /* Messages of which only some bytes are there. */
    uint64_t lost;    /* Messages that a queue waited for, of which nothing was found. */
    uint64_t dropped_records;     /* They depended on lost ones. */
    bool records, index, history; /* Which of these had damage. */
    bool login_locked;            /* No user was left, so SALVAGE_LOCK_USER was made. */
} StoreLosses;

/* It has no password, and only keeps login on. */
#define SALVAGE_LOCK_USER "_SYSTEM.Locked"

/* Writes a backup of all that can be read of an SQLite store, which no server may own and which
 * stays as it is. `definitions` are the configuration file's, and stand in for lost ones. */
bool store_salvage(const StoreOptions *options, const char *file, const Topology *definitions,
                   const Limits *limits, StoreContents *contents, StoreLosses *losses,
                   GError **error);

/* These two are all or nothing, and compare what they wrote with what they read. They fail with
 * BUS_ERROR_IN_USE while a server owns either store. A target that holds anything is
 * BUS_ERROR_NOT_ALLOWED unless `replace` is set; a damaged SQLite store that is replaced is
 * kept beside the new one. */
bool store_restore(const StoreOptions *options, const char *file, bool replace,
                   StoreContents *contents, GError **error);
bool store_copy(const StoreOptions *from, const StoreOptions *to, bool replace,
                StoreContents *contents, GError **error);

/* Reads one record of a store that another process owns.
 * Leaves `value` alone if there is no such record, or no store yet. */
bool store_peek_record(const StoreOptions *options, const char *kind, const char *key,
                       json_t **value, GError **error);
