#include "store/parts.h"

#include "store/database/body_file.h"
#include "store/database/checksum.h"
#include "store/database/schema.h"

#include <errno.h>

enum {
    /* Below this, a second sync costs more than the trip through SQLite's log. */
    EXTENT_BYTES_MIN = 64 << 10,
    SYNCED_EXTENT_BYTES_MIN = 16 << 10, /* When the commit needs that sync anyway. */
};

#define IN_RANGE " WHERE id >= $1 AND id < $2"
#define UNREFERENCED IN_RANGE " AND NOT EXISTS (SELECT 1 FROM holds WHERE segment = $3)"

static bool is_extent(const Database *database, size_t size)
{
    if (database->bodies == NULL)
        return false;
    return database->damaged || size >= EXTENT_BYTES_MIN ||
           (size >= SYNCED_EXTENT_BYTES_MIN && body_file_needs_sync(database->bodies));
}

bool parts_put(Database *database, uint64_t id, const Bytes *pieces, size_t count,
               GByteArray *scratch, GError **error)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += pieces[i].size;

    if (is_extent(database, size)) {
        uint64_t place, checksum = checksum_pieces(id, pieces, count);
        return body_file_write(database, pieces, count, &place, error) &&
               database_run(database, "INSERT INTO extents VALUES ($1, $2, $3, $4)",
                            VALUES(number_value(id), number_value(checksum), number_value(place),
                                   number_value(size)),
                            error);
    }
    g_byte_array_set_size(scratch, 0);
    for (size_t i = 0; count > 1 && i < count; i++)
        g_byte_array_append(scratch, pieces[i].data, (guint)pieces[i].size);
    Bytes whole = count > 1 ? (Bytes){scratch->data, size} : pieces[0];
    return database_run(
        database, schema_tables[TABLE_PARTS].insert,
        VALUES(number_value(id), number_value(checksum_bytes(id, whole)), {.bytes = whole}), error);
}

typedef struct {
    const char *rows, *find_extents, *extents;
} Deletion;

#define DELETION(where)                                                                            \
    {                                                                                              \
        "DELETE FROM parts" where, "SELECT place, size FROM extents" where,                        \
            "DELETE FROM extents" where                                                            \
    }

typedef struct {
    BodyFile *file;
    bool any;
} Releasing;

static bool release_extent(void *context, Values row, GError **error)
{
    Releasing *releasing = context;
    releasing->any = true;
    body_file_release(releasing->file,
                      (Extent){(uint64_t)row.at[0].number, (uint64_t)row.at[1].number});
    return true;
}

/* Deleting a row rearranges its neighbours, so with a damaged page about, rows are left alone. */
static bool run_deletion(Database *database, const Deletion *deletion, Values arguments,
                         GError **error)
{
    Releasing releasing = {database->bodies, false};
    return (database->bodies == NULL || database_query(database, deletion->find_extents, arguments,
                                                       release_extent, &releasing, error)) &&
           (!releasing.any || database_run(database, deletion->extents, arguments, error)) &&
           (database->damaged || database_run(database, deletion->rows, arguments, error));
}

bool parts_delete(Database *database, uint64_t first, uint64_t end, GError **error)
{
    static const Deletion RANGE = DELETION(IN_RANGE);
    return run_deletion(database, &RANGE, VALUES(number_value(first), number_value(end)), error);
}

bool parts_delete_unreferenced(Database *database, uint64_t segment, GError **error)
{
    static const Deletion SEGMENT = DELETION(UNREFERENCED);
    return run_deletion(database, &SEGMENT,
                        VALUES(number_value(segment * SEGMENT_PARTS),
                               number_value((segment + 1) * SEGMENT_PARTS), number_value(segment)),
                        error);
}

void part_clear(Part *part)
{
    g_clear_pointer(&part->bytes, g_bytes_unref);
}

typedef struct {
    Database *database;
    Part *parts;
    size_t count;
} Reading;

/* Takes `bytes`. */
static void fill(Reading *reading, Values row, GBytes *bytes)
{
    uint64_t id = (uint64_t)row.at[0].number;
    bool sound = bytes != NULL && checksum_matches((uint64_t)row.at[1].number, id, bytes_in(bytes));
    for (Part *part = reading->parts; part < reading->parts + reading->count; part++) {
        if (part->id == id && !part->sound) {
            part_clear(part);
            *part = (Part){id, bytes ? g_bytes_ref(bytes) : NULL, sound};
        }
    }
    g_clear_pointer(&bytes, g_bytes_unref);
}

static GBytes *read_extent(const Database *database, Values row)
{
    return body_file_read(database->bodies,
                          (Extent){(uint64_t)row.at[2].number, (uint64_t)row.at[3].number});
}

static bool take_extent(void *context, Values row, GError **error)
{
    Reading *reading = context;
    GBytes *bytes = read_extent(reading->database, row);
    if (bytes == NULL && errno != 0)
        return database_fail(reading->database, FAULT_PASSING, error, "a read from disk failed: %s",
                             g_strerror(errno));
    fill(reading, row, bytes);
    return true;
}

static bool take_row(void *context, Values row, GError **error)
{
    fill(context, row, g_bytes_new(row.at[2].bytes.data, row.at[2].bytes.size));
    return true;
}

static bool query_unsound(Reading *reading, const char *sql, RowVisitor *visit, GError **error)
{
    uint64_t ids[VALUES_MAX];
    size_t count = 0;
    for (size_t i = 0; i < reading->count; i++)
        if (!reading->parts[i].sound)
            ids[count++] = reading->parts[i].id;
    return count == 0 ||
           database_query_among(reading->database, sql, ids, count, visit, reading, error);
}

/* Compaction may move a part between the two tables, or within the file, while it is read. */
static bool read_together(Database *database, Part *parts, size_t count, GError **error)
{
    enum { ATTEMPTS = 3 };
    Reading reading = {database, parts, count};
    for (int attempt = 0; attempt < (database->bodies ? ATTEMPTS : 1); attempt++)
        if ((database->bodies != NULL &&
             !query_unsound(&reading,
                            "SELECT id, checksum, place, size FROM extents WHERE id" AMONG,
                            take_extent, error)) ||
            !query_unsound(&reading, "SELECT id, checksum, bytes FROM parts WHERE id" AMONG,
                           take_row, error))
            return false;
    return true;
}

bool parts_read(Database *database, Part *parts, size_t count, GError **error)
{
    g_autoptr(GError) failure = NULL;
    if (read_together(database, parts, count, &failure))
        return true;
    if (failure->code != BUS_ERROR_MALFORMED) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    /* A damaged page ended the query, so each part gets one of its own. */
    for (size_t i = 0; count > 1 && i < count; i++)
        if (!parts_read(database, &parts[i], 1, error))
            return false;
    return true;
}

typedef struct {
    Database *database;
    RowVisitor *visit;
    void *context;
} Listing;

static bool list_extent(void *context, Values row, GError **error)
{
    Listing *listing = context;
    g_autoptr(GBytes) bytes = read_extent(listing->database, row);
    if (bytes == NULL)
        return database_damaged(listing->database, error, "a body cannot be read from its file");
    return listing->visit(listing->context,
                          VALUES(row.at[0], row.at[1], {.bytes = bytes_in(bytes)}), error);
}

bool parts_each_extent(Database *database, RowVisitor *visit, void *context, GError **error)
{
    return database->bodies == NULL ||
           database_query(database, "SELECT id, checksum, place, size FROM extents ORDER BY id",
                          NO_VALUES, list_extent, &(Listing){database, visit, context}, error);
}

bool parts_body_size(Database *database, const Body *body, uint64_t *size, GError **error)
{
    for (uint32_t index = 0; index < body->chunks; index++) {
        g_auto(Part) chunk = {.id = CHUNK_ID(body->id, index)};
        if (!parts_read(database, &chunk, 1, error))
            return false;
        *size += chunk.sound ? g_bytes_get_size(chunk.bytes) : 0;
    }
    return true;
}
