#include "store/garbage.h"
#include "store/parts.h"

bool garbage_add(Database *database, uint64_t segment, GError **error)
{
    database->has_no_garbage = false;
    return database_run(database,
                        "INSERT INTO garbage SELECT $1"
                        " WHERE NOT EXISTS (SELECT 1 FROM holds WHERE segment = $1)"
                        " ON CONFLICT DO NOTHING",
                        VALUES(number_value(segment)), error);
}

static bool keep_segment(void *segments, Values row, GError **error)
{
    g_array_append_val(segments, row.at[0].number);
    return true;
}

bool garbage_step(Database *database, bool *more, GError **error)
{
    g_autoptr(GArray) segments = g_array_new(FALSE, FALSE, sizeof(uint64_t));
    if (database->has_no_garbage)
        return true;
    if (!database_query(database, "SELECT segment FROM garbage ORDER BY segment LIMIT $1",
                        VALUES(number_value(GARBAGE_STEP)), keep_segment, segments, error))
        return false;
    if ((database->has_no_garbage = segments->len == 0))
        return true;

    *more = true;
    uint64_t last = g_array_index(segments, uint64_t, segments->len - 1);
    bool ok = database->driver->begin(database, error) &&
              database_run(database, "DELETE FROM garbage WHERE segment <= $1",
                           VALUES(number_value(last)), error);
    for (guint i = 0; ok && i < segments->len; i++)
        ok = parts_delete_unreferenced(database, g_array_index(segments, uint64_t, i), error);
    return database_finish(database, ok, error);
}
