/* bridge/operations/status.c: the state of the process at a glance, and what needs attention. */
#include "bridge/admin/lookup.h"
#include "bridge/admin/samples.h"
#include "bridge/admin/stats.h"
#include "bridge/base/clock.h"
#include "bridge/foreign/describe.h"
#include "bridge/operations/operations.h"
#include "busmodel/broker/back_pressure.h"
#include "busmodel/migration/move.h"
#include "busmodel/paging/pager.h"
#include "busmodel/queue/consumer.h"
#include "busmodel/routing/subscription.h"
#include "busmodel/transaction/branch.h"
#include <unistd.h>

enum { PROBLEMS_MAX = 20 };

G_GNUC_PRINTF(2, 3) static void add_problem(json_t *problems, const char *format, ...)
{
    if (json_array_size(problems) == PROBLEMS_MAX)
        json_array_append_new(problems, json_string("and more"));
    if (json_array_size(problems) > PROBLEMS_MAX)
        return;
    va_list values;
    va_start(values, format);
    json_array_append_new(problems, json_vsprintf(format, values));
    va_end(values);
}

static const char *text_of(const json_t *row, const char *key)
{
    return json_string_value(json_object_get(row, key));
}

static void add_link_problems(json_t *problems, const Bus *bus)
{
    g_autoptr(GPtrArray) foreign_buses = values_by_name(bus->foreign_buses);
    for (guint i = 0; i < foreign_buses->len; i++) {
        g_autoptr(GPtrArray) lines = link_problems(foreign_buses->pdata[i]);
        for (guint line = 0; line < lines->len; line++)
            add_problem(problems, "%s", (const char *)lines->pdata[line]);
    }
}

static void add_proxy_problems(json_t *problems, const Subscription *proxy)
{
    const char *bus = proxy->space->bus->name;
    if (proxy->queue->consumers.length == 0 && queue_depth(proxy->queue) > 0)
        add_problem(problems,
                    "bus '%s' keeps %" PRIu64 " publications for '%s', which is not connected; "
                    "if it is gone for good, run 'subscription delete'",
                    bus, queue_depth(proxy->queue), proxy->client);
    if (proxy->refused_patterns > 0)
        add_problem(problems,
                    "bus '%s' has refused %" PRIu64
                    " topic patterns of '%s' (limits.subscriptions or limits.name_length)",
                    bus, proxy->refused_patterns, proxy->client);
}

static void add_queue_problems(json_t *problems, const Queue *queue)
{
    const Destination *destination = queue->destination;
    uint64_t depth = queue_depth(queue);

    if (queue->is_held)
        return;
    g_autofree char *wait = queue->move ? move_describe_wait(move_of(queue)) : NULL;
    if (wait != NULL)
        add_problem(problems, "%s on bus '%s' is %s, and %" PRIu64 " new messages wait for %s",
                    queue->label, queue->bus->name, move_phase_name(move_of(queue)->phase),
                    queue_depth(queue->move->held), wait);
    if (queue->is_overflow) {
        if (depth > 0)
            add_problem(problems, "%" PRIu64 " message%s from links wait%s in %s on bus '%s'",
                        depth, plural(depth), depth == 1 ? "s" : "", queue->label,
                        queue->bus->name);
        return;
    }
    if (queue->subscription && queue->subscription->kind == SUBSCRIPTION_PROXY)
        add_proxy_problems(problems, queue->subscription);
    g_autofree char *obstacle = consumers_describe_wait(queue);
    if (obstacle != NULL)
        add_problem(problems, "%s on bus '%s' holds messages back: %s", queue->label,
                    queue->bus->name, obstacle);
    if (depth > 0 && !queue_check_room(queue, &queue->policy, queue->entries.bytes / depth, NULL))
        add_problem(problems, "%s on bus '%s' is full at %" PRIu64, queue->label, queue->bus->name,
                    depth);
    if (depth > 0 && queue->policy.receive_allowed == 0)
        add_problem(problems,
                    "%s on bus '%s' is paused (receive_allowed is false) with %" PRIu64 " waiting",
                    queue->label, queue->bus->name, depth);
    for (GList *node = queue->consumers.head; node && depth > queue->taken; node = node->next) {
        const Consumer *consumer = node->data;
        if (consumer->oversized > 0 && !consumer->browser)
            add_problem(problems,
                        "%s on bus '%s' holds messages past the max-message-size of link '%s'",
                        queue->label, queue->bus->name, consumer->label);
    }
    if (!destination || !destination->definition || depth == 0)
        return;
    if (destination->definition->orphaned)
        add_problem(problems, "%s on bus '%s' has left the file and still holds %" PRIu64,
                    queue->label, queue->bus->name, depth);
}

static void add_bus_problems(json_t *problems, const json_t *bus)
{
    const char *queue;
    json_t *depth;
    json_object_foreach (json_object_get(bus, "dead_letters_by_queue"), queue, depth)
        add_problem(problems, "bus '%s' has %lld dead letter%s on '%s'", text_of(bus, "name"),
                    json_integer_value(depth), plural(json_integer_value(depth)), queue);
}

/* Returns how many have been in doubt for too long. */
static uint64_t add_branch_problems(const AdminCall *call, GPtrArray *buses, json_t *problems)
{
    uint64_t count = 0;
    for (const GList *node = broker_branches(call->broker)->head; node; node = node->next) {
        const Branch *branch = node->data;
        int64_t age = branch_age(call->broker, branch);
        if (branch->state != BRANCH_PREPARED || age < BRANCH_OLD_SECONDS ||
            !g_ptr_array_find(buses, broker_bus(call->broker, branch->bus), NULL))
            continue;
        count++;
        add_problem(problems,
                    "transaction %" PRIu64 " on bus '%s' has been in doubt for %" PRId64
                    " s, and its messages wait; see 'transaction list'",
                    branch->id, branch->bus, age);
    }
    return count;
}

static json_t *queue_row(const Queue *queue)
{
    Stats stats = {0};
    json_t *row = json_object();
    stats_add(&stats, queue);
    row_put_text(row, "bus", queue->bus->name);
    row_put_text(row, "queue", queue->label);
    row_put_number(row, "queue_id", queue->id);
    stats_put(&stats, row);
    return row;
}

static json_t *samples_of(const AdminCall *call, const GPtrArray *buses)
{
    g_autofree const char **keys = g_new(const char *, buses->len);
    for (guint i = 0; i < buses->len; i++)
        keys[i] = ((const Bus *)buses->pdata[i])->definition->key;
    return samples_describe(call->admin->samples, keys, buses->len);
}

static void put_back_pressure(const AdminCall *call, GPtrArray *buses, json_t *status,
                              json_t *problems)
{
    g_auto(BackPressure) pressure = back_pressure_find(call->broker);
    row_put_text(status, "producers_wait_for", shortage_name(pressure.shortage));
    if (pressure.shortage == SHORTAGE_NONE)
        return;
    g_autofree char *text =
        back_pressure_describe(&pressure, g_ptr_array_find(buses, pressure.bus, NULL));
    add_problem(problems, "%s", text);
}

static void put_activity(const AdminCall *call, json_t *status, json_t *problems)
{
    g_autoptr(GPtrArray) buses = call_buses(call, ROLE_CONNECT, NULL);
    json_t *bus_rows = json_array(), *link_rows = json_array(), *urls = json_array();
    GPtrArray *listeners = call->runtime->settings->listeners;
    json_t *queue_rows = call_flag(call, "queues") ? json_array() : NULL;
    Stats stats = {0};

    put_back_pressure(call, buses, status, problems);
    for (guint i = 0; i < buses->len; i++) {
        json_array_append_new(bus_rows, bus_row(call, buses->pdata[i]));
        add_bus_problems(problems, json_array_get(bus_rows, i));
        link_rows_append(call, buses->pdata[i], link_rows);
        add_link_problems(problems, buses->pdata[i]);
        stats_add_retired(&stats, buses->pdata[i]);
    }
    EACH_VALUE (Queue, queue, broker_queues(call->broker)) {
        if (g_ptr_array_find(buses, queue->bus, NULL)) {
            stats_add(&stats, queue);
            add_queue_problems(problems, queue);
            if (queue_rows && (queue_depth(queue) || queue->dequeued || queue->enqueued))
                json_array_append_new(queue_rows, queue_row(queue));
        }
    }
    for (guint i = 0; i < listeners->len; i++)
        json_array_append_new(urls, json_string(((ListenerSettings *)listeners->pdata[i])->url));

    if (!budget_may_grow(broker_budget(call->broker), SIZE_MAX))
        add_problem(problems, "connections take their share of limits.total_memory, so some "
                              "consumers get no more until they settle; see 'connection list'");
    row_put_number(status, "in_doubt", add_branch_problems(call, buses, problems));
    row_put_number(status, "connections", call->runtime->network.connections.length);
    stats_put(&stats, status);
    row_put_number(status, "memory", budget_used(broker_budget(call->broker)));
    json_object_set_new(status, "listeners", urls);
    json_object_set_new(status, "buses", bus_rows);
    json_object_set_new(status, "links", link_rows);
    if (queue_rows)
        json_object_set_new(status, "queues", queue_rows);
    if (call_flag(call, "samples"))
        json_object_set_new(status, "samples", samples_of(call, buses));
}

static bool run_status(AdminCall *call, GError **error)
{
    StoreStatus store = store_status(call->runtime->store);
    json_int_t now = epoch_ms();
    json_t *problems = json_array();
    json_t *status = json_pack(
        "{ss ss si sI sI s{ss sI sI sb sb sI sf}}", "state", call->broker ? "active" : "standby",
        "version", BUSBRIDGE_VERSION, "pid", getpid(), "uptime_seconds",
        MAX(now - call->runtime->started, 0) / 1000, "now", now, "store", "kind", store.kind,
        "size", (json_int_t)store.size, "free_disk", (json_int_t)MIN(store.free_disk, INT64_MAX),
        "short_of_space", store.short_of_space, "stalled", store.stalled, "commits",
        (json_int_t)store.commits, "commit_seconds", store.commit_seconds);

    const char *unreadable = call->broker ? pager_failure(broker_pager(call->broker)) : NULL;
    if (unreadable != NULL)
        add_problem(problems, "waiting messages cannot be read, so consumers wait: %s", unreadable);
    if (store.damaged)
        add_problem(problems, "the store has a damaged page, so some space is not used again; "
                              "check the disk, stop the server, and use 'busbridge store salvage'");
    uint64_t damaged = call->broker ? broker_damaged_count(call->broker) : 0;
    if (damaged > 0)
        add_problem(problems,
                    "%" PRIu64 " damaged message%s moved to " SYSTEM_EXCEPTION_DESTINATION
                    " since the start; check the disk",
                    damaged, plural(damaged));
    if (store.stalled)
        add_problem(problems, "a commit is being retried, so nothing durable is accepted");
    if (call->broker)
        put_activity(call, status, problems);
    json_object_set_new(status, "problems", problems);
    return call_answer(call, status);
}

const Operation status_operation = {
    .name = "status",
    .summary = "Show the running server's state, and what needs attention",
    .details = "Exits with 2 when no server is running. A standby answers too.",
    .traits = OPERATION_STANDBY | OPERATION_LIVE,
    /* "queues" adds a row for each queue of any kind that holds or has held messages. */
    .parameters =
        (const Parameter[]){{.name = "queues", .type = PARAMETER_FLAG}, PARAMETER_SAMPLES, {0}},
    .run = run_status,
};
