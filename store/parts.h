/* store/parts.h: bytes under an id, with a checksum: a segment, or a chunk of a large body. A part
 * is a row of `parts`; or, if it is large and the store has a body file, an extent of that. */
#pragma once
#include "busmodel/commit/batch.h"
#include "store/database/database.h"

/* `scratch` is only a buffer to reuse. */
bool parts_put(Database *database, uint64_t id, const Bytes *pieces, size_t count,
               GByteArray *scratch, GError **error);
/* Those from `first` up to, but not including, `end`. */
bool parts_delete(Database *database, uint64_t first, uint64_t end, GError **error);
/* The same for a segment's parts, unless some queue still refers to it. */
bool parts_delete_unreferenced(Database *database, uint64_t segment, GError **error);

typedef struct {
    uint64_t id;
    GBytes *bytes; /* NULL if it is missing or unreadable. */
    bool sound;    /* They match their checksum. */
} Part;

void part_clear(Part *part);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Part, part_clear)

/* Fills up to VALUES_MAX parts, whose ids are set, in one exchange with the database. Damage to a
 * part is no failure. */
bool parts_read(Database *database, Part *parts, size_t count, GError **error);

/* Gives each part in the body file as the row that it would be in `parts`. */
bool parts_each_extent(Database *database, RowVisitor *visit, void *context, GError **error);

/* Adds the size of each of the body's chunks that is sound. */
bool parts_body_size(Database *database, const Body *body, uint64_t *size, GError **error);
