/* store/compaction.h: rewrites the segments that most of their messages have left, so that a few
 * leftovers do not keep the space of all. The writer's thread only. */
#pragma once
#include "busmodel/commit/batch.h"
#include "store/database/database.h"

typedef struct Compaction Compaction;

Compaction *compaction_new(void);
void compaction_free(Compaction *compaction);

/* Notes the segments that a committed batch took messages from. Its removals are sorted. */
void compaction_note(Compaction *compaction, const Batch *batch);

/* Looks at a few that were noted a while ago; by then, most have gone altogether. Sets `more` if
 * others are due. */
bool compaction_step(Compaction *compaction, Database *database, GByteArray *scratch, bool *more,
                     GError **error);
