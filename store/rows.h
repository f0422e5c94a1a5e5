/* store/rows.h: records, holds and failure counts to and from their rows.
 * Reading checks each row, and fails on one that is damaged. */
#pragma once
#include "busmodel/commit/batch.h"
#include "store/database/database.h"

bool rows_put_record(Database *database, const RecordChange *change, GError **error);
bool rows_put_ref(Database *database, const SegmentRef *ref, GError **error);
/* Clears slots of a segment ref, and deletes the ref with its last slot. */
bool rows_release(Database *database, uint64_t segment, uint64_t queue, uint64_t slots,
                  GError **error);
bool rows_put_failures(Database *database, const EntryChange *change, GError **error);

/* What a visitor is given is borrowed for the call. */
typedef bool RecordVisitor(void *context, const char *kind, const char *key, Bytes json,
                           GError **error);
typedef bool SegmentRefVisitor(void *context, const SegmentRef *ref, GError **error);
typedef void FailuresVisitor(void *context, const EntryChange *change);

bool rows_each_record(Database *database, RecordVisitor *visit, void *context, GError **error);
/* By rising segment. */
bool rows_each_ref(Database *database, SegmentRefVisitor *visit, void *context, GError **error);
bool rows_each_failures(Database *database, FailuresVisitor *visit, void *context, GError **error);

/* Whether a row, with all its table's columns, passes its checksum. */
bool rows_record_is_sound(Values row);
bool rows_ref_is_sound(Values row);
