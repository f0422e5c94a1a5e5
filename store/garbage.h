/* store/garbage.h: segments that no queue refers to any more, and that are yet to be deleted.
 *
 * Deleting small rows writes each of their pages to the log, so it needs as much disk as it frees.
 * A commit that frees a great many lists them in `garbage` instead, and they go a few at a time. */
#pragma once
#include "store/database/database.h"

enum { GARBAGE_STEP = 256 }; /* Segments. */

/* Within a transaction. Lists the segment unless some queue still refers to it. */
bool garbage_add(Database *database, uint64_t segment, GError **error);

/* Deletes some, in a transaction of its own. Sets `more` if others are left. */
bool garbage_step(Database *database, bool *more, GError **error);
