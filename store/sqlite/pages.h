/* store/sqlite/pages.h: reads rows straight from the pages of a damaged file and its log. SQLite
 * itself gives up at the first bad page, and cannot reach what lies below one. */
#pragma once
#include "store/database/database.h"

typedef struct Pages Pages;

/* Only ever reads. Fails if neither the file nor its log is there, or the format is too new. */
Pages *pages_open(const char *path, GError **error);
void pages_close(Pages *pages);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Pages, pages_close)

/* Visits what is left of a table, and clears `whole` if some is missing. Where the file's own
 * schema is lost, the table is sought where `sound`, an empty store, has it. `since` is the first
 * format with that table. */
bool pages_each_row(Pages *pages, Database *sound, const char *table, int since, RowVisitor *visit,
                    void *context, bool *whole, GError **error);
/* After all tables: visits the rows of pages that none led to. */
bool pages_each_stray_row(Pages *pages, RowVisitor *visit, void *context, GError **error);
/* If not, stray rows may be ones that were deleted. */
bool pages_know_free_list(const Pages *pages);
