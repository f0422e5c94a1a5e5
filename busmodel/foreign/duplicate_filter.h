/* busmodel/foreign/duplicate_filter.h: spots messages that a JMS provider delivers again, because
 * their transaction did not commit after the bridge had taken them. */
#pragma once
#include "busmodel/bus/bus.h"

enum { FILTER_TRANSACTION_IDS = 4096, FILTER_TRANSACTIONS = 64 };

#define SOURCE_REPLIES "$replies" /* The connector's own. */
/* By bus, peer, source and "SERIAL.CHUNK": the digests that one commit added to one batch. */
#define RECORD_BATCH "link-batch"

typedef struct DuplicateFilter DuplicateFilter;

/* Loads what is remembered of one source. */
DuplicateFilter *duplicate_filter_new(const Bus *bus, const char *peer, const char *source);
void duplicate_filter_free(DuplicateFilter *duplicates); /* Saves first. */

/* The link has ended, so its open batch may come again. */
void duplicate_filter_interrupt(DuplicateFilter *duplicates);

/* Whether a batch of an earlier link brought this id. */
bool duplicate_filter_has(const DuplicateFilter *duplicates, Bytes id);

/* Notes a delivery, in the batch that the store commits next. A new `batch` confirms the one
 * before it. `id` may be empty. Ids past FILTER_TRANSACTION_IDS in one batch are not kept. */
void duplicate_filter_add(DuplicateFilter *duplicates, uint64_t batch, Bytes id);
