/* store/database/body_file.h: the file beside an SQLite store that takes its larger parts, so that
 * they are written once and not through SQLite's log. The `extents` table says where each lies.
 *
 * Bytes are synced before the commit that names them, and their space is used again only after the
 * commit that deletes them. So what no row names is free, and a crash needs no repair. */
#pragma once
#include "store/database/database.h"
#include "store/database/free_space.h"

/* Each sets `database->bodies`. A reader of a store that has no such file gets none. */
bool body_file_open_reader(Database *database, const char *path, GError **error);
/* `has_extents` is false for a store whose format has no such table yet. */
bool body_file_open_writer(Database *database, const char *path, bool has_extents, GError **error);
void body_file_close(BodyFile *file);

/* Keeps the writer, in any process, from using freed space again until `file` is closed. Call it
 * before a long transaction begins. */
void body_file_pin(BodyFile *file);

/* Without a pin, the bytes may have been overwritten. NULL with errno 0 if the file lacks them, and
 * with another if the read failed and may work later. */
GBytes *body_file_read(BodyFile *file, Extent extent);

/* The rest is for the writer, within a transaction. */

/* Writes the pieces, one after the other, to free space. */
bool body_file_write(Database *database, const Bytes *pieces, size_t count, uint64_t *place,
                     GError **error);
void body_file_release(BodyFile *file, Extent extent);
bool body_file_needs_sync(const BodyFile *file);
/* Just before the commit. */
bool body_file_sync(Database *database, GError **error);
/* After the commit or rollback. */
void body_file_finish(BodyFile *file, bool committed);

uint64_t body_file_size(const BodyFile *file);
uint64_t body_file_unused(BodyFile *file);

/* One short step towards a shorter file, in a transaction of its own: cuts off its unused end, or
 * moves its last parts forward. Clears `more` when it cannot go on. */
bool body_file_shrink(Database *database, bool *more, GError **error);
