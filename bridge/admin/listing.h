/* bridge/admin/listing.h: answers with a long array, a slice of rows in each iteration of the loop.
 */
#pragma once
#include "bridge/admin/call.h"

/* A new row, or NULL if what `key` named has gone. */
typedef json_t *RowMaker(const AdminCall *call, const char *key);

/* Takes `keys`, an array of strings. The command line gets the rows as {"rows"} chunks before an
 * empty answer, so that they are encoded in slices too. Ends the call's step. */
bool listing_start(AdminCall *call, GPtrArray *keys, RowMaker *make_row);
