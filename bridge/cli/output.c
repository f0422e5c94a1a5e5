#include "bridge/cli/output.h"
#include "bridge/admin/message_view.h"
#include "bridge/base/log.h"
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

enum { MINUTE = 60, HOUR = 60 * MINUTE, DAY = 24 * HOUR, ALIGNED_WIDTH_MAX = 64, INDENT = 2 };

static bool progress_on_screen;

static char *format_duration(json_int_t seconds)
{
    if (seconds >= DAY)
        return g_strdup_printf("%lldd%lldh", seconds / DAY, seconds % DAY / HOUR);
    if (seconds >= HOUR)
        return g_strdup_printf("%lldh%lldm", seconds / HOUR, seconds % HOUR / MINUTE);
    if (seconds >= MINUTE)
        return g_strdup_printf("%lldm%llds", seconds / MINUTE, seconds % MINUTE);
    return g_strdup_printf("%llds", seconds);
}

static char *format_list(const json_t *list)
{
    GString *text = g_string_new(NULL);
    size_t index;
    json_t *item;
    json_array_foreach (list, index, item) {
        g_autofree char *formatted = format_value("", item);
        g_string_append_printf(text, "%s%s", index ? ", " : "", formatted);
    }
    return g_string_free(text, false);
}

char *format_value(const char *key, const json_t *value)
{
    if (!value || json_is_null(value) || (json_is_string(value) && json_string_length(value) == 0))
        return g_strdup("-");
    if (json_is_string(value))
        return log_escape(json_string_value(value));
    if (json_is_array(value))
        return json_array_size(value) ? format_list(value) : g_strdup("-");
    if (json_is_number(value) && g_str_has_suffix(key, "_seconds"))
        return format_duration((json_int_t)json_number_value(value));
    if (json_is_integer(value))
        return g_strdup_printf("%lld", json_integer_value(value));
    g_autofree char *json = json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    return log_escape(json);
}

static int width_of(const char *text)
{
    int width = 0;
    for (; *text; text = g_utf8_next_char(text)) {
        gunichar character = g_utf8_get_char(text);
        width +=
            character < 0x80 ? 1 : g_unichar_iswide(character) + !g_unichar_iszerowidth(character);
    }
    return width;
}

typedef struct {
    GPtrArray *cells; /* The title, then one for each row. */
    int width;
    bool numeric;
} TableColumn;

static TableColumn lay_out(const json_t *rows, const Column *column)
{
    TableColumn layout = {.cells = g_ptr_array_new_with_free_func(g_free),
                          .numeric = g_str_has_suffix(column->key, "_seconds")};
    size_t index;
    json_t *row;

    g_ptr_array_add(layout.cells, g_strdup(column->title ? column->title : ""));
    json_array_foreach (rows, index, row) {
        const json_t *value = json_object_get(row, column->key);
        layout.numeric |= json_is_number(value);
        g_ptr_array_add(layout.cells, column->title
                                          ? format_value(column->key, value)
                                          : g_strdup(json_is_true(value) ? column->key : ""));
    }
    /* One very long name must not widen every line. */
    for (guint i = 0; i < layout.cells->len; i++)
        layout.width = MAX(layout.width, MIN(width_of(layout.cells->pdata[i]), ALIGNED_WIDTH_MAX));
    return layout;
}

void print_table(const json_t *rows, const Column *columns)
{
    g_autoptr(GArray) layouts = g_array_new(false, false, sizeof(TableColumn));
    g_autoptr(GString) line = g_string_new(NULL);
    for (const Column *column = columns; column->key; column++) {
        TableColumn layout = lay_out(rows, column);
        g_array_append_val(layouts, layout);
    }
    for (size_t row = 0; row <= json_array_size(rows); row++) {
        g_string_truncate(line, 0);
        for (guint i = 0; i < layouts->len; i++) {
            const TableColumn *layout = &g_array_index(layouts, TableColumn, i);
            const char *cell = layout->cells->pdata[row];
            int padding = MAX(layout->width - width_of(cell), 0);
            g_string_append_printf(line, "%*s%s%*s  ", layout->numeric ? padding : 0, "", cell,
                                   layout->numeric ? 0 : padding, "");
        }
        puts(g_strchomp(line->str));
    }
    for (guint i = 0; i < layouts->len; i++)
        g_ptr_array_unref(g_array_index(layouts, TableColumn, i).cells);
}

static bool is_sentences(const json_t *value)
{
    const char *first = json_string_value(json_array_get(value, 0));
    return first && strchr(first, ' ');
}

/* With `bullet`, the first line starts a list item. */
static void print_members(json_t *object, int indent, bool bullet)
{
    const char *key;
    json_t *value, *item;
    size_t index;

    json_object_foreach (object, key, value) {
        if (json_is_null(value) || (json_is_object(value) && json_object_size(value) == 0))
            continue;
        g_autofree char *name = log_escape(key);
        printf("%*s%s:", indent, bullet ? "- " : "", name);
        bullet = false;

        if (json_is_object(value)) {
            putchar('\n');
            print_members(value, indent + INDENT, false);
        } else if (json_is_object(json_array_get(value, 0)) || is_sentences(value)) {
            putchar('\n');
            json_array_foreach (value, index, item) {
                g_autofree char *text = json_is_object(item) ? NULL : format_value("", item);
                if (text)
                    printf("%*s%s\n", indent + 2 * INDENT, "- ", text);
                else
                    print_members(item, indent + 2 * INDENT, true);
            }
        } else {
            g_autofree char *text = format_value("", value);
            printf(" %s\n", text);
        }
    }
}

void print_details(json_t *object)
{
    print_members(object, 0, false);
}

void print_message(json_t *message)
{
    json_auto_t *details = json_copy(message);
    const json_t *body = json_object_get(message, "body");
    g_autofree char *content = message_body_text(body);

    json_object_del(details, "body");
    print_details(details);
    printf("body: %s, %lld bytes%s\n", text_at(body, "encoding"), number_at(body, "size"),
           json_is_true(json_object_get(body, "truncated")) ? ", shown in part" : "");
    print_lines(stdout, content);
}

void print_json(const json_t *json, bool one_line)
{
    /* As ASCII, so that no control character of any script reaches a terminal. */
    g_autofree char *text =
        json_dumps(json, JSON_ENSURE_ASCII | (one_line ? JSON_COMPACT : JSON_INDENT(INDENT)));
    puts(text);
}

void print_line(FILE *stream, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    g_autofree char *line = g_strdup_vprintf(format, values);
    va_end(values);
    g_autofree char *escaped = log_escape(line);
    if (stream == stderr)
        fflush(stdout);
    fprintf(stream, "%s\n", escaped);
}

void print_lines(FILE *stream, const char *text)
{
    g_autofree char *copy = g_strdup(text);
    char *rest = copy;
    do
        print_line(stream, "%s", strsep(&rest, "\n"));
    while (rest && *rest);
}

void print_note(const char *note)
{
    g_autofree char *text = note ? g_strconcat("note: ", note, NULL) : NULL;
    if (text)
        print_lines(stderr, text);
}

void print_error(const GError *error)
{
    /* A mistake in a file starts with its place, as editors expect. */
    bool located = g_regex_match_simple("^[^'\\n]+?(:\\d+)*: (error|warning): ", error->message,
                                        G_REGEX_RAW, 0);
    g_autofree char *text = g_strconcat(located ? "" : "busbridge: error: ", error->message, NULL);
    print_progress_end();
    print_lines(stderr, text);
}

void print_progress(uint64_t done, uint64_t total)
{
    progress_on_screen = isatty(STDERR_FILENO);
    fprintf(stderr, "%" PRIu64, done);
    if (total)
        fprintf(stderr, " of %" PRIu64, total);
    fputs(progress_on_screen ? " messages\r" : " messages\n", stderr);
}

void print_progress_end(void)
{
    if (progress_on_screen)
        fputs("\033[K", stderr);
    progress_on_screen = false;
}

bool output_flush(GError **error)
{
    return (fflush(stdout) == 0 && !ferror(stdout)) ||
           bus_fail(error, BUS_ERROR_SYSTEM, "cannot write to standard output: %s",
                    g_strerror(errno));
}

bool confirm(const char *question, GError **error)
{
    g_autofree char *escaped = log_escape(question);
    char answer[16] = "";

    if (!isatty(STDIN_FILENO))
        return bus_fail(error, BUS_ERROR_NOT_ALLOWED,
                        "%s Nothing was changed: there is no terminal to ask on\n"
                        "  hint: add --force to go ahead",
                        escaped);
    fprintf(stderr, "%s [y/N] ", escaped);
    if (fgets(answer, sizeof answer, stdin) && (g_ascii_strcasecmp(g_strstrip(answer), "y") == 0 ||
                                                g_ascii_strcasecmp(answer, "yes") == 0))
        return true;
    return bus_fail(error, BUS_ERROR_NOT_ALLOWED, "not confirmed; nothing was changed");
}
