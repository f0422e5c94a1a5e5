/* bridge/operations/trace.c: follows messages live. The broker's hook is set only while a trace
 * runs. */
#include "bridge/admin/lookup.h"
#include "bridge/admin/message_view.h"
#include "bridge/admin/stats.h"
#include "bridge/operations/operations.h"
#include "busmodel/foreign/forward.h"

/* It holds names, since what they name may go while it runs. */
typedef struct {
    AdminCall *call;
    char *bus, *name;  /* Where the address ends, in this process or not. No name: all of `bus`. */
    TopicTree *topics; /* With one pattern; or NULL. */
    GPtrArray *matches;
    Selector *selector;
    uint64_t left, dropped;
    GList node;
} Trace;

static bool is_place(const Trace *trace, const char *bus, const char *name)
{
    return g_str_equal(trace->bus, bus) && (!trace->name || g_strcmp0(trace->name, name) == 0);
}

static bool concerns_place(const Trace *trace, const TraceEvent *event)
{
    const Queue *queue = event->queue;
    const Destination *owner = !queue                ? NULL
                               : queue->subscription ? queue->subscription->space
                                                     : queue->destination;
    if (!trace->name)
        return event->bus && is_place(trace, event->bus->name, NULL);
    return (event->destination &&
            is_place(trace, event->destination->bus->name, event->destination->name)) ||
           (owner && is_place(trace, owner->bus->name, owner->name)) ||
           (queue && queue->xmitq &&
            is_place(trace, queue->xmitq->target_bus, queue->xmitq->target_name));
}

/* An event whose message is not in memory cannot be judged, and so passes. */
static bool concerns_message(const Trace *trace, const Message *message)
{
    if (!message)
        return true;
    if (trace->topics && message->envelope[ENVELOPE_TOPIC]) {
        g_ptr_array_set_size(trace->matches, 0);
        topic_tree_match(trace->topics, message->envelope[ENVELOPE_TOPIC], trace->matches);
        if (trace->matches->len == 0)
            return false;
    }
    return !trace->selector || selector_matches(trace->selector, message, 0);
}

static json_t *event_row(const Trace *trace, const TraceEvent *event)
{
    json_t *row = json_object();
    WireValue now = {.type = WIRE_TIMESTAMP, .integer = broker_now(trace->call->broker)};
    json_object_set_new(row, "time", message_view_value(now));
    row_put_text(row, "event", event->event);
    row_put_text(row, "bus", event->bus ? event->bus->name : NULL);
    row_put_text(row, "place",
                 event->queue         ? event->queue->label
                 : event->destination ? event->destination->name
                                      : NULL);
    json_object_set_new(row, "id",
                        event->entry ? json_sprintf("%" PRIu64, event->entry) : json_null());
    if (event->message)
        message_view_summary(event->message, row);
    row_put_text(row, "detail", event->detail);
    return row;
}

static void report(Trace *trace, const TraceEvent *event)
{
    if (trace->left == 0 || !concerns_place(trace, event) ||
        !concerns_message(trace, event->message))
        return;
    if (call_is_congested(trace->call)) {
        trace->dropped++;
        return;
    }
    json_t *row = event_row(trace, event);
    if (trace->dropped)
        row_put_number(row, "dropped_before", trace->dropped);
    trace->dropped = 0;
    call_send(trace->call, row);
    if (--trace->left == 0)
        call_answer(trace->call, json_object());
}

static void on_event(void *context, const TraceEvent *event)
{
    const Admin *admin = context;
    for (GList *node = admin->traces.head; node; node = node->next)
        report(node->data, event);
}

static void trace_free(void *state)
{
    Trace *trace = state;
    Admin *admin = trace->call->admin;
    g_queue_unlink(&admin->traces, &trace->node);
    if (admin->traces.length == 0)
        broker_set_trace(trace->call->broker, NULL, NULL);
    g_clear_pointer(&trace->topics, topic_tree_free);
    g_clear_pointer(&trace->selector, selector_free);
    g_ptr_array_unref(trace->matches);
    g_free(trace->bus);
    g_free(trace->name);
    g_free(trace);
}

/* Only a receiver may name a pattern, and only a sender a foreign bus, so both are tried. */
static bool set_target(Trace *trace, Bus *bus, const char *address, GError **error)
{
    RouteRequest route_request = {.role = ROLE_SEND, .address = address};
    g_autoptr(Route) route = route_resolve(bus, NULL, &route_request, NULL);
    route_request.role = ROLE_RECEIVE;
    if (!route && !(route = route_resolve(bus, NULL, &route_request, error)))
        return false;
    if (!call_may(trace->call, route->bus, ROLE_ADMINISTER, NULL, error))
        return false;

    trace->bus = g_strdup(route->destination ? route->bus->name : route->target_bus);
    trace->name = g_strdup(route->destination ? route->destination->name : route->target_name);
    TopicSyntax syntax =
        address_is_mqlight(&route->address) ? TOPIC_SYNTAX_MQLIGHT : TOPIC_SYNTAX_BUS;
    if (route->topic && topic_check_pattern(route->topic, syntax, NULL)) {
        trace->topics = topic_tree_new();
        topic_tree_bind(trace->topics, route->topic, syntax, trace);
    }
    return true;
}

static bool start_trace(AdminCall *call, GError **error)
{
    const char *address = call_text(call, "address");
    Bus *bus = call_bus(call, ROLE_ADMINISTER, error);
    if (!bus)
        return false;

    Trace *trace = g_new(Trace, 1);
    *trace = (Trace){.call = call,
                     .bus = address ? NULL : g_strdup(bus->name),
                     .matches = g_ptr_array_new(),
                     .left = call_number(call, "count", UINT64_MAX),
                     .node.data = trace};
    call->state = trace;
    call->free_state = trace_free;
    g_queue_push_tail_link(&call->admin->traces, &trace->node);
    if (!call_selector(call, &trace->selector, error) ||
        (address && !set_target(trace, bus, address, error)))
        return false;
    if (trace->left == 0)
        return call_answer(call, json_object());

    broker_set_trace(call->broker, on_event, call->admin);
    call_send(call, json_pack("{s{ss ss?}}", "tracing", "bus", trace->bus, "name", trace->name));
    return true;
}

const Operation trace_operation = {
    .name = "trace",
    .summary = "Follow messages live: arrival, hop, delivery, outcome, expiry, dead letter",
    .details =
        "It runs until it is interrupted. Traffic never waits for it: events that it is too\n"
        "slow for are dropped and counted.",
    .traits = OPERATION_CONTENT | OPERATION_STREAMS | OPERATION_LIVE,
    .parameters =
        (const Parameter[]){{.name = "address",
                             .placeholder = "ADDRESS",
                             .positional = true,
                             .help = "A queue, topic or pattern; without one, the whole bus"},
                            PARAMETER_BUS,
                            PARAMETER_SELECTOR,
                            {.name = "count",
                             .type = PARAMETER_NUMBER,
                             .placeholder = "N",
                             .help = "Stop after N events"},
                            {0}},
    .run = start_trace,
};
