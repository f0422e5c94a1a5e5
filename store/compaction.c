#include "store/compaction.h"
#include "store/segments.h"

enum {
    SETTLE_US = 2 * G_TIME_SPAN_SECOND,
    NOTED_MAX = 1 << 18, /* Beyond this, a segment keeps its space until more of it leaves. */
    STEP_US = 2 * G_TIME_SPAN_MILLISECOND,
    STEP_BYTES = 2 << 20,
};

struct Compaction {
    GHashTable *noted; /* Segment ids, as pointers. */
    GArray *settling;  /* Those noted before `settled_at` was set, */
    GArray *due;       /* and those noted before that. */
    int64_t settled_at;
};

Compaction *compaction_new(void)
{
    Compaction *compaction = g_new(Compaction, 1);
    *compaction = (Compaction){.noted = g_hash_table_new(NULL, NULL),
                               .settling = g_array_new(FALSE, FALSE, sizeof(uint64_t)),
                               .due = g_array_new(FALSE, FALSE, sizeof(uint64_t))};
    return compaction;
}

void compaction_free(Compaction *compaction)
{
    g_hash_table_unref(compaction->noted);
    g_array_unref(compaction->settling);
    g_array_unref(compaction->due);
    g_free(compaction);
}

void compaction_note(Compaction *compaction, const Batch *batch)
{
    uint64_t last = 0;
    for (guint i = 0; i < batch->removals->len; i++) {
        uint64_t segment = ENTRY_SEGMENT(g_array_index(batch->removals, EntryChange, i).entry);
        if (segment != last && g_hash_table_size(compaction->noted) < NOTED_MAX)
            g_hash_table_add(compaction->noted, GSIZE_TO_POINTER(segment));
        last = segment;
    }
}

static void advance(Compaction *compaction, int64_t now)
{
    if (compaction->due->len > 0 || now < compaction->settled_at)
        return;
    GArray *empty = compaction->due;
    compaction->due = compaction->settling;
    compaction->settling = empty;
    compaction->settled_at = now + SETTLE_US / 2;

    GHashTableIter at;
    g_hash_table_iter_init(&at, compaction->noted);
    for (gpointer segment; g_hash_table_iter_next(&at, &segment, NULL);)
        g_array_append_vals(empty, &(uint64_t){GPOINTER_TO_SIZE(segment)}, 1);
    g_hash_table_remove_all(compaction->noted);
}

typedef struct {
    const uint64_t *segments;
    size_t count;
    uint64_t slots[VALUES_MAX]; /* That any queue still waits for. */
} Group;

static bool add_slots(void *context, Values row, GError **error)
{
    Group *group = context;
    for (size_t i = 0; i < group->count; i++)
        if (group->segments[i] == (uint64_t)row.at[0].number)
            group->slots[i] |= (uint64_t)row.at[1].number;
    return true;
}

/* Takes segments off the end of `due`. */
static bool compact_group(GArray *due, Database *database, GByteArray *scratch, uint64_t *bytes,
                          GError **error)
{
    Group group = {.count = MIN(due->len, VALUES_MAX)};
    group.segments = &g_array_index(due, uint64_t, due->len - group.count);
    if (!database_query_among(database, "SELECT segment, slots FROM holds WHERE segment" AMONG,
                              group.segments, group.count, add_slots, &group, error))
        return false;

    bool ok = true, began = false;
    for (size_t i = group.count; ok && i-- > 0 && *bytes < STEP_BYTES; due->len--) {
        if (group.slots[i] == 0 || __builtin_popcountll(group.slots[i]) > SEGMENT_SLOTS / 2)
            continue;
        ok = (began || database->driver->begin(database, error)) &&
             segments_compact(database, group.segments[i], group.slots[i], scratch, bytes, error);
        began = true;
        *bytes += database->driver->local ? 0 : STEP_BYTES / 4; /* For the round trips. */
    }
    return !began || database_finish(database, ok, error);
}

bool compaction_step(Compaction *compaction, Database *database, GByteArray *scratch, bool *more,
                     GError **error)
{
    int64_t start = g_get_monotonic_time();
    uint64_t bytes = 0;
    advance(compaction, start);
    if (database->damaged)
        g_array_set_size(compaction->due, 0);
    while (compaction->due->len > 0 && bytes < STEP_BYTES &&
           g_get_monotonic_time() < start + STEP_US)
        if (!compact_group(compaction->due, database, scratch, &bytes, error))
            return false;
    *more = compaction->due->len > 0;
    return true;
}
