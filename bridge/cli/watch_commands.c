/* bridge/cli/watch_commands.c: the commands that watch a running server: status and trace. */
#include "bridge/admin/stats.h"
#include "bridge/cli/channel.h"
#include "bridge/cli/output.h"
#include "bridge/operations/operations.h"
#include <unistd.h>

enum { WATCH_ROWS = 30, WATCH_SECONDS = 2 };

static char *size_at(const json_t *object, const char *key)
{
    g_autofree char *text = g_format_size_full(number_at(object, key), G_FORMAT_SIZE_IEC_UNITS);
    return g_str_to_ascii(text, "C");
}

static void print_summary(const json_t *status)
{
    const json_t *store = json_object_get(status, "store");
    g_autofree char *uptime = format_value("_seconds", json_object_get(status, "uptime_seconds"));
    g_autofree char *size = size_at(store, "size"), *spare = size_at(store, "free_disk");

    print_line(stdout, "busbridge %s: %s, pid %lld, up %s", text_at(status, "version"),
               text_at(status, "state"), number_at(status, "pid"), uptime);
    /* A standby knows no size, and nobody a database server's free space. */
    printf("store:        %s", text_at(store, "kind"));
    if (number_at(store, "size"))
        printf(", %s", size);
    printf(number_at(store, "free_disk") ? ", %s free\n" : "\n", spare);
    if (!json_object_get(status, "buses"))
        return;
    g_autofree char *listeners = format_value("", json_object_get(status, "listeners"));
    printf("listeners:    %s\nconnections:  %lld\n", listeners, number_at(status, "connections"));
    printf("messages:     %lld waiting, %lld in flight; since start %lld in, %lld out, "
           "%lld expired, %lld dead-lettered\n",
           number_at(status, "depth"), number_at(status, "in_flight"),
           number_at(status, "enqueued"), number_at(status, "dequeued"),
           number_at(status, "expired"), number_at(status, "dead_lettered"));
}

static void print_section(const json_t *rows, const Column *columns)
{
    if (json_array_size(rows)) {
        putchar('\n');
        print_table(rows, columns);
    }
}

static void print_problems(const json_t *status)
{
    size_t index;
    json_t *problem;
    json_array_foreach (json_object_get(status, "problems"), index, problem) {
        if (index == 0)
            puts("\nNeeds attention:");
        print_line(stdout, "  %s", json_string_value(problem));
    }
}

/* `earlier` holds the last sample's rows by id, and gets this one's. */
static void add_rates(json_t *queues, json_t *earlier, json_int_t milliseconds)
{
    static const struct {
        const char *counter, *rate;
    } rates[] = {{"enqueued", "in_per_second"}, {"dequeued", "out_per_second"}};
    json_auto_t *current = json_object();
    size_t index;
    json_t *row;

    json_array_foreach (queues, index, row) {
        g_autofree char *id = format_value("", json_object_get(row, "queue_id"));
        for (size_t i = 0; milliseconds > 0 && i < G_N_ELEMENTS(rates); i++) {
            json_int_t grown = number_at(row, rates[i].counter) -
                               number_at(json_object_get(earlier, id), rates[i].counter);
            json_object_set_new(row, rates[i].rate,
                                json_integer((grown * 1000 + milliseconds - 1) / milliseconds));
        }
        json_object_set(current, id, row);
    }
    json_object_clear(earlier);
    json_object_update(earlier, current);
}

static json_int_t weight_of(const json_t *row)
{
    return number_at(row, "depth") + number_at(row, "in_per_second") +
           number_at(row, "out_per_second");
}

static int compare_weights(const void *a, const void *b)
{
    json_int_t first = weight_of(*(json_t *const *)a), second = weight_of(*(json_t *const *)b);
    return (first < second) - (first > second);
}

static void print_busiest(const json_t *queues)
{
    static const Column columns[] = {{"bus", "BUS"},
                                     {"queue", "QUEUE"},
                                     {"in_per_second", "IN/S"},
                                     {"out_per_second", "OUT/S"},
                                     STATS_COLUMNS,
                                     {0}};
    g_autoptr(GPtrArray) sorted = g_ptr_array_new();
    json_auto_t *busiest = json_array();
    for (size_t i = 0; i < json_array_size(queues); i++)
        g_ptr_array_add(sorted, json_array_get(queues, i));
    g_ptr_array_sort(sorted, compare_weights);
    for (guint i = 0; i < MIN(sorted->len, WATCH_ROWS); i++)
        json_array_append(busiest, sorted->pdata[i]);
    print_section(busiest, columns);
}

static void print_status(const Invocation *invocation, const json_t *status, bool watching)
{
    if (invocation->json) {
        print_json(status, watching);
        return;
    }
    if (watching)
        fputs(isatty(STDOUT_FILENO) ? "\033[H\033[J" : "\n", stdout);
    print_summary(status);
    if (watching)
        print_busiest(json_object_get(status, "queues"));
    else
        print_section(json_object_get(status, "buses"), bus_list_operation.columns);
    print_section(json_object_get(status, "links"), link_list_operation.columns);
    print_problems(status);
}

static bool show_status(Invocation *invocation, GError **error)
{
    bool watching = given_flag(invocation, "watch");
    uint64_t samples = watching ? given_number(invocation, "count", UINT64_MAX) : 1;
    uint64_t interval = given_number(invocation, "interval", WATCH_SECONDS);
    json_auto_t *earlier = json_object();
    json_int_t then = 0;

    if (!watching && json_object_size(invocation->options))
        return bus_fail(error, BUS_ERROR_INVALID, "--interval and --count need --watch");
    if (interval == 0 || interval > UINT_MAX)
        return bus_fail(error, BUS_ERROR_INVALID, "--interval takes 1 to %u seconds", UINT_MAX);
    json_object_set_new(invocation->arguments, "queues", json_boolean(watching));
    for (uint64_t sample = 0; sample < samples; sample++) {
        if (sample > 0)
            sleep(interval);
        json_auto_t *status = invoke(invocation, NULL, NULL, error);
        if (!status)
            return false;
        json_int_t now = number_at(status, "now");
        add_rates(json_object_get(status, "queues"), earlier, then ? now - then : 0);
        then = now;
        print_status(invocation, status, watching);
        if (!output_flush(error))
            return false;
    }
    return true;
}

const Command status_command = {
    .operation = &status_operation,
    .options = (const Parameter[]){{.name = "watch",
                                    .type = PARAMETER_FLAG,
                                    .help = "Keep showing the busiest queues' depths and rates"},
                                   {.name = "interval",
                                    .type = PARAMETER_NUMBER,
                                    .placeholder = "SECONDS",
                                    .help = "Between samples (default 2)"},
                                   {.name = "count",
                                    .type = PARAMETER_NUMBER,
                                    .placeholder = "N",
                                    .help = "Stop after N samples"},
                                   {0}},
    .run = show_status,
};

static void print_event(const json_t *event)
{
    static const char *const shown[] = {"id", "message_id", "priority", "topic"};
    const char *place = text_at(event, "place"), *detail = text_at(event, "detail");
    g_autoptr(GString) line = g_string_new(NULL);

    if (number_at(event, "dropped_before"))
        printf("(%lld events dropped)\n", number_at(event, "dropped_before"));
    g_string_printf(line, "%s %-11s %s", text_at(event, "time"), text_at(event, "event"),
                    place ? place : "-");
    for (size_t i = 0; i < G_N_ELEMENTS(shown); i++) {
        const json_t *value = json_object_get(event, shown[i]);
        g_autofree char *text = format_value("", value);
        if (value && !json_is_null(value))
            g_string_append_printf(line, " %s=%s", shown[i], text);
    }
    print_line(stdout, "%s%s%s", line->str, detail ? ": " : "", detail ? detail : "");
}

static bool take_event(void *context, json_t *chunk, GError **error)
{
    const Invocation *invocation = context;
    const json_t *target = json_object_get(chunk, "tracing");
    if (target && text_at(target, "name"))
        print_line(stderr, "tracing '%s' on bus '%s'", text_at(target, "name"),
                   text_at(target, "bus"));
    else if (target)
        print_line(stderr, "tracing bus '%s'", text_at(target, "bus"));
    else if (invocation->json)
        print_json(chunk, true);
    else
        print_event(chunk);
    return output_flush(error);
}

static bool follow(Invocation *invocation, GError **error)
{
    json_auto_t *result = invoke(invocation, take_event, invocation, error);
    return result != NULL;
}

const Command trace_command = {.operation = &trace_operation, .run = follow};
