/* store/segments.h: message bodies to and from the `parts` table.
 *
 * A segment is its messages in turn, each as a slot (1 byte), a size (4 bytes, little-endian) and
 * its stored form. Those bytes are cut anywhere into parts, each a row with a checksum, so that
 * writing a large message never copies it whole. */
#pragma once
#include "busmodel/commit/batch.h"
#include "store/database/database.h"

/* `scratch` is only a buffer to reuse. */
bool segments_put(Database *database, const Segment *segment, GByteArray *scratch, GError **error);

/* Deletes a segment unless some queue still holds it. */
bool segments_collect(Database *database, uint64_t segment, GError **error);

/* Fills `messages` with new references, and NULL where a slot has none. Adds their stored size to
 * `bytes`, which may be NULL. */
bool segments_get(Database *database, uint64_t segment, Message *messages[SEGMENT_SLOTS],
                  uint64_t *bytes, GError **error);
/* Reads a segment's bytes, and drops them. */
void segments_touch(Database *database, uint64_t segment);
void segments_unref(Message *messages[SEGMENT_SLOTS]);
