#include "store/maintenance/audit.h"

#include "store/database/schema.h"
#include "store/rows.h"
#include "store/segments.h"
#include "store/sqlite/driver.h"

typedef struct {
    uint64_t segment;
    uint64_t slots; /* That any queue holds. */
} Held;

typedef struct {
    Database *database;
    StoreContents *contents;
    GArray *held;
} Audit;

static bool count_record(void *context, const char *kind, const char *key, Bytes json,
                         GError **error)
{
    ((Audit *)context)->contents->records++;
    return true;
}

static bool count_ref(void *context, const SegmentRef *ref, GError **error)
{
    Audit *audit = context;
    GArray *held = audit->held;
    audit->contents->entries += (uint64_t)__builtin_popcountll(ref->slots);
    if (held->len == 0 || g_array_index(held, Held, held->len - 1).segment != ref->segment)
        g_array_append_vals(held, &(Held){.segment = ref->segment}, 1);
    g_array_index(held, Held, held->len - 1).slots |= ref->slots;
    return true;
}

static bool check_body(Audit *audit, const Body *body, GError **error)
{
    uint64_t size = 0;
    if (!parts_body_size(audit->database, body, &size, error))
        return false;
    audit->contents->bytes += size;
    return size == body->size ||
           database_damaged(audit->database, error,
                            "body %" G_GUINT64_FORMAT " lacks a chunk, or one fails its checksum",
                            body->id);
}

static bool check_segment(Audit *audit, const Held *held, GError **error)
{
    Message *messages[SEGMENT_SLOTS];
    if (!segments_get(audit->database, held->segment, messages, &audit->contents->bytes, error))
        return false;
    uint64_t missing = held->slots;
    for (int slot = 0; slot < SEGMENT_SLOTS; slot++)
        if (messages[slot])
            missing &= ~(UINT64_C(1) << slot);
    bool ok = messages[0] == NULL || messages[0]->body == NULL ||
              check_body(audit, messages[0]->body, error);
    segments_unref(messages);
    if (!ok)
        return false;
    audit->contents->messages += (uint64_t)__builtin_popcountll(held->slots);
    return missing == 0 ||
           database_damaged(audit->database, error,
                            "segment %" G_GUINT64_FORMAT " lacks a message that a queue waits for",
                            held->segment);
}

#define COUNT_SEGMENTS(table)                                                                      \
    "SELECT count(*) FROM " table " WHERE id < $1 AND id % " G_STRINGIFY(SEGMENT_PARTS) " = 0"

static bool check_all_held(Audit *audit, GError **error)
{
    Database *database = audit->database;
    int64_t rows = 0, extents = 0, garbage = 0, format;
    Values below = VALUES(number_value(FIRST_CHUNK_ID));
    if (!database->driver->get_format(database, &format, error) ||
        (format >= schema_tables[TABLE_GARBAGE].since &&
         !database_numbers(database, "SELECT count(*) FROM garbage", NO_VALUES, &garbage, error)))
        return false;
    if (!database_numbers(database, COUNT_SEGMENTS("parts"), below, &rows, error) ||
        (database->bodies != NULL &&
         !database_numbers(database, COUNT_SEGMENTS("extents"), below, &extents, error)))
        return false;
    return rows + extents == audit->held->len + garbage ||
           database_damaged(database, error, "it has messages that belong to no queue");
}

bool audit_database(Database *database, StoreContents *contents, GError **error)
{
    g_autoptr(GArray) held = g_array_new(false, false, sizeof(Held));
    Audit audit = {database, contents, held};
    *contents = (StoreContents){0};
    bool is_sqlite = g_str_equal(database->driver->kind, "sqlite");
    bool ok = (!is_sqlite || sqlite_check_pages(database, error)) &&
              rows_each_record(database, count_record, &audit, error) &&
              rows_each_ref(database, count_ref, &audit, error);
    for (guint i = 0; ok && i < held->len; i++)
        ok = check_segment(&audit, &g_array_index(held, Held, i), error);
    return ok && check_all_held(&audit, error);
}
