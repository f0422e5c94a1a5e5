/* bridge/console/metrics.c: the model's statistics in Prometheus's text format. */
#include "bridge/admin/stats.h"
#include "bridge/console/request.h"
#include "bridge/foreign/describe.h"
#include "bridge/foreign/foreign_links.h"
#include "busmodel/broker/back_pressure.h"
#include "busmodel/foreign/forward.h"
#include "busmodel/queue/queue.h"
#include "busmodel/routing/subscription.h"
#include "busmodel/security/access.h"
#include "busmodel/transaction/branch.h"
#include <stdio.h>
#include <time.h>
#include <unistd.h>

/* The queues that share one set of labels. That is one queue, except for the short-lived ones:
 * their generated names would flood the monitoring system, so each bus's are added up. */
typedef struct {
    bool temporary; /* Then it has no counters, as their sum would fall when a queue goes. */
    Stats stats;
    char labels[];
} Series;

static void add_label(GString *labels, const char *name, const char *value)
{
    g_autofree char *valid = g_utf8_make_valid(value ? value : "", -1);
    g_string_append(labels, labels->len ? "," : "");
    g_string_append(labels, name);
    g_string_append(labels, "=\"");
    for (const char *at = valid; *at; at++) {
        if (*at == '\\' || *at == '"' || *at == '\n')
            g_string_append_c(labels, '\\');
        g_string_append_c(labels, *at == '\n' ? 'n' : *at);
    }
    g_string_append_c(labels, '"');
}

static void start_labels(GString *labels, const Bus *bus)
{
    g_string_truncate(labels, 0);
    add_label(labels, "bus", bus->name);
}

static bool is_counter(const char *name)
{
    return g_str_has_suffix(name, "_total");
}

static void put_family(GString *out, const char *name, const char *help)
{
    g_string_append_printf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name,
                           is_counter(name) ? "counter" : "gauge");
}

static void put_sample(GString *out, const char *name, const char *labels, uint64_t value)
{
    char number[32];
    snprintf(number, sizeof number, "} %ju\n", (uintmax_t)value);
    g_string_append(out, name);
    g_string_append_c(out, '{');
    g_string_append(out, labels);
    g_string_append(out, number);
}

static void put_single(GString *out, const char *name, const char *help, double value)
{
    char number[G_ASCII_DTOSTR_BUF_SIZE];
    put_family(out, name, help);
    g_string_append_printf(out, "%s %s\n", name,
                           g_ascii_formatd(number, sizeof number, "%.15g", value));
}

static bool is_temporary(const Queue *queue)
{
    return queue->xmitq ? g_str_has_prefix(queue->xmitq->target_name, "#P2P/") : !queue->durable;
}

static void label_queue(GString *labels, const Queue *queue)
{
    start_labels(labels, queue->bus);
    if (is_temporary(queue)) {
        add_label(labels, "kind", "temporary");
    } else if (queue->xmitq) {
        add_label(labels, "kind", queue->xmitq->holds_delayed ? "delayed" : "link");
        add_label(labels, "name", queue->xmitq->first_hop->name);
        add_label(labels, "address", queue->xmitq->address);
    } else if (queue->subscription) {
        add_label(labels, "kind", queue->is_overflow ? "overflow" : "subscription");
        add_label(labels, "name", queue->subscription->name);
        add_label(labels, "topic_space", queue->subscription->space->name);
        add_label(labels, "client", queue->subscription->client);
    } else {
        add_label(labels, "kind", queue->is_overflow ? "overflow" : "queue");
        add_label(labels, "name", queue->destination->name);
    }
}

/* Series by labels. */
static GHashTable *gather_series(const Broker *broker, GHashTable *buses)
{
    GHashTable *gathered = name_table_new(NULL, g_free);
    g_autoptr(GString) labels = g_string_new(NULL);
    EACH_VALUE (Queue, queue, broker_queues(broker)) {
        if (!g_hash_table_contains(buses, queue->bus))
            continue;
        label_queue(labels, queue);
        Series *series = g_hash_table_lookup(gathered, labels->str);
        if (series == NULL) {
            series = g_malloc0(sizeof *series + labels->len + 1);
            memcpy(series->labels, labels->str, labels->len);
            series->temporary = is_temporary(queue);
            g_hash_table_insert(gathered, series->labels, series);
        }
        stats_add(&series->stats, queue);
    }
    return gathered;
}

static void put_queues(GString *out, const Broker *broker, GHashTable *buses)
{
    g_autoptr(GHashTable) gathered = gather_series(broker, buses);
    for (Stat stat = 0; stat < STAT_COUNT; stat++) {
        const char *metric = STAT_NAMES[stat].metric;
        put_family(out, metric, STAT_NAMES[stat].help);
        EACH_VALUE (Series, series, gathered)
            if (!series->temporary || !is_counter(metric))
                put_sample(out, metric, series->labels, series->stats.values[stat]);
    }

    const char *name = "busbridge_queue_priority_depth";
    put_family(out, name, "Messages held, for each priority that has any.");
    EACH_VALUE (Series, series, gathered)
        for (int priority = 0; priority < PRIORITY_LEVELS; priority++)
            if (series->stats.by_priority[priority]) {
                g_autofree char *labels =
                    g_strdup_printf("%s,priority=\"%d\"", series->labels, priority);
                put_sample(out, name, labels, series->stats.by_priority[priority]);
            }
}

static void put_topic_spaces(GString *out, GHashTable *buses)
{
    const char *name = "busbridge_topic_space_published_total";
    put_family(out, name, "Publications, whether or not a subscription matched.");
    g_autoptr(GString) labels = g_string_new(NULL);
    EACH_VALUE (Bus, bus, buses)
        EACH_VALUE (Destination, space, bus->destinations)
            if (space->kind == DEFINITION_TOPIC_SPACE && space->definition) {
                start_labels(labels, bus);
                add_label(labels, "name", space->name);
                put_sample(out, name, labels->str, space->published);
            }
}

static void put_links(GString *out, const ForeignLinks *foreign_links, GHashTable *buses)
{
    const char *up_name = "busbridge_link_up", *state_name = "busbridge_link_state";
    const char *expired_name = "busbridge_link_expired_total";
    g_autoptr(GString) states = g_string_new(NULL);
    g_autoptr(GString) expired = g_string_new(NULL);
    g_autoptr(GString) labels = g_string_new(NULL);
    put_family(out, up_name, "Whether the link to a foreign bus is connected.");
    put_family(expired, expired_name, "Messages that expired while they waited for the link.");
    put_family(states, state_name, "1 for the state that the link is in.");
    EACH_VALUE (Bus, bus, buses)
        EACH_VALUE (ForeignBus, foreign, bus->foreign_buses) {
            LinkState state = link_state(foreign, foreign_links != NULL);
            start_labels(labels, bus);
            add_label(labels, "name", foreign->name);
            put_sample(expired, expired_name, labels->str, xmitqs_count(foreign).expired);
            if (state != LINK_INDIRECT)
                put_sample(out, up_name, labels->str, state == LINK_UP);
            add_label(labels, "state", link_state_name(state));
            put_sample(states, state_name, labels->str, 1);
        }
    g_string_append(out, states->str);
    g_string_append(out, expired->str);
}

static void put_branches(GString *out, const Broker *broker, GHashTable *buses)
{
    const char *count_name = "busbridge_transactions_prepared";
    const char *age_name = "busbridge_transaction_oldest_age_seconds";
    g_autoptr(GString) ages = g_string_new(NULL);
    g_autoptr(GString) labels = g_string_new(NULL);
    put_family(out, count_name, "XA transactions that wait for their decision.");
    put_family(ages, age_name, "Time since the oldest of them was prepared; 0 when there is none.");
    EACH_VALUE (Bus, bus, buses) {
        int64_t count = 0, oldest = 0;
        for (const GList *node = broker_branches(broker)->head; node; node = node->next) {
            const Branch *branch = node->data;
            if (branch->state == BRANCH_PREPARED && g_str_equal(branch->bus, bus->name)) {
                count++;
                oldest = MAX(oldest, branch_age(broker, branch));
            }
        }
        start_labels(labels, bus);
        put_sample(out, count_name, labels->str, count);
        put_sample(ages, age_name, labels->str, oldest);
    }
    g_string_append(out, ages->str);
}

static void put_back_pressure(GString *out, const Broker *broker, GHashTable *buses)
{
    const char *name = "busbridge_producers_waiting",
               *holder_name = "busbridge_biggest_holder_bytes";
    g_auto(BackPressure) pressure = back_pressure_find(broker);
    g_autoptr(GString) labels = g_string_new(NULL);
    put_family(out, name, "Whether producers get no credit, for each cause.");
    for (Shortage shortage = SHORTAGE_MEMORY; shortage < SHORTAGE_COUNT; shortage++) {
        g_string_truncate(labels, 0);
        add_label(labels, "cause", shortage_name(shortage));
        put_sample(out, name, labels->str, shortage == pressure.shortage);
    }
    put_family(out, holder_name, "While they get none, who holds the most of what is short.");
    if (g_hash_table_contains(buses, pressure.bus)) {
        start_labels(labels, pressure.bus);
        add_label(labels, "cause", shortage_name(pressure.shortage));
        add_label(labels, "holder", pressure.holder);
        put_sample(out, holder_name, labels->str, pressure.bytes);
    }
}

static void put_store(GString *out, Store *store)
{
    StoreStatus status = store_status(store);
    put_single(out, "busbridge_store_commits_total", "Synced commits.", status.commits);
    put_single(out, "busbridge_store_commit_seconds_total", "Time spent in commits.",
               status.commit_seconds);
    put_single(out, "busbridge_store_size_bytes", "Size of the store.", status.size);
    put_single(out, "busbridge_store_free_disk_bytes", "Free space on the store's disk.",
               status.free_disk);
    put_single(out, "busbridge_store_short_of_space", "Whether producers wait for disk space.",
               status.short_of_space);
    put_single(out, "busbridge_store_stalled", "Whether a commit is being retried.",
               status.stalled);
}

static void put_process(GString *out, const Runtime *runtime)
{
    put_family(out, "busbridge_build_info", "The running version.");
    put_sample(out, "busbridge_build_info", "version=\"" BUSBRIDGE_VERSION "\"", 1);
    put_single(out, "busbridge_active", "1 while serving; 0 in a standby.",
               runtime->broker != NULL);
    put_single(out, "process_start_time_seconds", "When the process started.",
               runtime->started / 1e3);
    put_single(out, "process_cpu_seconds_total", "CPU time used.",
               (double)clock() / CLOCKS_PER_SEC);
    g_autofree char *sizes = NULL;
    if (g_file_get_contents("/proc/self/statm", &sizes, NULL, NULL))
        put_single(out, "process_resident_memory_bytes", "Resident memory.",
                   g_ascii_strtod(strchr(sizes, ' '), NULL) * sysconf(_SC_PAGESIZE));
}

static void put_model(GString *out, const Runtime *runtime, const Identity *who)
{
    const Broker *broker = runtime->broker;
    put_single(out, "busbridge_connections", "Open AMQP connections, those of links included.",
               runtime->network.connections.length);
    put_single(out, "busbridge_message_memory_bytes", "Memory held by messages and their indexes.",
               message_memory() + prioq_memory());
    put_single(out, "busbridge_message_memory_limit_bytes", "The level at which producers wait.",
               broker_limits(broker)->total_memory);

    g_autoptr(GHashTable) buses = g_hash_table_new(NULL, NULL);
    EACH_VALUE (Bus, bus, broker_buses(broker))
        if (who->user == NULL || access_check(bus, who, ROLE_CONNECT, NULL, 0, NULL, NULL))
            g_hash_table_add(buses, bus);
    put_store(out, runtime->store);
    put_links(out, runtime->foreign_links, buses);
    put_topic_spaces(out, buses);
    put_branches(out, broker, buses);
    put_back_pressure(out, broker, buses);
    put_queues(out, broker, buses);
}

static void free_text(const void *text, size_t size, void *unused)
{
    g_free((void *)text);
}

void metrics_serve(Request *request)
{
    const Runtime *runtime = request->http_listener->runtime;
    GString *out = g_string_new(NULL);
    put_process(out, runtime);
    if (runtime->broker)
        put_model(out, runtime, &request->who);

    size_t size = out->len;
    evbuffer_add_reference(evhttp_request_get_output_buffer(request->http),
                           g_string_free(out, FALSE), size, free_text, NULL);
    request_reply(request, HTTP_OK, "text/plain; version=0.0.4; charset=utf-8");
}
