#include "busmodel/sequence.h"

#define RECORD_MARKS "link-marks"
static const char *const TALLY_RECORDS[] = {"link-sent", "link-taken"};

bool sequence_run_valid(Bytes run)
{
    for (size_t i = 0; i < run.size; i++)
        if (!g_ascii_isgraph(run.data[i]))
            return false;
    return run.size > 0 && run.size <= RUN_LENGTH_MAX;
}

bool sequence_drop_arrived(Queue *queue, const Mark marks[PRIORITY_LEVELS])
{
    const Broker *broker = queue->bus->broker;
    bool known = true;

    for (int level = 0; level < PRIORITY_LEVELS; level++) {
        const Mark *mark = &marks[level];
        if (mark->run[0] == '\0')
            continue;
        known = known && broker_issued(broker, mark->run, mark->id);

        /* Asked of each entry: a restored store gives out ids again, but the entries that the
         * mark's run already held in the backup are the ones that the receiver saw. */
        Entry *entry;
        while ((entry = prioq_seek(&queue->entries, level, 0, (PrioqFilter){0})) != NULL &&
               entry->id <= mark->id && broker_issued(broker, mark->run, entry->id))
            queue_remove(queue, entry);
    }
    return known;
}

static Counts stored_counts(const Tally *tally)
{
    json_t *record = broker_record(tally->broker, TALLY_RECORDS[tally->side], tally->key);
    return (Counts){json_integer_value(json_object_get(record, "taken")),
                    json_integer_value(json_object_get(record, "closed"))};
}

Counts tally_read(Tally *tally)
{
    Counts counts = stored_counts(tally);
    counts.taken += tally->unsaved;
    return counts;
}

void tally_write(Tally *tally, Counts counts)
{
    Counts stored = stored_counts(tally);
    tally->unsaved = 0;
    if (counts.taken != stored.taken || counts.closed != stored.closed)
        broker_put_record(tally->broker, TALLY_RECORDS[tally->side], tally->key,
                          json_pack("{sIsI}", "taken", (json_int_t)counts.taken, "closed",
                                    (json_int_t)counts.closed));
}

static void save_tally(Waiter *waiter)
{
    Tally *tally = OWNER_OF(waiter, Tally, save);
    tally_write(tally, tally_read(tally));
}

void tally_init(Tally *tally, const Bus *bus, const char *peer, TallySide side)
{
    *tally = (Tally){.broker = bus->broker,
                     .side = side,
                     .key = g_strjoin("\n", bus->name, peer, NULL),
                     .save.wake = save_tally};
}

void tally_count_taken(Tally *tally)
{
    if (tally->unsaved++ == 0)
        broker_before_commit(tally->broker, &tally->save);
}

void tally_clear(Tally *tally)
{
    if (tally->unsaved > 0)
        save_tally(&tally->save);
    waiter_cancel(&tally->save);
    g_clear_pointer(&tally->key, g_free);
}

char *marks_key(const Bus *bus, const char *peer, const char *stream)
{
    return g_strjoin("\n", bus->name, peer, stream, NULL);
}

static void save_marks(Waiter *waiter)
{
    Marks *marks = OWNER_OF(waiter, Marks, save);
    json_t *rows = json_array();

    for (int level = 0; level < PRIORITY_LEVELS; level++) {
        const Mark *mark = &marks->levels[level];
        if (mark->run[0] != '\0')
            json_array_append_new(rows, json_pack("[isI]", level, mark->run, (json_int_t)mark->id));
    }
    broker_put_record(marks->broker, RECORD_MARKS, marks->key, json_pack("{so}", "marks", rows));
}

void marks_load(Marks *marks, Broker *broker, const char *key)
{
    *marks = (Marks){.broker = broker, .key = g_strdup(key), .save.wake = save_marks};

    json_t *rows = json_object_get(broker_record(broker, RECORD_MARKS, key), "marks"), *row;
    size_t i;
    json_array_foreach (rows, i, row) {
        int level;
        const char *run;
        json_int_t id;
        if (json_unpack(row, "[isI]", &level, &run, &id) != 0 || level < 0 ||
            level >= PRIORITY_LEVELS)
            continue;
        g_strlcpy(marks->levels[level].run, run, sizeof marks->levels[level].run);
        marks->levels[level].id = id;
    }
}

void marks_take(Marks *marks, int level, const char *run, uint64_t id)
{
    Mark *mark = &marks->levels[level];
    if (strcmp(mark->run, run) != 0)
        g_strlcpy(mark->run, run, sizeof mark->run);
    mark->id = id;
    if (marks->save.list == NULL)
        broker_before_commit(marks->broker, &marks->save);
}

void marks_clear(Marks *marks)
{
    if (marks->save.list != NULL)
        save_marks(&marks->save);
    waiter_cancel(&marks->save);
    g_clear_pointer(&marks->key, g_free);
}

void marks_forget(Broker *broker, const char *key)
{
    if (broker_record(broker, RECORD_MARKS, key) != NULL)
        broker_put_record(broker, RECORD_MARKS, key, NULL);
}
