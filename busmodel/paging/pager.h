/* busmodel/paging/pager.h: gets segments and chunks back from the store without waiting for it.
 *
 * A reader asks for one page at a time. If that is not in memory, it gets NULL and is woken when
 * the page has come; then it asks again. A page stays while it is some reader's current one. */
#pragma once
#include "busmodel/commit/batch.h"

typedef struct Pager Pager;

/* Embedded in its owner, zeroed but for `wake`. */
typedef struct PageReader {
    /* Must not call the pager. NULL for one that asks again on every pass of the event loop. */
    void (*wake)(struct PageReader *reader);
    Pager *pager;
    struct Page *page;
    GList node;
    uint16_t ahead, ahead_left; /* Segments asked for in advance: last time, and not yet reached. */
    Message *joined;            /* See pager_join. */
    uint32_t joined_chunks;
    GList join_node;
} PageReader;

Pager *pager_new(Broker *broker);
void pager_free(Pager *pager);

/* A new reference to a stored message, or NULL for now. What is damaged comes back as a message
 * with `damaged` set, whose body holds the bytes that were found. */
Message *pager_message(Pager *pager, PageReader *reader, uint64_t entry);
/* The same if it is in memory; otherwise NULL, and nothing is read. */
Message *pager_cached_message(Pager *pager, uint64_t entry);

/* A new reference to a chunk. NULL for now, or for good if `body->damaged` is set. */
GBytes *pager_chunk(Pager *pager, PageReader *reader, Body *body, uint32_t index);

/* For the few jobs that need a body in memory: `message` with at least `bytes` more of it there, or
 * all. One that is not whole is only for display. NULL as for pager_chunk; then ask again with the
 * same message. One is joined at a time. */
Message *pager_join(Pager *pager, PageReader *reader, Message *message, uint64_t bytes);

/* Lets go of its page, and cancels any waking. */
void page_reader_release(PageReader *reader);

/* After a reader has moved to another segment: how many of those that follow to ask for now. */
unsigned pager_segments_ahead(Pager *pager, PageReader *reader);
void pager_read_ahead(Pager *pager, const PageReader *reader, uint64_t segment);

/* The store's answers. The first takes the references; `found` is set only if it is damaged. */
void pager_segment_read(Pager *pager, uint64_t segment, Message *messages[SEGMENT_SLOTS],
                        GBytes *found);
void pager_chunk_read(Pager *pager, uint64_t id, GBytes *chunk); /* NULL if it is damaged. */

/* The read failed other than through damage. Its readers go on waiting, and no others do. */
void pager_read_failed(Pager *pager, uint64_t id, const char *cause);
/* Why some page cannot be read for now; or NULL. */
const char *pager_failure(const Pager *pager);
/* The same for this reader's page, once it has failed repeatedly. */
const char *page_reader_failure(const PageReader *reader);

/* Keeps a chunk that has just been written, if there is room. */
void pager_offer_chunk(Pager *pager, uint64_t id, GBytes *chunk);
void pager_forget(Pager *pager, uint64_t id);
/* Repeats the reads that failed, and lets go of what was read ahead in vain. Call once a second. */
void pager_sweep(Pager *pager);
