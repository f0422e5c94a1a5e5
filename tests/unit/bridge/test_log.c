#include "bridge/base/log.h"
#include "busmodel/base/base.h"
#include <criterion/criterion.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static int captured, real_stderr;

static void capture(void)
{
    captured = memfd_create("log", 0);
    real_stderr = dup(STDERR_FILENO);
    dup2(captured, STDERR_FILENO);
}

/* The last is empty. */
static char **lines(void)
{
    dup2(real_stderr, STDERR_FILENO);
    size_t size = lseek(captured, 0, SEEK_END);
    g_autofree char *text = g_malloc0(size + 1);
    cr_assert_eq(pread(captured, text, size, 0), (ssize_t)size);
    return g_strsplit(text, "\n", -1);
}

static const char *after_time(const char *line)
{
    cr_assert(g_regex_match_simple("^\\d{4}-\\d\\d-\\d\\dT[\\d:]{8}\\.\\d{3}Z ", line, 0, 0));
    return strchr(line, ' ') + 1;
}

TestSuite(log, .init = capture);

Test(log, escapes_what_a_terminal_would_act_on)
{
    static const char *const rows[][2] = {
        {"plain é 日本", "plain é 日本"},    {"a\nb\r\tc", "a\\nb\\r\\tc"},
        {"\x1b[2J\x7f", "\\x1b[2J\\x7f"},    {"\xc2\x9b\xe2\x80\xae", "\\u009b\\u202e"},
        {"\xff\xe2\x80", "\\xff\\xe2\\x80"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
        g_autofree char *escaped = log_escape(rows[i][0]);
        cr_expect_str_eq(escaped, rows[i][1]);
    }
}

Test(log, writes_one_line_for_each_event_at_or_above_the_level)
{
    log_configure(G_LOG_LEVEL_MESSAGE, false);
    g_debug("hidden");
    g_message("one\ntwo");
    log_connection(G_LOG_LEVEL_WARNING, 7, "li\nk", "%s", "100%s");
    log_configure(G_LOG_LEVEL_CRITICAL, false);
    log_connection(G_LOG_LEVEL_WARNING, 7, NULL, "hidden");

    g_auto(GStrv) got = lines();
    cr_assert_eq(g_strv_length(got), 3);
    cr_expect_str_eq(after_time(got[0]), "info: one\\ntwo");
    cr_expect_str_eq(after_time(got[1]), "warning: connection 7: link 'li\\nk': 100%s");
}

Test(log, writes_json)
{
    log_configure(G_LOG_LEVEL_DEBUG, true);
    log_connection(G_LOG_LEVEL_DEBUG, 7, "in", "\"a\"\n\xff");

    g_auto(GStrv) got = lines();
    json_auto_t *event = json_loads(got[0], 0, NULL);
    json_auto_t *wanted =
        json_pack("{sO ss si ss ss}", "time", json_object_get(event, "time"), "level", "debug",
                  "connection", 7, "link", "in", "message", "\"a\"\n\xef\xbf\xbd");
    cr_expect(json_equal(event, wanted), "%s", got[0]);
}

static void *repeat(void *unused)
{
    for (int i = 0; i < 100; i++)
        g_message("again");
    return NULL;
}

Test(log, counts_repeats_from_every_thread)
{
    log_configure(G_LOG_LEVEL_MESSAGE, false);
    GThread *other = g_thread_new("other", repeat, NULL);
    repeat(NULL);
    g_thread_join(other);
    /* Enough different texts to end the window. */
    for (int i = 0; i < 1024; i++)
        g_message("%d", i);

    g_auto(GStrv) got = lines();
    cr_assert_eq(g_strv_length(got), 10 + 1 + 1024 + 1);
    cr_expect_str_eq(after_time(got[9]), "info: again");
    cr_expect_str_eq(after_time(got[10 + 1023]), "info: again (repeated 190 more times)");
}
