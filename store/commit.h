/* store/commit.h: turns a batch into one transaction.
 * No statement needs the result of another, so a driver may send them all at once. */
#pragma once
#include "busmodel/commit/batch.h"
#include "store/database/database.h"

/* Leaves `batch` fit for another try. `scratch` is only a buffer to reuse. */
bool commit_batch(Database *database, Batch *batch, GByteArray *scratch, GError **error);
