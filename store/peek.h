/* store/peek.h: reads one record from a store that another process owns. */
#pragma once
#include "store/database/database.h"

/* Waits for the database. Leaves `value` alone if there is no such record, or no store yet. */
bool store_peek_record(const StoreOptions *options, const char *kind, const char *key,
                       json_t **value, GError **error);
