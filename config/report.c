#include "config/report.h"
#include "busmodel/topology/attributes.h"

enum { FINDINGS_MAX = 100000 };

typedef struct {
    FilePosition position;
    char *text;
} Finding;

struct Report {
    const char *severity;
    GArray *findings;
    GPtrArray *quoted; /* For the finding being added. */
    size_t count;      /* Also those past FINDINGS_MAX. */
};

static void finding_clear(void *finding)
{
    g_free(((Finding *)finding)->text);
}

Report *report_new(const char *severity)
{
    Report *report = g_new(Report, 1);
    *report = (Report){
        .severity = severity,
        .findings = g_array_new(false, false, sizeof(Finding)),
        .quoted = g_ptr_array_new_with_free_func(g_free),
    };
    g_array_set_clear_func(report->findings, finding_clear);
    return report;
}

void report_free(Report *report)
{
    g_array_unref(report->findings);
    g_ptr_array_unref(report->quoted);
    g_free(report);
}

static GString *start_line(FilePosition position, const char *severity)
{
    GString *text = g_string_new(NULL);
    for (const char *at = position.file; *at; at++)
        g_string_append_c(text, g_ascii_iscntrl(*at) ? '?' : *at);
    if (position.line)
        g_string_append_printf(text, ":%u", position.line);
    if (position.column)
        g_string_append_printf(text, ":%u", position.column);
    g_string_append_printf(text, ": %s: ", severity);
    return text;
}

void report_locate_error(GError **error, FilePosition position)
{
    g_autoptr(GString) start = start_line(position, "error");
    g_prefix_error(error, "%s", start->str);
}

void report_add(Report *report, FilePosition position, const char *hint, const char *format, ...)
{
    if (report->count++ < FINDINGS_MAX) {
        GString *text = start_line(position, report->severity);
        va_list arguments;
        va_start(arguments, format);
        g_string_append_vprintf(text, format, arguments);
        va_end(arguments);
        if (hint)
            g_string_append_printf(text, "\n  hint: %s", hint);
        Finding finding = {position, g_string_free(text, false)};
        g_array_append_val(report->findings, finding);
    }
    g_ptr_array_set_size(report->quoted, 0);
}

const char *report_quote(Report *report, const char *text)
{
    char *quoted = text_quote(text);
    g_ptr_array_add(report->quoted, quoted);
    return quoted;
}

static int compare_findings(const void *first, const void *second)
{
    const FilePosition *a = &((const Finding *)first)->position,
                       *b = &((const Finding *)second)->position;
    int order = strcmp(a->file, b->file);
    if (order == 0)
        order = (int)a->line - (int)b->line;
    return order ? order : (int)a->column - (int)b->column;
}

char *report_text(Report *report)
{
    g_array_sort(report->findings, compare_findings);
    GString *text = g_string_new(NULL);
    const char *previous = "";
    for (guint i = 0; i < report->findings->len; i++) {
        const char *line = g_array_index(report->findings, Finding, i).text;
        if (strcmp(line, previous) != 0)
            g_string_append_printf(text, "%s\n", line);
        previous = line;
    }
    if (report->count > FINDINGS_MAX)
        g_string_append_printf(text, "and %zu more\n", report->count - FINDINGS_MAX);
    return g_string_free(text, false);
}

bool report_check(Report *report, GError **error)
{
    if (report->count == 0)
        return true;
    g_autofree char *text = report_text(report);
    return bus_fail(error, BUS_ERROR_INVALID, "%s", g_strchomp(text));
}
