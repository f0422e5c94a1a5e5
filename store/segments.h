/* store/segments.h: segments to and from their parts.
 *
 * A segment is its messages in turn, each as a slot (1 byte), a size (4 bytes, little-endian) and
 * its stored form. With SLOT_CHECKED in the slot, a checksum (4 bytes) comes before the stored
 * form, so that damage to one message spares the others. A segment is one part; format 1 cut it
 * anywhere into several. */
#pragma once
#include "busmodel/commit/batch.h"
#include "store/parts.h"

/* `scratch` is only a buffer to reuse. */
bool segments_put(Database *database, const Segment *segment, GByteArray *scratch, GError **error);

/* The part that a segment starts with, to be read. */
Part segment_part(uint64_t segment);
/* Once that is read: joins any further parts to it. */
bool segments_read_rest(Database *database, Part *part, GError **error);

/* Fills `messages` with new references, and NULL where a slot has none or is damaged. Only on the
 * thread that owns messages. */
void segments_parse(const Part *part, Message *messages[SEGMENT_SLOTS]);
void segments_unref(Message *messages[SEGMENT_SLOTS]);

/* Reads and parses. Any damage is a failure. Adds the stored size to `bytes`, which may be NULL. */
bool segments_get(Database *database, uint64_t segment, Message *messages[SEGMENT_SLOTS],
                  uint64_t *bytes, GError **error);

/* Writes a segment again with only these slots, if that halves it. Adds what it read to `bytes`. */
bool segments_compact(Database *database, uint64_t segment, uint64_t slots, GByteArray *scratch,
                      uint64_t *bytes, GError **error);
