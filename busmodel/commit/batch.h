/* busmodel/commit/batch.h: the changes that the next commit makes durable, all or none.
 *
 * Messages are stored in segments: up to 64 of one priority that arrived together for the same
 * queues, and so tend to leave together. A segment ref says which of a segment's slots one queue
 * still waits for, so fan-out stores a body once. The model fills a batch, hands it over whole, and
 * frees it when it comes back; meanwhile only the store's writer touches it. */
#pragma once
#include "busmodel/message/message.h"

enum {
    SEGMENT_SLOTS = 64,
    SEGMENT_BYTES = 272 << 10, /* 256 KiB of bodies, and their heads. */
};

#define ENTRY_ID(segment, slot) ((uint64_t)(segment)*SEGMENT_SLOTS + (slot))
#define ENTRY_SEGMENT(id) ((id) / SEGMENT_SLOTS)
#define ENTRY_SLOT(id) ((unsigned)((id) % SEGMENT_SLOTS))

/* Chunks of large bodies have ids above those of all segments. */
#define FIRST_CHUNK_ID (UINT64_C(1) << 62)
#define CHUNK_ID(body, index) (FIRST_CHUNK_ID + ((uint64_t)(body) << 20) + (index))
#define IS_CHUNK_ID(id) ((id) >= FIRST_CHUNK_ID)

typedef struct {
    uint64_t id;
    GBytes *bytes; /* A reference. */
} BodyChunk;

typedef struct {
    uint64_t id;
    uint32_t count;                   /* Slots in use. */
    size_t bytes;                     /* Past SEGMENT_BYTES only for a single message. */
    Message *messages[SEGMENT_SLOTS]; /* References. */
} Segment;

typedef struct {
    uint64_t segment, queue;
    uint64_t slots;   /* A bit for each slot. */
    uint32_t arrived; /* Epoch seconds. */
    uint8_t priority;
    GByteArray *summary; /* Opaque to the store: what rebuilds the entries. Often NULL. */
} SegmentRef;

typedef struct {
    uint64_t entry, queue;
    uint32_t failures; /* In a removal: not 0 if a count was stored for this entry. */
} EntryChange;

/* Everything but messages is a record: JSON under a kind and a key. */
typedef struct {
    char *kind, *key;
    char *value; /* NULL deletes. */
} RecordChange;

/* Events in the form of history/block.h. */
typedef struct {
    uint64_t id; /* Rises. */
    GByteArray *bytes;
} HistoryBlock;

/* Applied in the order of its members. The writer may sort `removals`. */
struct Batch {
    uint64_t number;
    GArray *chunks;         /* BodyChunk. */
    GPtrArray *segments;    /* Segment, by rising id. */
    GArray *refs;           /* SegmentRef. */
    GArray *failures;       /* EntryChange: the entry's new count. */
    GArray *removals;       /* EntryChange. A segment goes with its last held slot. */
    GArray *dropped_bodies; /* uint64_t: bodies whose chunks all go. */
    GHashTable *records;    /* RecordChange values; one for each kind and key. */
    GArray *history;        /* HistoryBlock. */
    size_t bytes;           /* Of the stored messages and chunks. */
    size_t chunk_bytes;
};

Batch *batch_new(uint64_t number);
void batch_free(Batch *batch);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Batch, batch_free)

bool batch_is_empty(const Batch *batch);
/* Whether it holds at most two small messages and a few other changes. */
bool batch_is_small(const Batch *batch);
size_t batch_history_bytes(const Batch *batch);
void batch_put_chunk(Batch *batch, uint64_t id, GBytes *bytes);
void batch_put_record(Batch *batch, const char *kind, const char *key, const json_t *value);
