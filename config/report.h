/* config/report.h: findings about a file, printed in the order of their positions. */
#pragma once
#include "busmodel/base/base.h"

typedef struct {
    const char *file;      /* Outlives the report. */
    unsigned line, column; /* From 1; 0 leaves it out. */
} FilePosition;

typedef struct Report Report;

/* `severity` is the word after each position: "error", "warning" or "note". */
Report *report_new(const char *severity);
void report_free(Report *report);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Report, report_free)

/* `hint` may be NULL. */
void report_add(Report *report, FilePosition position, const char *hint, const char *format, ...)
    G_GNUC_PRINTF(4, 5);

/* text_quote, with the result owned by the report. */
const char *report_quote(Report *report, const char *text);

/* One line for each finding and each hint, every one ending in a newline. */
char *report_text(Report *report);

/* Makes the findings one error. Returns whether there were none. */
bool report_check(Report *report, GError **error);

/* Turns a bare error into one that starts with its position, as a report's lines do. */
void report_locate_error(GError **error, FilePosition position);
