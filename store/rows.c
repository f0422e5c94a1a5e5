#include "store/rows.h"

#include "store/database/checksum.h"
#include "store/database/schema.h"

#include <sodium.h>

typedef struct {
    Database *database;
    union {
        RecordVisitor *record;
        SegmentRefVisitor *ref;
        FailuresVisitor *failures;
    } visit;
    void *context;
    GByteArray *summary;
} Reading;

typedef uint64_t Checksum(uint64_t seed, Bytes bytes);

static uint64_t record_checksum(Checksum *sum, Bytes id, Bytes kind, Bytes key, Bytes json)
{
    return sum(sum(sum(sum(0, id), kind), key), json);
}

bool rows_put_record(Database *database, const RecordChange *change, GError **error)
{
    Bytes kind = bytes_of(change->kind), key = bytes_of(change->key);
    uint8_t digest[20];
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, sizeof digest);
    crypto_generichash_update(&state, kind.data, kind.size + 1);
    crypto_generichash_update(&state, key.data, key.size);
    crypto_generichash_final(&state, digest, sizeof digest);
    Value id = bytes_value(digest, sizeof digest);

    if (change->value == NULL)
        return database_run(database, "DELETE FROM records WHERE id = $1", VALUES(id), error);
    Bytes json = bytes_of(change->value);
    return database_run(
        database, schema_tables[TABLE_RECORDS].insert,
        VALUES(id, number_value(record_checksum(checksum_bytes, id.bytes, kind, key, json)),
               {.bytes = kind}, {.bytes = key}, {.bytes = json}),
        error);
}

bool rows_record_is_sound(Values row)
{
    Bytes id = row.at[0].bytes, kind = row.at[2].bytes, key = row.at[3].bytes,
          json = row.at[4].bytes;
    uint64_t checksum = (uint64_t)row.at[1].number;
    return checksum == record_checksum(checksum_bytes, id, kind, key, json) ||
           checksum == record_checksum(checksum_format_1_bytes, id, kind, key, json);
}

static bool read_record(void *context, Values row, GError **error)
{
    Reading *reading = context;
    if (!rows_record_is_sound(row))
        return database_damaged(reading->database, error, "a record fails its checksum");
    g_autofree char *kind = bytes_dup_text(row.at[2].bytes);
    g_autofree char *key = bytes_dup_text(row.at[3].bytes);
    return reading->visit.record(reading->context, kind, key, row.at[4].bytes, error);
}

bool rows_each_record(Database *database, RecordVisitor *visit, void *context, GError **error)
{
    Reading reading = {.database = database, .visit.record = visit, .context = context};
    return database_query(database, schema_tables[TABLE_RECORDS].select, NO_VALUES, read_record,
                          &reading, error);
}

static Value ref_summary(const SegmentRef *ref)
{
    return ref->summary ? bytes_value(ref->summary->data, ref->summary->len) : bytes_value(NULL, 0);
}

/* The slots enter by exclusive or, so that SQL can clear some without reading the row back. */
static uint64_t ref_checksum(const SegmentRef *ref)
{
    uint64_t numbers[] = {GUINT64_TO_LE(ref->segment), GUINT64_TO_LE(ref->queue),
                          GUINT64_TO_LE((uint64_t)ref->arrived << 8 | ref->priority)};
    uint64_t sum = checksum_bytes(0, (Bytes){(const uint8_t *)numbers, sizeof numbers});
    return checksum_bytes(sum, ref_summary(ref).bytes) ^ ref->slots;
}

static uint64_t format_1_ref_checksum(const SegmentRef *ref)
{
    uint64_t sum = 0, numbers[] = {ref->segment, ref->queue, ref->arrived, ref->priority};
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        sum = checksum_format_1_number(sum, numbers[i]);
    return checksum_format_1_bytes(sum, ref_summary(ref).bytes) ^ ref->slots;
}

bool rows_put_ref(Database *database, const SegmentRef *ref, GError **error)
{
    return database_run(database, schema_tables[TABLE_SEGMENT_REFS].insert,
                        VALUES(number_value(ref->segment), number_value(ref->queue),
                               number_value(ref->slots), number_value(ref_checksum(ref)),
                               number_value(ref->arrived), number_value(ref->priority),
                               ref_summary(ref)),
                        error);
}

bool rows_release(Database *database, uint64_t segment, uint64_t queue, uint64_t slots,
                  GError **error)
{
    Values arguments = VALUES(number_value(segment), number_value(queue), number_value(slots));
    return database_run(database,
                        "DELETE FROM holds WHERE segment = $1 AND queue = $2"
                        " AND (slots & (~ $3)) = 0",
                        arguments, error) &&
           database_run(database,
                        "UPDATE holds SET slots = slots & (~ $3),"
                        " checksum = (checksum | (slots & $3)) & (~ (checksum & slots & $3))"
                        " WHERE segment = $1 AND queue = $2",
                        arguments, error);
}

/* The ref borrows `buffer` for its summary. False if the row fails its checksum. */
static bool parse_ref(Values row, GByteArray *buffer, SegmentRef *ref)
{
    Bytes summary = row.at[6].bytes;
    *ref = (SegmentRef){.segment = (uint64_t)row.at[0].number,
                        .queue = (uint64_t)row.at[1].number,
                        .slots = (uint64_t)row.at[2].number,
                        .arrived = (uint32_t)row.at[4].number,
                        .priority = (uint8_t)row.at[5].number};
    if (summary.size > 0) {
        g_byte_array_set_size(buffer, 0);
        ref->summary = g_byte_array_append(buffer, summary.data, (guint)summary.size);
    }
    uint64_t checksum = (uint64_t)row.at[3].number;
    return checksum == ref_checksum(ref) || checksum == format_1_ref_checksum(ref);
}

bool rows_ref_is_sound(Values row)
{
    g_autoptr(GByteArray) buffer = g_byte_array_new();
    return parse_ref(row, buffer, &(SegmentRef){0});
}

static bool read_ref(void *context, Values row, GError **error)
{
    Reading *reading = context;
    SegmentRef ref;
    if (!parse_ref(row, reading->summary, &ref))
        return database_damaged(reading->database, error, "a queue's index fails its checksum");
    return reading->visit.ref(reading->context, &ref, error);
}

bool rows_each_ref(Database *database, SegmentRefVisitor *visit, void *context, GError **error)
{
    g_autoptr(GByteArray) summary = g_byte_array_new();
    Reading reading = {database, {.ref = visit}, context, summary};
    return database_query(database, schema_tables[TABLE_SEGMENT_REFS].select, NO_VALUES, read_ref,
                          &reading, error);
}

bool rows_put_failures(Database *database, const EntryChange *change, GError **error)
{
    return database_run(database, schema_tables[TABLE_FAILURES].insert,
                        VALUES(number_value(change->queue), number_value(change->entry),
                               number_value(change->failures)),
                        error);
}

static bool read_failures(void *context, Values row, GError **error)
{
    Reading *reading = context;
    reading->visit.failures(reading->context,
                            &(EntryChange){.queue = (uint64_t)row.at[0].number,
                                           .entry = (uint64_t)row.at[1].number,
                                           .failures = (uint32_t)row.at[2].number});
    return true;
}

bool rows_each_failures(Database *database, FailuresVisitor *visit, void *context, GError **error)
{
    Reading reading = {.database = database, .visit.failures = visit, .context = context};
    return database_query(database, schema_tables[TABLE_FAILURES].select, NO_VALUES, read_failures,
                          &reading, error);
}
