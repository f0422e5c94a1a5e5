/* tests/bench/loadgen/main.c: runs the plan in the file named, and prints the result as JSON.
 *
 * {"warm_up": SECONDS, "seconds": SECONDS, "send": COUNT, "receive": COUNT, "in_flight": 1000,
 *  "lead": 10000, "copies": 1,
 *  "connections": [{"port": PORT, "scheme": "amqp", "ca_file": PATH, "senders": [...],
 *                   "receivers": [...]}]}
 *
 * Only the connections are required; sender.c and receiver.c give their members. Warm-up and
 * measurement each start with nothing under way and end when all that was sent has arrived. The
 * line "measuring" separates them. With `receive`, it only takes that many waiting messages. */
#include "tests/bench/loadgen/load.h"
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    PATIENCE_SECONDS = 60,
    CONTENT_SHIFTS = 251,
    LINGER_US = 200000, /* A busy quorum queue drops the acknowledgements just before an end. */
};

void load_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "loadgen: %s\n", g_strdup_vprintf(format, arguments));
    va_end(arguments);
    _Exit(1);
}

int64_t load_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * NANOSECONDS + now.tv_nsec;
}

void load_unpack(json_t *plan, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_error_t error;
    if (json_vunpack_ex(plan, &error, JSON_STRICT, format, arguments) != 0)
        load_fail("bad plan: %s", error.text);
    va_end(arguments);
}

const uint8_t *content_of(const Stamp *stamp, size_t size)
{
    static uint8_t *noise;
    static size_t filled;
    if (noise == NULL)
        noise =
            g_malloc((size_t)INT32_MAX + CONTENT_SHIFTS); /* Only what is filled takes memory. */
    for (; filled < size + CONTENT_SHIFTS; filled++)
        noise[filled] = (filled * filled * UINT64_C(0x9E3779B97F4A7C15)) >> 56;
    return noise + (stamp->sequence + stamp->stream) % CONTENT_SHIFTS;
}

static void check_progress(evutil_socket_t fd, short what, void *data)
{
    static int64_t before = -1;
    const Load *load = data;
    int64_t progress = 2 * load->sent - load->in_flight + load->received + load->awaited;
    if (progress == before)
        load_fail("stuck with %" PRId64 " sent, %" PRId64 " without an outcome, %" PRId64
                  " received and %" PRId64 " attaches or closes unanswered",
                  load->sent, load->in_flight, load->received, load->awaited);
    before = progress;
}

static void run_until(Load *load, bool (*done)(const Load *load))
{
    for (;;) {
        bool has_more = senders_send(load);
        sockets_flush(load);
        if (done(load))
            return;
        event_base_loop(load->base, EVLOOP_ONCE | (has_more ? EVLOOP_NONBLOCK : 0));
    }
}

static bool is_answered(const Load *load)
{
    return load->awaited == 0;
}

static bool has_sent_enough(const Load *load)
{
    return !load->sending || load->sent == load->send_max;
}

static bool has_all_arrived(const Load *load)
{
    return load->in_flight == 0 && load->open_transactions == 0 &&
           load->received >= load->sent * load->copies;
}

static bool has_received_enough(const Load *load)
{
    return load->received == load->receive_max;
}

static void stop_sending(evutil_socket_t fd, short what, void *load)
{
    ((Load *)load)->sending = false;
}

static void send_for(Load *load, double seconds)
{
    struct event *timer = evtimer_new(load->base, stop_sending, load);
    int64_t microseconds = (int64_t)(seconds * 1e6);
    event_add(timer, &(struct timeval){microseconds / 1000000, microseconds % 1000000});
    senders_start(load);
    run_until(load, has_sent_enough);
    event_free(timer);

    load->sending = false;
    for (guint i = 0; i < load->senders->len; i++) {
        const Sender *sender = load->senders->pdata[i];
        if (sender->coordinator)
            coordinator_finish(sender->coordinator);
    }
    run_until(load, has_all_arrived);
}

static void connect_all(Load *load, json_t *connections)
{
    size_t i, j;
    json_t *connection, *link;
    json_array_foreach (connections, i, connection) {
        int port;
        const char *scheme = "amqp", *ca_file = NULL;
        json_t *senders = NULL, *receivers = NULL;
        load_unpack(connection, "{si s?s s?s s?o s?o}", "port", &port, "scheme", &scheme, "ca_file",
                    &ca_file, "senders", &senders, "receivers", &receivers);
        g_autofree char *url = g_strdup_printf("%s://127.0.0.1:%d", scheme, port);
        Socket *socket = socket_open(load, url, ca_file);
        run_until(load, is_answered);
        if (i == 0)
            load->first_attach = load_now();
        json_array_foreach (senders, j, link)
            g_ptr_array_add(load->senders, sender_new(socket, link));
        json_array_foreach (receivers, j, link)
            g_ptr_array_add(load->receivers, receiver_new(socket, link));
    }
    run_until(load, is_answered);
}

static int compare_latencies(const void *a, const void *b)
{
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

static json_t *percentile(const GArray *sorted, double share)
{
    if (sorted->len == 0)
        return json_null();
    return json_real(g_array_index(sorted, int64_t, (guint)((sorted->len - 1) * share)) / 1e9);
}

static void measure(Load *load, double seconds)
{
    puts("measuring");
    fflush(stdout);
    g_array_set_size(load->latencies, 0);
    int64_t earlier = load->sent, start = load_now();
    clock_t cpu_start = clock();
    if (load->senders->len)
        send_for(load, seconds);
    else
        run_until(load, has_received_enough);

    double elapsed = (load_now() - (load->senders->len ? start : load->first_attach)) / 1e9;
    double cpu = (double)(clock() - cpu_start) / CLOCKS_PER_SEC;
    g_array_sort(load->latencies, compare_latencies);
    json_auto_t *result =
        json_pack("{sI sf sf sf so so so}", "messages",
                  (json_int_t)(load->senders->len ? load->sent - earlier : load->received),
                  "seconds", elapsed, "client_cpu", cpu, "first_delivery",
                  MAX(0, load->first_delivery - load->first_attach) / 1e9, "median",
                  percentile(load->latencies, 0.5), "p99", percentile(load->latencies, 0.99),
                  "longest", percentile(load->latencies, 1));
    json_dumpf(result, stdout, 0);
    puts("");
    fflush(stdout);
}

static void close_all(Load *load)
{
    g_usleep(LINGER_US);
    for (guint i = 0; i < load->sockets->len; i++)
        socket_close(load->sockets->pdata[i]);
    run_until(load, is_answered);
    if (load->senders->len && load->received != load->sent * load->copies)
        load_fail("%" PRId64 " deliveries for %" PRId64 " sends", load->received, load->sent);
}

static void run_plan(Load *load, json_t *plan)
{
    double warm_up = 0, seconds = 3600;
    json_t *connections;
    load_unpack(plan, "{s?F s?F s?I s?I s?I s?I s?i so}", "warm_up", &warm_up, "seconds", &seconds,
                "send", &load->send_max, "receive", &load->receive_max, "in_flight",
                &load->in_flight_max, "lead", &load->lead_max, "copies", &load->copies,
                "connections", &connections);
    connect_all(load, connections);
    if (warm_up > 0)
        send_for(load, warm_up);
    measure(load, seconds);
    close_all(load);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        load_fail("usage: loadgen PLAN.json");
    json_error_t error;
    json_auto_t *plan = json_load_file(argv[1], 0, &error);
    if (plan == NULL)
        load_fail("%s", error.text);
    signal(SIGPIPE, SIG_IGN);

    struct event_config *config = event_config_new();
    event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_NO_CACHE_TIME);
    Load load = {.base = event_base_new_with_config(config),
                 .sockets = g_ptr_array_new_with_free_func(socket_free),
                 .senders = g_ptr_array_new_with_free_func(sender_free),
                 .receivers = g_ptr_array_new_with_free_func(g_free),
                 .in_flight_max = 1000,
                 .lead_max = 10000,
                 .send_max = INT64_MAX,
                 .receive_max = INT64_MAX,
                 .copies = 1,
                 .next_sequences = g_array_new(FALSE, TRUE, sizeof(uint64_t)),
                 .latencies = g_array_new(FALSE, FALSE, sizeof(int64_t))};
    event_config_free(config);
    struct event *watchdog = event_new(load.base, -1, EV_PERSIST, check_progress, &load);
    event_add(watchdog, &(struct timeval){PATIENCE_SECONDS / 2, 0});
    /* For a load that runs in the background of something else being measured. */
    struct event *enough = evsignal_new(load.base, SIGUSR1, stop_sending, &load);
    event_add(enough, NULL);

    run_plan(&load, plan);

    event_free(enough);
    event_free(watchdog);
    g_ptr_array_unref(load.senders);
    g_ptr_array_unref(load.receivers);
    g_ptr_array_unref(load.sockets);
    g_array_unref(load.next_sequences);
    g_array_unref(load.latencies);
    event_base_free(load.base);
    return 0;
}
