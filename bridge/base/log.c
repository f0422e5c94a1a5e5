/* bridge/base/log.c: formats, rate-limits and writes log lines. Any thread may log. */
#include "bridge/base/log.h"
#include "bridge/base/line_writer.h"
#include "busmodel/base/base.h"
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
    REPEATS_SHOWN = 10, /* Of one text in one window. */
    WINDOW_SECONDS = 10,
    TEXTS_TRACKED = 1024, /* In one window; more end it early. */
    TEXT_MAX = 16384,     /* Bytes. Clients choose much of what is logged. */
};

typedef struct {
    GLogLevelFlags level;
    uint64_t connection; /* 0 for none. */
    const char *link;
    const char *text;
} LogEvent;

typedef struct {
    GLogLevelFlags level;
    uint64_t count;
} Repeats;

static gint threshold = G_LOG_LEVEL_MESSAGE; /* Atomic. */

static LineWriter standard_error = LINE_WRITER_INIT(STDERR_FILENO);

/* Guards the rest. ThreadSanitizer cannot see a GMutex. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool as_json, never_block;
static json_t *copies;   /* NULL unless they are wanted. */
static uint64_t dropped; /* Lines, since that was last reported. */
static GHashTable *repeats_by_text;
static gint64 window_end;

/* Besides controls: the characters that break a line or reverse its direction. */
static bool is_unsafe(gunichar c)
{
    return g_unichar_iscntrl(c) || (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

static void append_escaped(GString *out, const char *text)
{
    while (*text) {
        gunichar c = g_utf8_get_char_validated(text, -1);
        if (!g_unichar_validate(c)) {
            g_string_append_printf(out, "\\x%02x", (guchar)*text++);
            continue;
        }
        if (c == '\n' || c == '\r' || c == '\t')
            g_string_append(out, c == '\n' ? "\\n" : c == '\r' ? "\\r" : "\\t");
        else if (is_unsafe(c))
            g_string_append_printf(out, c < 0x80 ? "\\x%02x" : "\\u%04x", c);
        else
            g_string_append_unichar(out, c);
        text = g_utf8_next_char(text);
    }
}

char *log_escape(const char *text)
{
    GString *out = g_string_new(NULL);
    append_escaped(out, text);
    return g_string_free(out, FALSE);
}

static const char *level_name(GLogLevelFlags level)
{
    if (level <= G_LOG_LEVEL_CRITICAL)
        return "error";
    if (level == G_LOG_LEVEL_WARNING)
        return "warning";
    return level == G_LOG_LEVEL_DEBUG ? "debug" : "info";
}

static bool is_wanted(GLogLevelFlags level)
{
    return (gint)(level == G_LOG_LEVEL_INFO ? G_LOG_LEVEL_MESSAGE : level) <=
           g_atomic_int_get(&threshold);
}

static void append_time(GString *line)
{
    gint64 now = g_get_real_time();
    time_t seconds = now / G_USEC_PER_SEC;
    struct tm parts;
    char text[32];
    strftime(text, sizeof text, "%FT%T", gmtime_r(&seconds, &parts));
    g_string_append_printf(line, "%s.%03dZ", text, (int)(now % G_USEC_PER_SEC / 1000));
}

static void format_text(GString *line, const LogEvent *event)
{
    append_time(line);
    g_string_append_printf(line, " %s: ", level_name(event->level));
    if (event->connection)
        g_string_append_printf(line, "connection %" PRIu64 ": ", event->connection);
    if (event->link) {
        g_string_append(line, "link '");
        append_escaped(line, event->link);
        g_string_append(line, "': ");
    }
    append_escaped(line, event->text);
}

static void format_json(GString *line, const LogEvent *event)
{
    append_time(line);
    g_autofree char *link = event->link ? g_utf8_make_valid(event->link, -1) : NULL;
    g_autofree char *text = g_utf8_make_valid(event->text, -1);
    json_auto_t *object = json_pack(
        "{ss ss so* ss* ss}", "time", line->str, "level", level_name(event->level), "connection",
        event->connection ? json_integer(event->connection) : NULL, "link", link, "message", text);
    char *dumped = json_dumps(object, JSON_COMPACT | JSON_ENSURE_ASCII);
    g_string_assign(line, dumped);
    free(dumped);
}

static bool write_line(const LogEvent *event)
{
    g_autoptr(GString) line = g_string_new(NULL);
    (as_json ? format_json : format_text)(line, event);
    if (copies != NULL)
        json_array_append_new(copies, json_string(line->str));
    g_string_append_c(line, '\n');
    return never_block ? line_writer_put(&standard_error, line->str)
                       : fputs(line->str, stderr) >= 0;
}

static void report_dropped(void)
{
    if (dropped == 0)
        return;
    g_autofree char *text = g_strdup_printf(
        "dropped %" PRIu64 " log lines, as nothing was reading standard error", dropped);
    if (write_line(&(LogEvent){.level = G_LOG_LEVEL_WARNING, .text = text}))
        dropped = 0;
}

static void write_event(const LogEvent *event)
{
    report_dropped();
    dropped += dropped > 0 || !write_line(event);
}

static void end_window(void)
{
    GHashTableIter at;
    const char *text;
    const Repeats *repeats;
    g_hash_table_iter_init(&at, repeats_by_text);
    while (g_hash_table_iter_next(&at, (gpointer *)&text, (gpointer *)&repeats)) {
        if (repeats->count <= REPEATS_SHOWN)
            continue;
        g_autofree char *summary = g_strdup_printf("%s (repeated %" PRIu64 " more times)", text,
                                                   repeats->count - REPEATS_SHOWN);
        write_event(&(LogEvent){.level = repeats->level, .text = summary});
    }
    g_hash_table_remove_all(repeats_by_text);
}

/* Counts the event, and says whether it is still worth a line of its own. */
static bool count_repeat(const LogEvent *event)
{
    gint64 now = g_get_monotonic_time();
    if (now >= window_end || g_hash_table_size(repeats_by_text) >= TEXTS_TRACKED) {
        end_window();
        window_end = now + (gint64)WINDOW_SECONDS * G_USEC_PER_SEC;
    }
    Repeats *repeats = g_hash_table_lookup(repeats_by_text, event->text);
    if (repeats == NULL) {
        repeats = g_new0(Repeats, 1);
        repeats->level = event->level;
        g_hash_table_insert(repeats_by_text, g_strdup(event->text), repeats);
    }
    return ++repeats->count <= REPEATS_SHOWN;
}

static char *shortened(const char *text)
{
    return strlen(text) <= TEXT_MAX ? g_strdup(text) : g_strdup_printf("%.*s...", TEXT_MAX, text);
}

static void log_event(LogEvent event)
{
    g_autofree char *text = shortened(event.text);
    g_autofree char *link = event.link ? shortened(event.link) : NULL;
    event.text = text;
    event.link = link;

    pthread_mutex_lock(&lock);
    if (repeats_by_text == NULL || event.level == G_LOG_LEVEL_DEBUG || count_repeat(&event))
        write_event(&event);
    pthread_mutex_unlock(&lock);
    if (event.level == G_LOG_LEVEL_ERROR) /* The process is about to abort. */
        line_writer_flush(&standard_error);
}

static void on_glib_message(const char *domain, GLogLevelFlags flags, const char *text, void *data)
{
    GLogLevelFlags level = flags & G_LOG_LEVEL_MASK;
    if (is_wanted(level))
        log_event((LogEvent){.level = level, .text = text ? text : ""});
}

bool log_flush(void)
{
    pthread_mutex_lock(&lock);
    end_window();
    report_dropped();
    pthread_mutex_unlock(&lock);
    return line_writer_flush(&standard_error);
}

static void flush_at_exit(void)
{
    log_flush();
}

void log_start_copying(void)
{
    pthread_mutex_lock(&lock);
    if (copies == NULL)
        copies = json_array();
    pthread_mutex_unlock(&lock);
}

json_t *log_take_copies(void)
{
    pthread_mutex_lock(&lock);
    json_t *taken = g_steal_pointer(&copies);
    pthread_mutex_unlock(&lock);
    return taken;
}

void log_never_block(void)
{
    pthread_mutex_lock(&lock);
    never_block = true;
    pthread_mutex_unlock(&lock);
}

void log_configure(GLogLevelFlags level, bool json)
{
    g_atomic_int_set(&threshold, level == G_LOG_LEVEL_INFO ? G_LOG_LEVEL_MESSAGE : level);
    pthread_mutex_lock(&lock);
    as_json = json;
    if (repeats_by_text == NULL) {
        repeats_by_text = name_table_new(g_free, g_free);
        atexit(flush_at_exit);
    }
    pthread_mutex_unlock(&lock);
    g_log_set_default_handler(on_glib_message, NULL);
}

void log_connection(GLogLevelFlags level, uint64_t connection, const char *link, const char *format,
                    ...)
{
    if (!is_wanted(level))
        return;
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    log_event((LogEvent){level, connection, link, text});
}
