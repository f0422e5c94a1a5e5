/* busmodel/queue/segment_builder.h: gives new entries their ids, packs them into the open batch's
 * segments and segment refs, and unpacks stored refs at start. */
#pragma once
#include "busmodel/queue/queue.h"

/* Returns the segment that has the message in its last slot. */
Segment *segment_add_message(Queue *const *queues, size_t count, Message *message);
/* Records that `queue` waits for that slot, and returns the entry's id. */
uint64_t segment_add_ref(Queue *queue, const Segment *segment, const Entry *entry,
                         const Message *message);
/* A ref that gives stored messages to `queue`, with no expiry or delay. The caller owns its
 * summary. */
SegmentRef segment_make_ref(const Queue *queue, const Segment *segment, uint64_t slots);
/* An id for an entry that is not stored. */
uint64_t segment_memory_id(Queue *queue, uint8_t priority);

/* `slots` is what still waits. The summary is the one first written, and is borrowed. */
bool broker_restore_ref(Broker *broker, const SegmentRef *ref, GError **error);
/* Whether format 1 wrote it. Its entries then count no bytes until broker_restore_sizes, which also
 * stores the ref again. That must come before broker_restore_failures. */
bool segment_ref_lacks_sizes(const SegmentRef *ref);
void broker_restore_sizes(Broker *broker, const SegmentRef *ref,
                          Message *const messages[SEGMENT_SLOTS]);
void broker_restore_failures(Broker *broker, const EntryChange *change);
