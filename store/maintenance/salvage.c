#include "store/maintenance/salvage.h"

#include "store/database/body_file.h"
#include "store/database/checksum.h"
#include "store/database/schema.h"
#include "store/rows.h"
#include "store/sqlite/driver.h"
#include "store/sqlite/pages.h"

/* A column's type for each letter: a number, or bytes. */
static const struct {
    const char *name, *columns;
} TABLES[TABLE_COUNT] = {
    [TABLE_RECORDS] = {"records", "bnbbb"},
    [TABLE_SEGMENT_REFS] = {"holds", "nnnnnnb"},
    [TABLE_FAILURES] = {"failures", "nnn"},
    [TABLE_PARTS] = {"parts", "nnb"},
    [TABLE_GARBAGE] = {"garbage", "n"},
    [TABLE_HISTORY] = {"history", "nnb"},
    [TABLE_HISTORY_INDEX] = {"history_index", "nnnnnb"},
};
#define EXTENT_COLUMNS "nnnn"

typedef struct {
    Database *draft;
    Database files; /* Only for its body file. */
    uint64_t bodies_size;
    TableId table;
    bool whole[TABLE_COUNT];
    bool stray, strays_are_current;
} Salvage;

static bool has_columns(Values row, const char *columns)
{
    bool same = (size_t)row.count == strlen(columns);
    for (int i = 0; same && i < row.count; i++)
        same = (row.at[i].bytes.data != NULL) == (columns[i] == 'b');
    return same;
}

static bool is_usable(const Salvage *salvage, Values row)
{
    if (!has_columns(row, TABLES[salvage->table].columns))
        return false;
    if (salvage->table == TABLE_RECORDS)
        return rows_record_is_sound(row);
    if (salvage->table == TABLE_SEGMENT_REFS)
        return rows_ref_is_sound(row);
    return !salvage->stray || checksum_matches((uint64_t)row.at[1].number,
                                               (uint64_t)row.at[0].number, row.at[2].bytes);
}

static bool take_row(void *context, Values row, GError **error)
{
    Salvage *salvage = context;
    if (is_usable(salvage, row))
        return sqlite_insert_unless_present(salvage->draft, schema_tables[salvage->table].insert,
                                            row, error);
    salvage->whole[salvage->table] = false;
    return true;
}

static bool take_extent(void *context, Values row, GError **error)
{
    Salvage *salvage = context;
    salvage->table = TABLE_PARTS;
    if (!has_columns(row, EXTENT_COLUMNS) || salvage->files.bodies == NULL ||
        (uint64_t)row.at[2].number >= salvage->bodies_size)
        return true;
    Extent extent = {(uint64_t)row.at[2].number, (uint64_t)row.at[3].number};
    extent.size = MIN(extent.size, salvage->bodies_size - extent.place);
    g_autoptr(GBytes) bytes = body_file_read(salvage->files.bodies, extent);
    return bytes == NULL ||
           take_row(salvage, VALUES(row.at[0], row.at[1], {.bytes = bytes_in(bytes)}), error);
}

/* A deleted message may return, but a deleted user or an outdated index must not. */
static bool take_stray(void *context, Values row, GError **error)
{
    static const TableId SOUGHT[] = {TABLE_PARTS, TABLE_RECORDS, TABLE_SEGMENT_REFS};
    Salvage *salvage = context;
    if (has_columns(row, EXTENT_COLUMNS))
        return salvage->whole[TABLE_PARTS] || take_extent(salvage, row, error);
    for (size_t i = 0; i < (salvage->strays_are_current ? G_N_ELEMENTS(SOUGHT) : 1); i++) {
        salvage->table = SOUGHT[i];
        if (!salvage->whole[SOUGHT[i]] && has_columns(row, TABLES[SOUGHT[i]].columns))
            return take_row(salvage, row, error);
    }
    return true;
}

bool salvage_rows(const char *path, Database *draft, StoreLosses *losses, GError **error)
{
    g_autoptr(Pages) pages = pages_open(path, error);
    if (pages == NULL)
        return false;
    g_autofree char *bodies = sqlite_bodies_path(path);
    Salvage salvage = {.draft = draft,
                       .bodies_size = files_size(bodies),
                       .strays_are_current = pages_know_free_list(pages)};
    bool ok = true, *whole = salvage.whole;
    if (salvage.bodies_size > 0 && !body_file_open_reader(&salvage.files, bodies, error))
        return false;
    for (TableId table = 0; ok && table < TABLE_COUNT; table++) {
        whole[salvage.table = table] = true;
        ok = pages_each_row(pages, draft, TABLES[table].name, schema_tables[table].since, take_row,
                            &salvage, &whole[table], error);
    }
    ok = ok && pages_each_row(pages, draft, "extents", 2, take_extent, &salvage,
                              &whole[TABLE_PARTS], error);
    salvage.stray = true;
    ok = ok && pages_each_stray_row(pages, take_stray, &salvage, error);
    g_clear_pointer(&salvage.files.bodies, body_file_close);

    losses->records = !whole[TABLE_RECORDS];
    losses->index = !whole[TABLE_SEGMENT_REFS];
    losses->history = !whole[TABLE_HISTORY] || !whole[TABLE_HISTORY_INDEX];
    for (TableId table = TABLE_HISTORY; ok && losses->history && table <= TABLE_HISTORY_INDEX;
         table++)
        ok = database_run(draft, schema_tables[table].clear, NO_VALUES, error);
    return ok;
}
