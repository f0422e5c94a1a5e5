/* busmodel/sequence_repeats.h: spots messages that a JMS provider delivers again, because their
 * transaction did not commit after the bridge had taken them. */
#pragma once
#include "busmodel/broker.h"

enum { REPEATS_BATCH_IDS = 4096, REPEATS_BATCHES = 64 };

typedef struct Repeats Repeats;

/* Loads what is remembered of one source. */
Repeats *repeats_new(const Bus *bus, const char *peer, const char *source);
void repeats_free(Repeats *repeats); /* Saves first. */

/* The link has ended, so its open batch may come again. */
void repeats_interrupt(Repeats *repeats);

/* Whether a batch of an earlier link brought this id. */
bool repeats_has(const Repeats *repeats, Bytes id);

/* Notes a delivery, in the batch that the store commits next. A new `batch` confirms the one
 * before it. `id` may be empty. Ids past REPEATS_BATCH_IDS in one batch are not kept. */
void repeats_note(Repeats *repeats, uint64_t batch, Bytes id);
