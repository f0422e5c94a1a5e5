/* busmodel/paging/spool.h: the bodies of large messages, which go to the store in chunks as they
 * arrive. A body lasts while a Message or a queue entry refers to it, so copying or moving a
 * message never touches its chunks. */
#pragma once
#include "busmodel/commit/batch.h"

typedef struct Spool Spool;

Spool *spool_new(Broker *broker);
/* From now on, a body that goes stays in the store. Call it before freeing the rest of the broker,
 * and spool_free after. */
void spool_close(Spool *spool);
void spool_free(Spool *spool);

/* An empty body, with one reference. */
Body *spool_begin(Spool *spool);
/* Takes `chunk`, which comes from chunk_new. It stays in memory until spool_write. */
void spool_append(Body *body, GBytes *chunk);
/* Puts the chunks that are only in memory into the open batch. */
void spool_write(Body *handle);
/* A chunk that the store does not have yet, borrowed; else NULL. */
GBytes *spool_unsynced_chunk(const Body *handle, uint32_t index);

/* Counts the entries for a segment whose one message has this body. */
void spool_add_entry(Body *body, uint64_t segment_id);
/* Harmless for any other segment. */
void spool_remove_entry(Spool *spool, uint64_t segment_id);
/* That body, borrowed; or NULL. */
Body *spool_segment_body(const Spool *spool, uint64_t segment_id);

/* At start: spool_restore, then spool_add_entry with what spool_find gives, then spool_start, which
 * drops the bodies that never reached a queue. */
void spool_restore(Spool *spool);
Body *spool_find(const Spool *spool, uint64_t id);
void spool_start(Spool *spool);
