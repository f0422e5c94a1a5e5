#include "busmodel/foreign/high_water_marks.h"
#include "busmodel/bus/state.h"

#define RECORD_RETIRED "link-closed" /* The highest count of a foreign bus that has gone. */
static const char *const COUNTER_RECORDS[] = {RECORD_SENT, RECORD_TAKEN};

char *marks_sender_token(Broker *broker)
{
    const char *incarnation = broker_incarnation(broker);
    return broker->reroutings > 0 ? g_strdup_printf("%s.%u", incarnation, broker->reroutings)
                                  : g_strdup(incarnation);
}

bool incarnation_is_valid(Bytes incarnation)
{
    for (size_t i = 0; i < incarnation.size; i++)
        if (!g_ascii_isgraph(incarnation.data[i]))
            return false;
    return incarnation.size > 0 && incarnation.size <= INCARNATION_LENGTH_MAX;
}

bool marks_drop_arrived(Queue *queue, const HighWaterMark marks[PRIORITY_LEVELS])
{
    const Broker *broker = queue->bus->broker;
    bool known = true;

    for (int level = 0; level < PRIORITY_LEVELS; level++) {
        const HighWaterMark *mark = &marks[level];
        if (mark->incarnation[0] == '\0')
            continue;
        g_autofree char *incarnation =
            g_strndup(mark->incarnation, strcspn(mark->incarnation, "."));
        known = known && broker_issued(broker, incarnation, mark->id);

        /* Asked of each entry: a restored store gives out ids again, but the entries that the
         * mark's incarnation already held in the backup are the ones that the receiver saw. */
        QueueCursor cursor = {.levels_done = PRIORITY_LEVELS - 1 - level};
        Entry *entry;
        while ((entry = queue_next(queue, &cursor)) != NULL && entry->priority == level &&
               entry->id <= mark->id && broker_issued(broker, incarnation, entry->id)) {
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
    if (record == NULL && counters->side == COUNTER_SENDER)
        return (LinkCounts){
            .closed = json_integer_value(broker_record(counters->broker, RECORD_RETIRED, ""))};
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

void counters_count_closed(LinkCounters *counters)
{
    LinkCounts counts = counters_read(counters);
    counts.closed++;
    counters_write(counters, counts);
}

void counters_retire(Broker *broker, const json_t *record)
{
    json_int_t closed = json_integer_value(json_object_get(record, "closed"));
    if (closed > json_integer_value(broker_record(broker, RECORD_RETIRED, "")))
        broker_put_record(broker, RECORD_RETIRED, "", json_integer(closed));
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

char *marks_mapping_stream(const char *remote, const char *local)
{
    return g_strjoin("\n", SOURCE_MAPPING, remote, local, NULL);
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

static void read_levels(const Broker *broker, const char *key,
                        HighWaterMark levels[PRIORITY_LEVELS])
{

    json_t *rows = json_object_get(broker_record(broker, RECORD_MARKS, key), "marks"), *row;
    size_t i;
    json_array_foreach (rows, i, row) {
        int level;
        const char *incarnation;
        json_int_t id;
        if (json_unpack(row, "[isI]", &level, &incarnation, &id) != 0 || level < 0 ||
            level >= PRIORITY_LEVELS)
            continue;
        g_strlcpy(levels[level].incarnation, incarnation, sizeof levels[level].incarnation);
        levels[level].id = id;
    }
}

HighWaterMarks *marks_in_use(const Broker *broker, const char *key)
{
    return g_hash_table_lookup(broker->marks_in_use, key);
}

HighWaterMark marks_read(const Broker *broker, const char *key, int level)
{
    const HighWaterMarks *marks = marks_in_use(broker, key);
    HighWaterMark levels[PRIORITY_LEVELS] = {0};
    if (marks != NULL)
        return marks->levels[level];
    read_levels(broker, key, levels);
    return levels[level];
}

void marks_load(HighWaterMarks *marks, Broker *broker, const char *key,
                void (*evict)(HighWaterMarks *marks, const char *why))
{
    HighWaterMarks *older = marks_in_use(broker, key);
    if (older != NULL)
        older->evict(older, "another connection of the same bus has attached this link");
    *marks = (HighWaterMarks){
        .broker = broker, .key = g_strdup(key), .evict = evict, .save.wake = save_marks};
    read_levels(broker, key, marks->levels);
    g_hash_table_insert(broker->marks_in_use, marks->key, marks);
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
    g_hash_table_remove(marks->broker->marks_in_use, marks->key);
    g_clear_pointer(&marks->key, g_free);
    g_clear_pointer(&marks->sender, g_free);
}

void marks_forget(Broker *broker, const char *key)
{
    if (broker_record(broker, RECORD_MARKS, key) != NULL)
        broker_put_record(broker, RECORD_MARKS, key, NULL);
}
