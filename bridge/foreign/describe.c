/* bridge/foreign/describe.c: a link's state, for `link list`, `link show` and the console. */
#include "bridge/foreign/foreign_link.h"
#include "bridge/foreign/foreign_links.h"

static const char *state_of(const ForeignBus *foreign, const ForeignLink *foreign_link)
{
    if (definition_text(foreign->definition, "next_hop") != NULL)
        return "indirect";
    if (foreign->stopped)
        return "stopped";
    if (foreign_link == NULL)
        return "offline";
    if (foreign_link_is_up(foreign_link))
        return "up";
    if (foreign_link->mode == LINK_INBOUND)
        return "waiting";
    return foreign_link->dial != NULL || foreign_link->peer != NULL ? "connecting" : "down";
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

static void describe_managed(const ManagedLink *managed, json_t *row)
{
    bool up = foreign_link_is_up(managed->foreign_link);
    const char *state = !up                      ? "down"
                        : managed->error != NULL ? "blocked"
                        : managed->working       ? "up"
                        : managed->link != NULL  ? "attaching"
                                                 : "down";

    json_object_set_new(row, "state", json_string(state));
    json_object_set_new(row, "last_error", text_or_null(managed->error));
    json_object_set_new(row, "retry_in_seconds", up ? seconds_until(managed->timer) : json_null());
    if (managed->calls->describe != NULL)
        managed->calls->describe(managed, row);
}

static gint by_address(gconstpointer a, gconstpointer b)
{
    return strcmp(((const TransmissionQueue *)a)->address, ((const TransmissionQueue *)b)->address);
}

/* An indirect route has no transmission queues of its own: they are among its first hop's. */
static GList *xmitqs_of(const ForeignBus *foreign)
{
    if (definition_text(foreign->definition, "next_hop") == NULL)
        return g_hash_table_get_values(foreign->xmitqs);

    GList *xmitqs = NULL;
    EACH_VALUE (ForeignBus, hop, foreign->bus->foreign_buses)
        EACH_VALUE (TransmissionQueue, xmitq, hop->xmitqs)
            if (strcmp(xmitq->target_bus, foreign->name) == 0)
                xmitqs = g_list_prepend(xmitqs, xmitq);
    return xmitqs;
}

static void describe_xmitqs(const ForeignBus *foreign, json_t *out)
{
    g_autoptr(GList) xmitqs = g_list_sort(xmitqs_of(foreign), by_address);
    json_t *rows = json_array();
    json_int_t depth = 0;
    int64_t oldest = -1;

    for (GList *at = xmitqs; at != NULL; at = at->next) {
        const TransmissionQueue *xmitq = at->data;
        int64_t age = queue_oldest_age(xmitq->queue);
        json_t *row =
            json_pack("{sosIso}", "address", text_or_null(xmitq->address), "depth",
                      (json_int_t)queue_depth(xmitq->queue), "oldest_seconds", age_or_null(age));
        if (xmitq->first_hop->in_process == NULL && xmitq->transmitter != NULL)
            describe_managed(xmitq->transmitter, row);
        json_array_append_new(rows, row);
        depth += (json_int_t)queue_depth(xmitq->queue);
        oldest = MAX(oldest, age);
    }
    json_object_set_new(out, "depth", json_integer(depth));
    json_object_set_new(out, "oldest_seconds", age_or_null(oldest));
    json_object_set_new(out, "lanes", rows);
}

static void describe_running(const ForeignLink *foreign_link, json_t *out)
{
    int64_t now = broker_now(foreign_link->foreign_links->network->broker);

    json_object_set_new(out, "url", text_or_null(foreign_link_url(foreign_link)));
    json_object_set_new(out, "last_error", text_or_null(foreign_link->error));
    json_object_set_new(out, "warning", text_or_null(foreign_link->warning));
    if (foreign_link->error != NULL)
        json_object_set_new(out, "last_error_seconds",
                            json_integer((now - foreign_link->error_at) / 1000));
    if (foreign_link->peer == NULL)
        json_object_set_new(out, "retry_in_seconds", seconds_until(foreign_link->timer));

    for (GList *at = foreign_link->managed_links.head; at != NULL; at = at->next) {
        const ManagedLink *managed = at->data;
        if (managed->calls->group == NULL)
            continue;
        json_t *row = json_object();
        describe_managed(managed, row);
        json_array_append_new(json_object_get(out, managed->calls->group), row);
    }
}

json_t *foreign_links_describe(const ForeignLinks *foreign_links, const ForeignBus *foreign)
{
    const Definition *definition = foreign->definition;
    const ForeignLink *foreign_link = foreign_links ? foreign->foreign_link : NULL;
    json_t *out =
        json_pack("{ss ss ss ss? sO? ss sn sn sn sn s[] s[]}", "bus", foreign->bus->name, "name",
                  foreign->name, "kind", profile_of(definition)->name, "next_hop",
                  definition_text(definition, "next_hop"), "url",
                  json_array_get(json_object_get(definition->attributes, "url"), 0), "state",
                  state_of(foreign, foreign_link), "last_error", "last_error_seconds", "warning",
                  "retry_in_seconds", "pulls", "mappings");

    describe_xmitqs(foreign, out);
    if (foreign_link != NULL)
        describe_running(foreign_link, out);
    return out;
}
