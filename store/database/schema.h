/* store/database/schema.h: the tables, and the steps from each format to the next. */
#pragma once
#include "store/database/database.h"

/* A part's id is its segment's, times this, plus its place in the segment. */
#define SEGMENT_PARTS 4096

typedef struct {
    const char *sql;  /* NULL ends a migration. */
    const char *only; /* The kind of database that it is for; NULL for all. */
} SchemaStep;

/* Migration i leads from format i to format i + 1. A released one never changes. */
typedef struct {
    const SchemaStep *const *migrations;
    int format;
} Schema;

extern const Schema store_schema;

/* Fails on a format from a newer release. */
bool schema_format(Database *database, const Schema *schema, int64_t *format, GError **error);
/* Creates or migrates the tables, all or nothing. */
bool schema_upgrade(Database *database, const Schema *schema, GError **error);

typedef enum {
    TABLE_RECORDS,
    TABLE_SEGMENT_REFS,
    TABLE_FAILURES,
    TABLE_PARTS,
    TABLE_GARBAGE,
    TABLE_HISTORY,
    TABLE_HISTORY_INDEX,
    TABLE_COUNT
} TableId;

/* `select` gives every row in key order, with the columns that `insert` takes. */
typedef struct {
    const char *select, *insert, *clear;
    int since; /* The first format that has it; 0 for all. */
} Table;

extern const Table schema_tables[TABLE_COUNT];
