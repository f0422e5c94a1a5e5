/* bridge/link/describe.c: a link's state, for `link list`, `link show` and the console. */
#include "bridge/link/link.h"
#include "bridge/link/links.h"

static const char *state_of(const ForeignBus *foreign, const Link *link)
{
    if (definition_text(foreign->definition, "next_hop") != NULL)
        return "indirect";
    if (foreign->stopped)
        return "stopped";
    if (link == NULL)
        return "offline";
    if (link_is_up(link))
        return "up";
    if (link->mode == LINK_INBOUND)
        return "waiting";
    return link->dial != NULL || link->peer != NULL ? "connecting" : "down";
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

static void describe_duty(const Duty *duty, json_t *row)
{
    bool up = link_is_up(duty->link);
    const char *state = !up                      ? "down"
                        : duty->error != NULL    ? "blocked"
                        : duty->working          ? "up"
                        : duty->endpoint != NULL ? "attaching"
                                                 : "down";

    json_object_set_new(row, "state", json_string(state));
    json_object_set_new(row, "last_error", text_or_null(duty->error));
    json_object_set_new(row, "retry_in_seconds", up ? seconds_until(duty->timer) : json_null());
    if (duty->calls->describe != NULL)
        duty->calls->describe(duty, row);
}

static gint by_address(gconstpointer a, gconstpointer b)
{
    return strcmp(((const Lane *)a)->address, ((const Lane *)b)->address);
}

/* An indirect route has no lanes of its own: they are among its first hop's. */
static GList *lanes_of(const ForeignBus *foreign)
{
    if (definition_text(foreign->definition, "next_hop") == NULL)
        return g_hash_table_get_values(foreign->lanes);

    GList *lanes = NULL;
    EACH_VALUE (ForeignBus, hop, foreign->bus->foreign_buses)
        EACH_VALUE (Lane, lane, hop->lanes)
            if (strcmp(lane->far_bus, foreign->name) == 0)
                lanes = g_list_prepend(lanes, lane);
    return lanes;
}

static void describe_lanes(const ForeignBus *foreign, json_t *out)
{
    g_autoptr(GList) lanes = g_list_sort(lanes_of(foreign), by_address);
    json_t *rows = json_array();
    json_int_t depth = 0;
    int64_t oldest = -1;

    for (GList *at = lanes; at != NULL; at = at->next) {
        const Lane *lane = at->data;
        int64_t age = queue_oldest_age(lane->queue);
        json_t *row =
            json_pack("{sosIso}", "address", text_or_null(lane->address), "depth",
                      (json_int_t)queue_depth(lane->queue), "oldest_seconds", age_or_null(age));
        if (lane->first_hop->in_process == NULL && lane->carrier != NULL)
            describe_duty(lane->carrier, row);
        json_array_append_new(rows, row);
        depth += (json_int_t)queue_depth(lane->queue);
        oldest = MAX(oldest, age);
    }
    json_object_set_new(out, "depth", json_integer(depth));
    json_object_set_new(out, "oldest_seconds", age_or_null(oldest));
    json_object_set_new(out, "lanes", rows);
}

static void describe_running(const Link *link, json_t *out)
{
    int64_t now = link->links->server->broker->now;

    json_object_set_new(out, "url", text_or_null(link_url(link)));
    json_object_set_new(out, "last_error", text_or_null(link->error));
    json_object_set_new(out, "warning", text_or_null(link->warning));
    if (link->error != NULL)
        json_object_set_new(out, "last_error_seconds", json_integer((now - link->error_at) / 1000));
    if (link->peer == NULL)
        json_object_set_new(out, "retry_in_seconds", seconds_until(link->timer));

    for (GList *at = link->duties.head; at != NULL; at = at->next) {
        const Duty *duty = at->data;
        if (duty->calls->group == NULL)
            continue;
        json_t *row = json_object();
        describe_duty(duty, row);
        json_array_append_new(json_object_get(out, duty->calls->group), row);
    }
}

json_t *links_describe(const Links *links, const ForeignBus *foreign)
{
    const Definition *definition = foreign->definition;
    const Link *link = links ? foreign->link : NULL;
    json_t *out = json_pack("{ss ss ss ss? sO? ss sn sn sn sn s[] s[]}", "bus", foreign->bus->name,
                            "name", foreign->name, "kind", kind_of(definition)->name, "next_hop",
                            definition_text(definition, "next_hop"), "url",
                            json_array_get(json_object_get(definition->attributes, "url"), 0),
                            "state", state_of(foreign, link), "last_error", "last_error_seconds",
                            "warning", "retry_in_seconds", "pulls", "mappings");

    describe_lanes(foreign, out);
    if (link != NULL)
        describe_running(link, out);
    return out;
}
