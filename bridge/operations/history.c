/* bridge/operations/history.c: what happened to a message, and where it is now. The store is
 * searched on a thread of its own. */
#include "bridge/admin/lookup.h"
#include "bridge/admin/message_view.h"
#include "bridge/admin/stats.h"
#include "bridge/net/worker.h"
#include "bridge/operations/operations.h"
#include "busmodel/history/recorder.h"
#include "store/history/finder.h"
#include "store/open.h"

#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

enum { SEARCHES_MAX = 8, SEARCH_NICENESS = 5 };

/* The worker's, until it is done. */
typedef struct {
    char *data_dir, *url;
    HistorySearch *search;
    atomic_bool stop;
    HistoryReach reach;
    GError *error;
} Job;

typedef struct {
    AdminCall *call;
    Job *job;
    Worker *worker;
} Lookup;

static void job_clear(void *data)
{
    Job *job = data;
    g_free(job->data_dir);
    g_free(job->url);
    history_search_free(job->search);
    g_clear_error(&job->error);
}

static void job_release(void *job)
{
    g_atomic_rc_box_release_full(job, job_clear);
}

static void job_run(void *data)
{
    Job *job = data;
    setpriority(PRIO_PROCESS, (id_t)gettid(), getpriority(PRIO_PROCESS, 0) + SEARCH_NICENESS);
    g_autoptr(Database) reader = database_open(
        &(StoreOptions){.data_dir = job->data_dir, .url = job->url}, DATABASE_READER, &job->error);
    if (reader != NULL)
        history_find(reader, job->search, &job->stop, &job->reach, &job->error);
}

static void lookup_free(void *state)
{
    Lookup *lookup = state;
    lookup->job->stop = true;
    g_clear_pointer(&lookup->worker, worker_cancel);
    lookup->call->admin->searches--;
    job_release(lookup->job);
    g_free(lookup);
}

static json_t *time_json(int64_t milliseconds)
{
    return message_view_value((WireValue){.type = WIRE_TIMESTAMP, .integer = milliseconds});
}

/* What was on a queue is for its browsers. The rest, and what has been deleted since, is for
 * administrators. */
static bool may_see(const AdminCall *call, const json_t *row)
{
    const char *bus_name = json_string_value(json_object_get(row, "bus"));
    const char *name = json_string_value(json_object_get(row, "destination"));
    if (call_text(call, "bus") && g_strcmp0(call_text(call, "bus"), bus_name) != 0)
        return false;
    const Bus *bus = bus_name ? broker_bus(call->broker, bus_name) : NULL;
    if (bus == NULL)
        return call_may_administer_all(call, NULL);
    const Destination *queue =
        json_is_true(json_object_get(row, "defined_queue")) ? bus_destination(bus, name) : NULL;
    return call_may(call, bus, ROLE_CONNECT, NULL, NULL) &&
           call_may_reach(call, bus, ROLE_BROWSE, queue && queue->queue ? queue->definition : NULL,
                          NULL);
}

static json_t *visible_events(const AdminCall *call, const json_t *found)
{
    json_t *events = json_array(), *row;
    size_t i;
    json_array_foreach (found, i, row) {
        if (!may_see(call, row))
            continue;
        json_object_del(row, "defined_queue");
        json_object_set_new(row, "time",
                            time_json(json_integer_value(json_object_get(row, "time"))));
        json_array_append(events, row);
    }
    return events;
}

static json_t *visible_entries(const AdminCall *call, const HistorySearch *search)
{
    json_auto_t *found = history_search_entries(search);
    json_t *entries = json_array(), *row;
    size_t i;
    json_array_foreach (found, i, row) {
        uint64_t id = (uint64_t)json_integer_value(json_object_get(row, "entry"));
        const Queue *queue = broker_queue(
            call->broker, (uint64_t)json_integer_value(json_object_get(row, "queue_id")));
        const Entry *entry = queue ? queue_find(queue, id) : NULL;
        if (entry == NULL || !may_see(call, row))
            continue;
        json_object_del(row, "defined_queue");
        json_object_set_new(row, "entry", json_sprintf("%" PRIu64, id));
        row_put_text(row, "state", entry_state_name(queue, entry));
        json_array_append(entries, row);
    }
    return entries;
}

static bool answer(AdminCall *call, GError **error)
{
    Job *job = ((Lookup *)call->state)->job;
    if (job->error != NULL) {
        g_propagate_error(error, g_steal_pointer(&job->error));
        return false;
    }
    bool truncated = history_search_is_full(job->search);
    json_t *events = visible_events(call, history_search_events(job->search));
    if (!call_flag(call, "full"))
        return call_answer(call, events);

    call_answer(call, json_pack("{so so so? sb}", "events", events, "now",
                                visible_entries(call, job->search), "reaches_back_to",
                                job->reach.first_time ? time_json(job->reach.first_time) : NULL,
                                "truncated", truncated));
    if (job->reach.damaged > 0)
        call_note(call, "part of the history is damaged, so events may be missing");
    else if (truncated)
        call_note(call, "there are more events than one answer holds; narrow it with --since");
    else if (call->runtime->settings->history.keep_days == 0)
        call_note(call, "history is off (history.keep_days)");
    return true;
}

static void on_searched(void *context, void *job)
{
    Lookup *lookup = context;
    lookup->worker = NULL;
    call_continue(lookup->call, answer);
}

static bool start_search(AdminCall *call, GError **error)
{
    static const WorkerCalls CALLS = {job_run, on_searched, job_release};
    Lookup *lookup = call->state;
    lookup->worker =
        worker_start(call->runtime->base, &CALLS, g_atomic_rc_box_acquire(lookup->job), lookup);
    return lookup->worker != NULL ||
           bus_fail(error, BUS_ERROR_SYSTEM, "cannot start the search: %s", g_strerror(errno));
}

/* "90m" is so long ago. A date is its first moment, or with `end` its last. */
static bool parse_time(const char *text, int64_t now, bool end, int64_t *time)
{
    static const char UNITS[] = "smhd";
    static const int64_t UNIT_MS[] = {1000, 60000, 3600000, 86400000};
    size_t digits = strspn(text, "0123456789");
    const char *unit = text[digits] && !text[digits + 1] ? strchr(UNITS, text[digits]) : NULL;
    if (unit != NULL && digits > 0 && digits < 10) {
        *time = now - g_ascii_strtoll(text, NULL, 10) * UNIT_MS[unit - UNITS];
        return true;
    }
    bool is_date = strlen(text) == strlen("2000-01-01");
    g_autofree char *whole = g_strconcat(text,
                                         !is_date ? ""
                                         : end    ? "T23:59:59.9995"
                                                  : "T00:00:00",
                                         NULL);
    g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
    g_autoptr(GDateTime) parsed = g_date_time_new_from_iso8601(whole, utc);
    if (parsed == NULL)
        return false;
    /* GLib's own rounding may leave it a microsecond short. */
    *time = g_date_time_to_unix(parsed) * 1000 + (g_date_time_get_microsecond(parsed) + 1) / 1000;
    return true;
}

static bool read_time(const AdminCall *call, const char *name, int64_t *time, GError **error)
{
    const char *text = call_text(call, name);
    if (text == NULL || parse_time(text, broker_now(call->broker), *name == 'u', time))
        return true;
    g_autofree char *quoted = text_quote(text);
    return bus_fail(error, BUS_ERROR_INVALID,
                    "--%s: expected a time such as 2026-03-01T14:30:00Z, 2026-03-01 or 2h, not %s",
                    name, quoted);
}

static bool look_up(AdminCall *call, GError **error)
{
    int64_t since = 0, until = INT64_MAX;
    g_autoptr(GPtrArray) buses = call_buses(call, ROLE_CONNECT, error);
    if (buses == NULL || !read_time(call, "since", &since, error) ||
        !read_time(call, "until", &until, error))
        return false;
    if (*call_text(call, "id") == '\0')
        return bus_fail(error, BUS_ERROR_INVALID, "the id to look for is empty");
    if (call->admin->searches == SEARCHES_MAX)
        return bus_fail(error, BUS_ERROR_IN_USE, "%d searches are running; try again",
                        SEARCHES_MAX);

    Job *job = g_atomic_rc_box_new0(Job);
    job->data_dir = g_strdup(call->runtime->settings->data_dir);
    job->url = g_strdup(call->runtime->settings->store);
    job->search = history_search_new(call_text(call, "id"), since, until);
    call->state = g_memdup2(&(Lookup){.call = call, .job = job}, sizeof(Lookup));
    call->free_state = lookup_free;
    call->admin->searches++;
    /* So that the answer has all that happened before the question. */
    if (!history_is_synced(call->broker) && !store_status(call->runtime->store).stalled)
        return call_continue_after_commit(call, start_search);
    return start_search(call, error);
}

const Operation history_operation = {
    .name = "history",
    .summary = "Show what happened to a message, and where it is now",
    .details =
        "TIME is 2026-03-01T14:30:00Z, a date, or so long ago: 30s, 15m, 2h or 7d. Without a\n"
        "zone it is UTC.",
    .traits = OPERATION_CONTENT,
    .parameters =
        (const Parameter[]){
            PARAMETER_WORD("id", "ID",
                           "A message id, a correlation id or a recorded property's value"),
            {.name = "since", .placeholder = "TIME", .help = "Only events from then on"},
            {.name = "until", .placeholder = "TIME", .help = "Only events up to then"},
            PARAMETER_BUS_FILTER,
            {.name = "full",
             .type = PARAMETER_FLAG,
             .help = "With --json, add where it is now and how far back history reaches"},
            {0}},
    .run = look_up,
};
