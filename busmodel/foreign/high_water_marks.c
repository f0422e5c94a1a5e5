#include "busmodel/foreign/high_water_marks.h"
#include "busmodel/bus/state.h"

#define RECORD_MARKS "link-marks"
static const char *const COUNTER_RECORDS[] = {"link-sent", "link-taken"};

bool incarnation_is_valid(Bytes incarnation)
{
    for (size_t i = 0; i < incarnation.size; i++)
        if (!g_ascii_isgraph(incarnation.data[i]))
            return false;
    return incarnation.size > 0 && incarnation.size <= INCARNATION_LENGTH_MAX;
}

bool sequence_drop_arrived(Queue *queue, const HighWaterMark marks[PRIORITY_LEVELS])
{
    const Broker *broker = queue->bus->broker;
    bool known = true;

    for (int level = 0; level < PRIORITY_LEVELS; level++) {
        const HighWaterMark *mark = &marks[level];
        if (mark->incarnation[0] == '\0')
            continue;
        known = known && broker_issued(broker, mark->incarnation, mark->id);

        /* Asked of each entry: a restored store gives out ids again, but the entries that the
         * mark's run already held in the backup are the ones that the receiver saw. */
        QueueCursor cursor = {.levels_done = PRIORITY_LEVELS - 1 - level};
        Entry *entry;
        while ((entry = queue_next(queue, &cursor)) != NULL && entry->priority == level &&
               entry->id <= mark->id && broker_issued(broker, mark->incarnation, entry->id)) {
            BROKER_TRACE(broker, .history = HISTORY_FORWARDED, .queue = queue, .entry = entry->id);
            queue_remove(queue, entry);
        }
    }
    return known;
}

static LinkCounts stored_counts(const LinkCounters *counters)
{
    json_t *record =
        broker_record(counters->broker, COUNTER_RECORDS[counters->side], counters->key);
    return (LinkCounts){json_integer_value(json_object_get(record, "taken")),
                        json_integer_value(json_object_get(record, "closed"))};
}

LinkCounts counters_read(LinkCounters *counters)
{
    LinkCounts counts = stored_counts(counters);
    counts.taken += counters->unsaved;
    return counts;
}

void counters_write(LinkCounters *counters, LinkCounts counts)
{
    LinkCounts stored = stored_counts(counters);
    counters->unsaved = 0;
    if (counts.taken != stored.taken || counts.closed != stored.closed)
        broker_put_record(counters->broker, COUNTER_RECORDS[counters->side], counters->key,
                          json_pack("{sIsI}", "taken", (json_int_t)counts.taken, "closed",
                                    (json_int_t)counts.closed));
}

static void save_counters(Waiter *waiter)
{
    LinkCounters *counters = OWNER_OF(waiter, LinkCounters, save);
    counters_write(counters, counters_read(counters));
}

void counters_init(LinkCounters *counters, const Bus *bus, const char *peer, CounterSide side)
{
    *counters = (LinkCounters){.broker = bus->broker,
                               .side = side,
                               .key = g_strjoin("\n", bus->name, peer, NULL),
                               .save.wake = save_counters};
}

void counters_count_taken(LinkCounters *counters)
{
    if (counters->unsaved++ == 0)
        commit_before(counters->broker->commits, &counters->save);
}

void counters_clear(LinkCounters *counters)
{
    if (counters->unsaved > 0)
        save_counters(&counters->save);
    waiter_cancel(&counters->save);
    g_clear_pointer(&counters->key, g_free);
}

char *marks_key(const Bus *bus, const char *peer, const char *stream)
{
    return g_strjoin("\n", bus->name, peer, stream, NULL);
}

static void save_marks(Waiter *waiter)
{
    HighWaterMarks *marks = OWNER_OF(waiter, HighWaterMarks, save);
    json_t *rows = json_array();

    for (int level = 0; level < PRIORITY_LEVELS; level++) {
        const HighWaterMark *mark = &marks->levels[level];
        if (mark->incarnation[0] != '\0')
            json_array_append_new(
                rows, json_pack("[isI]", level, mark->incarnation, (json_int_t)mark->id));
    }
    broker_put_record(marks->broker, RECORD_MARKS, marks->key, json_pack("{so}", "marks", rows));
}

void marks_load(HighWaterMarks *marks, Broker *broker, const char *key)
{
    *marks = (HighWaterMarks){.broker = broker, .key = g_strdup(key), .save.wake = save_marks};

    json_t *rows = json_object_get(broker_record(broker, RECORD_MARKS, key), "marks"), *row;
    size_t i;
    json_array_foreach (rows, i, row) {
        int level;
        const char *incarnation;
        json_int_t id;
        if (json_unpack(row, "[isI]", &level, &incarnation, &id) != 0 || level < 0 ||
            level >= PRIORITY_LEVELS)
            continue;
        g_strlcpy(marks->levels[level].incarnation, incarnation,
                  sizeof marks->levels[level].incarnation);
        marks->levels[level].id = id;
    }
}

void marks_take(HighWaterMarks *marks, int level, const char *incarnation, uint64_t id)
{
    HighWaterMark *mark = &marks->levels[level];
    if (strcmp(mark->incarnation, incarnation) != 0)
        g_strlcpy(mark->incarnation, incarnation, sizeof mark->incarnation);
    mark->id = id;
    if (!waiter_is_waiting(&marks->save))
        commit_before(marks->broker->commits, &marks->save);
}

void marks_clear(HighWaterMarks *marks)
{
    if (waiter_is_waiting(&marks->save))
        save_marks(&marks->save);
    waiter_cancel(&marks->save);
    g_clear_pointer(&marks->key, g_free);
}

void marks_forget(Broker *broker, const char *key)
{
    if (broker_record(broker, RECORD_MARKS, key) != NULL)
        broker_put_record(broker, RECORD_MARKS, key, NULL);
}
