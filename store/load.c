#include "store/load.h"
#include "store/rows.h"
#include "store/segments.h"

typedef struct {
    Broker *broker;
    GArray *unsized; /* SegmentRef, without summaries, by rising segment. */
} Loading;

static bool restore_record(void *broker, const char *kind, const char *key, Bytes json,
                           GError **error)
{
    return broker_restore_record(broker, kind, key, json, error);
}

static bool restore_ref(void *context, const SegmentRef *ref, GError **error)
{
    Loading *loading = context;
    if (segment_ref_lacks_sizes(ref)) {
        SegmentRef bare = *ref;
        bare.summary = NULL;
        g_array_append_val(loading->unsized, bare);
    }
    return broker_restore_ref(loading->broker, ref, error);
}

static void restore_failures(void *broker, const EntryChange *change)
{
    broker_restore_failures(broker, change);
}

/* What cannot be read now is left for the next start. */
static void restore_sizes(Database *reader, Broker *broker, const SegmentRef *refs, size_t count)
{
    Part parts[VALUES_MAX];
    for (size_t i = 0; i < count; i++)
        parts[i] = segment_part(refs[i].segment);
    bool readable = parts_read(reader, parts, count, NULL);
    for (size_t i = 0; i < count; i++) {
        Message *messages[SEGMENT_SLOTS];
        if (readable && segments_read_rest(reader, &parts[i], NULL) && parts[i].sound) {
            segments_parse(&parts[i], messages);
            broker_restore_sizes(broker, &refs[i], messages);
            segments_unref(messages);
        }
        part_clear(&parts[i]);
    }
}

bool load_broker(Database *reader, Broker *broker, GError **error)
{
    g_autoptr(GArray) unsized = g_array_new(FALSE, FALSE, sizeof(SegmentRef));
    if (!rows_each_record(reader, restore_record, broker, error) ||
        !broker_restore_objects(broker, error) ||
        !rows_each_ref(reader, restore_ref, &(Loading){broker, unsized}, error))
        return false;
    for (guint i = 0; i < unsized->len; i += VALUES_MAX)
        restore_sizes(reader, broker, &g_array_index(unsized, SegmentRef, i),
                      MIN(unsized->len - i, VALUES_MAX));
    return rows_each_failures(reader, restore_failures, broker, error);
}
