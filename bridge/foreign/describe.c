#include "bridge/foreign/describe.h"
#include "bridge/foreign/mapping_link.h"
#include "busmodel/foreign/engines.h"
#include "busmodel/foreign/local_forwarder.h"
#include "busmodel/foreign/remote_subscriptions.h"
#include "busmodel/foreign/reroute.h"
#include "busmodel/mapping/mapping.h"

LinkState link_state(const ForeignBus *foreign, bool running)
{
    const ForeignLink *link = foreign->foreign_link;

    if (foreign->mode == FOREIGN_INDIRECT)
        return LINK_INDIRECT;
    if (foreign->stopped)
        return LINK_STOPPED;
    if (!running)
        return LINK_OFFLINE;
    for (guint i = 0; i < foreign->engines->len; i++)
        if (engine_at(foreign, i)->connected)
            return LINK_UP;
    if (foreign->mode == FOREIGN_IN_PROCESS || (link != NULL && foreign_link_is_up(link)))
        return LINK_UP;
    if (foreign->mode == FOREIGN_INBOUND || link == NULL)
        return LINK_WAITING;
    return link->attempt != NULL || link->peer != NULL ? LINK_CONNECTING : LINK_DOWN;
}

const char *link_state_name(LinkState state)
{
    static const char *const NAMES[] = {"up",      "connecting", "down",   "waiting",
                                        "stopped", "indirect",   "offline"};
    return NAMES[state];
}

static json_t *seconds_until(const struct event *timer)
{
    struct timeval due;
    if (!evtimer_pending(timer, &due))
        return json_null();
    int64_t left = due.tv_sec * G_USEC_PER_SEC + due.tv_usec - g_get_real_time();
    return json_integer((MAX(left, 0) + G_USEC_PER_SEC - 1) / G_USEC_PER_SEC);
}

static json_t *age_or_null(int64_t seconds)
{
    return seconds < 0 ? json_null() : json_integer(seconds);
}

static json_t *text_or_null(const char *text)
{
    g_autofree char *valid = text ? g_utf8_make_valid(text, -1) : NULL;
    return valid ? json_string(valid) : json_null();
}

/* For a transmission queue, pull or mapping. `managed` is NULL where it needs no connection. */
static void put_state(json_t *row, bool link_up, const ManagedLink *managed, const char *problem)
{
    const char *state = !link_up                              ? "down"
                        : problem != NULL                     ? "blocked"
                        : managed == NULL || managed->working ? "up"
                        : managed->link != NULL               ? "attaching"
                                                              : "down";
    json_object_set_new(row, "state", json_string(state));
    json_object_set_new(row, "last_error", text_or_null(problem));
    json_object_set_new(row, "retry_in_seconds",
                        link_up && managed ? seconds_until(managed->timer) : json_null());
}

static void put_engine(json_t *row, const ForeignBus *engine)
{
    if (engine->cluster != NULL)
        json_object_set_new(row, "engine", json_string(engine->engine_id));
}

static const char *xmitq_problem(const TransmissionQueue *xmitq)
{
    return xmitq->transmitter ? managed_link_problem(xmitq->transmitter) : forwarder_problem(xmitq);
}

bool link_may_have_delivered(const TransmissionQueue *xmitq)
{
    const ManagedLink *managed = xmitq->transmitter;
    return xmitq->doubt != DOUBT_NONE && xmitq->first_hop->in_process == NULL &&
           (managed == NULL || !managed->working);
}

static gint by_address(gconstpointer a, gconstpointer b)
{
    return strcmp(((const TransmissionQueue *)a)->address, ((const TransmissionQueue *)b)->address);
}

/* An indirect route's transmission queues are among its first hop's. */
static GList *xmitqs_of(const ForeignBus *foreign)
{
    GList *xmitqs = NULL;
    for (guint i = 0; i < foreign->engines->len; i++)
        xmitqs = g_list_concat(xmitqs_of(foreign->engines->pdata[i]), xmitqs);
    if (foreign->next_hop == NULL)
        return g_list_concat(g_hash_table_get_values(foreign->xmitqs), xmitqs);

    EACH_VALUE (ForeignBus, hop, foreign->bus->foreign_buses)
        EACH_VALUE (TransmissionQueue, xmitq, hop->xmitqs)
            if (hop == foreign || strcmp(xmitq->target_bus, foreign->name) == 0)
                xmitqs = g_list_prepend(xmitqs, xmitq);
    return xmitqs;
}

/* Whether whatever empties the transmission queue is at work. */
static bool is_served(const TransmissionQueue *xmitq, bool running)
{
    LinkState state = link_state(xmitq->first_hop, running);
    return running && (state == LINK_UP || state == LINK_INDIRECT || reroute_is_due(xmitq));
}

static void put_xmitqs(const ForeignBus *foreign, bool running, json_t *out)
{
    g_autoptr(GList) xmitqs = g_list_sort(xmitqs_of(foreign), by_address);
    json_t *rows = json_array();
    json_int_t depth = 0, delayed = 0, blocked = 0;
    int64_t oldest = -1;

    for (GList *at = xmitqs; at != NULL; at = at->next) {
        const TransmissionQueue *xmitq = at->data;
        json_int_t waiting =
            (json_int_t)(queue_depth(xmitq->queue) - queue_hidden_count(xmitq->queue));
        depth += waiting;
        if (xmitq->holds_delayed) {
            delayed += waiting;
            continue;
        }
        int64_t age = queue_oldest_age(xmitq->queue);
        const char *problem = running ? xmitq_problem(xmitq) : NULL;
        json_t *row = json_pack("{so sI so}", "address", text_or_null(xmitq->address), "depth",
                                waiting, "oldest_seconds", age_or_null(age));
        bool served = is_served(xmitq, running);
        put_engine(row, xmitq->first_hop);
        if (running)
            put_state(row, served, xmitq->transmitter,
                      served || xmitq->transmitter == NULL
                          ? problem
                          : ((const ManagedLink *)xmitq->transmitter)->error);
        json_array_append_new(rows, row);
        if (served && problem != NULL && blocked++ == 0)
            json_object_set_new(out, "last_error", text_or_null(problem));
        oldest = MAX(oldest, age);
    }
    XmitqCounts counts = xmitqs_count(foreign);
    json_object_update_new(out,
                           json_pack("{sI sI sI sI sI so so}", "depth", depth, "delayed", delayed,
                                     "blocked", blocked, "expired", (json_int_t)counts.expired,
                                     "dead_lettered", (json_int_t)counts.dead_lettered,
                                     "oldest_seconds", age_or_null(oldest), "lanes", rows));
}

static const char *in_process_problem(const Mapping *mapping)
{
    return mapping->error ? mapping->error : mapping->transfer.blocked;
}

static void put_mappings(const ForeignBus *foreign, json_t *rows)
{
    EACH_VALUE (Mapping, mapping, foreign->mappings) {
        const ManagedLink *managed = foreign->foreign_link
                                         ? mapping_link_find(foreign->foreign_link, mapping->remote)
                                         : NULL;
        json_t *row =
            json_pack("{ss ss sI}", "remote", mapping->remote, "local", mapping->local,
                      "pending_patterns", (json_int_t)g_hash_table_size(mapping->changed));
        put_state(row, link_state(foreign, true) == LINK_UP, managed,
                  managed ? managed_link_problem(managed) : in_process_problem(mapping));
        json_array_append_new(rows, row);
    }
}

static void put_connection(const ForeignLink *link, json_t *out)
{
    int64_t now = broker_monotonic(link->foreign->bus->broker);

    json_object_set_new(out, "url", text_or_null(foreign_link_url(link)));
    json_object_set_new(out, "warning", text_or_null(link->warning));
    if (link->error != NULL) {
        json_object_set_new(out, "last_error", text_or_null(link->error));
        json_object_set_new(out, "last_error_seconds", json_integer((now - link->error_at) / 1000));
    }
    if (link->peer == NULL)
        json_object_set_new(out, "retry_in_seconds", seconds_until(link->timer));

    for (GList *at = link->managed_links.head; at != NULL; at = at->next) {
        const ManagedLink *managed = at->data;
        if (managed->calls->group == NULL)
            continue;
        json_t *row = json_object();
        managed->calls->describe(managed, row);
        put_engine(row, link->foreign);
        put_state(row, foreign_link_is_up(link), managed, managed_link_problem(managed));
        json_array_append_new(json_object_get(out, managed->calls->group), row);
    }
}

static void put_engines(const ForeignBus *cluster, bool running, json_t *out)
{
    json_t *rows = json_array();
    json_object_set_new(out, "engines", rows);
    for (guint i = 0; i < cluster->engines->len; i++) {
        const ForeignBus *engine = cluster->engines->pdata[i];
        const ForeignLink *link = engine->foreign_link;
        json_auto_t *own = link_describe(engine, running);
        json_array_append_new(
            rows, json_pack("{ss sO ss? sO sO}", "id", engine->engine_id, "state",
                            json_object_get(own, "state"), "peer",
                            engine->connected ? stream_peer(link->peer->connection->stream) : NULL,
                            "depth", json_object_get(own, "depth"), "last_error",
                            json_object_get(own, "last_error")));
        json_array_extend(json_object_get(out, "pulls"), json_object_get(own, "pulls"));
        if (!engine->connected)
            json_object_set(out, "last_error", json_object_get(own, "last_error"));
    }
}

json_t *link_describe(const ForeignBus *foreign, bool running)
{
    json_t *out = json_pack(
        "{ss ss ss ss? sO? ss sn sn sn sn s[] s[]}", "bus", foreign->bus->name, "name",
        foreign->name, "kind", foreign->profile->name, "next_hop",
        foreign->next_hop ? foreign->next_hop->name : NULL, "url",
        json_array_get(json_object_get(foreign_link_definition(foreign)->attributes, "url"), 0),
        "state", link_state_name(link_state(foreign, running)), "last_error", "last_error_seconds",
        "warning", "retry_in_seconds", "pulls", "mappings");

    put_xmitqs(foreign, running, out);
    if (running)
        put_mappings(foreign, json_object_get(out, "mappings"));
    if (foreign->foreign_link != NULL)
        put_connection(foreign->foreign_link, out);
    if (foreign->engines->len > 0)
        put_engines(foreign, running, out);
    return out;
}

static void add_blocked(GPtrArray *lines, const char *name, const char *what, const char *problem)
{
    if (problem != NULL) {
        g_autofree char *text = g_strdup_printf("%s is blocked for %s: %s", name, what, problem);
        g_ptr_array_add(lines, g_utf8_make_valid(text, -1));
    }
}

static void add_state(GPtrArray *lines, const char *name, const ForeignBus *foreign,
                      LinkState state)
{
    const ForeignLink *link = foreign->foreign_link;
    uint64_t depth = 0;
    bool stalled = false;

    EACH_VALUE (TransmissionQueue, xmitq, foreign->xmitqs) {
        depth += queue_depth(xmitq->queue) - queue_hidden_count(xmitq->queue);
        stalled |= xmitq_is_stalled(xmitq);
    }
    const char *reason = state == LINK_STOPPED ? "'link start' resumes it"
                         : foreign->cluster != NULL
                             ? "if it will not come back, run 'link forget-engine'"
                         : link != NULL && link->error != NULL ? link->error
                         : state == LINK_WAITING && depth > 0 ? "the foreign side has not connected"
                         : stalled                            ? "the foreign side has not answered"
                                                              : NULL;
    if (reason != NULL)
        g_ptr_array_add(lines, g_strdup_printf("%s is %s with %" G_GUINT64_FORMAT " waiting: %s",
                                               name, link_state_name(state), depth, reason));

    g_auto(GStrv) pulls = remote_subscriptions_left_over(foreign, REMOTE_PULL);
    g_auto(GStrv) mappings = remote_subscriptions_left_over(foreign, REMOTE_MAPPING);
    if (pulls[0] != NULL || mappings[0] != NULL)
        g_ptr_array_add(lines,
                        g_strdup_printf("%s has yet to remove %u of its subscriptions there%s",
                                        name, g_strv_length(pulls) + g_strv_length(mappings),
                                        foreign->definition->orphaned || foreign->former
                                            ? "; 'link stop' gives up"
                                            : ""));
}

GPtrArray *link_problems(const ForeignBus *foreign)
{
    GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);
    const ForeignLink *link = foreign->foreign_link;
    LinkState state = link_state(foreign, true);
    g_autofree char *name = g_strdup_printf("the link from '%s' to '%s'%s%s", foreign->bus->name,
                                            foreign->name, foreign->cluster ? ", engine " : "",
                                            foreign->cluster ? foreign->engine_id : "");

    for (guint i = 0; !foreign->stopped && i < foreign->engines->len; i++)
        if (!engine_at(foreign, i)->forgotten)
            g_ptr_array_extend_and_steal(lines, link_problems(engine_at(foreign, i)));

    uint64_t in_doubt = reroute_count_waiting(foreign);
    if (in_doubt > 0)
        g_ptr_array_add(
            lines,
            g_strdup_printf("%s must connect directly once more, as some of %" G_GUINT64_FORMAT
                            " waiting messages may have arrived; 'link resend' sends them all "
                            "by way of '%s'",
                            name, in_doubt, foreign->next_hop->name));
    if (link != NULL && link->warning != NULL)
        g_ptr_array_add(lines, g_strdup_printf("%s: %s", name, link->warning));
    if (state != LINK_UP && state != LINK_INDIRECT) {
        add_state(lines, name, foreign, state);
    } else if (link != NULL) {
        for (GList *at = link->managed_links.head; at != NULL; at = at->next) {
            const ManagedLink *managed = at->data;
            add_blocked(lines, name, managed->subject ? managed->subject : managed->label,
                        managed_link_problem(managed));
        }
    } else {
        EACH_VALUE (TransmissionQueue, xmitq, foreign->xmitqs)
            add_blocked(lines, name, xmitq->address, forwarder_problem(xmitq));
        EACH_VALUE (Mapping, mapping, foreign->mappings)
            add_blocked(lines, name, mapping->remote, in_process_problem(mapping));
    }
    return lines;
}
