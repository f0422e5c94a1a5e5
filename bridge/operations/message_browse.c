/* bridge/operations/message_browse.c: lists and shows waiting messages, without taking them. */
#include "bridge/admin/message_view.h"
#include "bridge/admin/scan.h"
#include "bridge/admin/stats.h"
#include "bridge/operations/operations.h"
#include "busmodel/routing/dead_letter.h"
#include "busmodel/routing/transmission_queue.h"

enum { PAGE_MAX = 10000, PREVIEW_BYTES = 48, BODY_DEFAULT = 64 << 10, BODY_MIB_MAX = 8 };

const char *entry_state_name(const Queue *queue, const Entry *entry)
{
    if (queue_hides(queue, entry))
        return "prepared";
    return entry->state == ENTRY_TAKEN   ? "in-flight"
           : entry->state == ENTRY_READY ? "ready"
                                         : "delayed";
}

static json_t *message_row(const Scan *scan, const Queue *queue, const Entry *entry,
                           const Message *message)
{
    json_t *row = json_object();

    /* As text, since an id can pass what JavaScript holds exactly. */
    json_object_set_new(row, "id", json_sprintf("%" PRIu64, entry->id));
    row_put_text(row, "bus", queue->bus->name);
    row_put_text(row, "queue", queue->label);
    row_put_number(row, "queue_id", queue->id);
    row_put_text(row, "destination", queue->xmitq ? queue->xmitq->address : NULL);
    row_put_text(row, "state", entry_state_name(queue, entry));
    row_put_number(row, "age_seconds",
                   MAX(broker_now(scan->call->broker) / 1000 - entry->arrived, 0));
    row_put_number(row, "failures", entry->failures);
    message_view_summary(message, row);
    json_object_set_new(row, "reason",
                        message_view_value(message_lookup(message, SECTION_APPLICATION,
                                                          EXCEPTION_PROPERTY_PREFIX "Message")));
    row_put_text(row, "failed_address", message->envelope[ENVELOPE_FAILED_ADDRESS]);
    return row;
}

static bool collect(Scan *scan, const ScanCalls *calls)
{
    scan->data = json_array();
    scan->free_data = (GDestroyNotify)json_delete;
    return scan_start(scan, calls);
}

static bool list_one(Scan *scan, Queue *queue, Entry *entry, Message *message, GError **error)
{
    json_t *row = message_row(scan, queue, entry, message);
    json_auto_t *body = message_view_body(message, PREVIEW_BYTES, false);
    g_autofree char *preview = message_body_text(body);
    g_autofree char *cursor = scan_cursor(scan);

    json_object_set_new(
        row, "preview",
        json_sprintf("%s%s", preview,
                     json_is_true(json_object_get(body, "truncated")) ? "..." : ""));
    row_put_text(row, "cursor", cursor);
    json_array_append_new(scan->data, row);
    return true;
}

static bool finish_list(AdminCall *call, GError **error)
{
    Scan *scan = call->state;
    return call_answer(call, g_steal_pointer(&scan->data));
}

static const ScanCalls LISTING = {.needs_message = true, .visit = list_one, .finish = finish_list};

static bool list_messages(AdminCall *call, GError **error)
{
    const char *after = call_text(call, "after");
    Scan *scan = scan_of_target(call, ROLE_BROWSE, NULL, error);
    if (!scan || (after && !scan_seek(scan, after, error)))
        return false;
    scan->limit = call_number(call, "limit", MESSAGE_PAGE);
    if (scan->limit > PAGE_MAX)
        return bus_fail(error, BUS_ERROR_LIMIT,
                        "a page holds at most %d messages; go on from its last cursor with --after",
                        PAGE_MAX);
    return collect(scan, &LISTING);
}

const Operation message_list_operation = {
    .name = "message list",
    .summary = "List waiting messages in delivery order",
    .traits = OPERATION_CONTENT,
    .parameters = (const Parameter[]){PARAMETERS_TARGET,
                                      PARAMETERS_FILTER,
                                      {.name = "limit",
                                       .type = PARAMETER_NUMBER,
                                       .placeholder = "N",
                                       .help = "The most messages to list (default 50)"},
                                      {.name = "after",
                                       .placeholder = "CURSOR",
                                       .help = "Go on from where an earlier page ended"},
                                      {0}},
    .columns = (const Column[]){{"id", "ID"},
                                {"priority", "PRIORITY"},
                                {"state", "STATE"},
                                {"age_seconds", "AGE"},
                                {"size", "SIZE"},
                                {"failures", "FAILURES"},
                                {"message_id", "MESSAGE-ID"},
                                {"preview", "BODY"},
                                {"reason", "REASON"},
                                {0}},
    .run = list_messages,
};

static bool find_messages(AdminCall *call, GError **error)
{
    Scan *scan = scan_of_everything(call, error);
    if (!scan)
        return false;
    scan->limit = MESSAGE_PAGE;
    return collect(scan, &LISTING);
}

const Operation message_find_operation = {
    .name = "message find",
    .summary = "Find waiting messages on any queue, by an order number or an id",
    .details =
        "It reads every waiting message, and lists the first 50 that have TEXT as a whole word\n"
        "in an id, a property or the first 4 KiB of the body.",
    .traits = OPERATION_CONTENT,
    .parameters = (const Parameter[]){PARAMETER_WORD("match", "TEXT", "What to look for"),
                                      PARAMETER_BUS_FILTER,
                                      {0}},
    .columns = (const Column[]){{"bus", "BUS"},
                                {"queue", "QUEUE"},
                                {"id", "ID"},
                                {"state", "STATE"},
                                {"age_seconds", "AGE"},
                                {"message_id", "MESSAGE-ID"},
                                {"preview", "BODY"},
                                {0}},
    .run = find_messages,
};

/* The envelope ends each bus's name with a line break. */
static void put_via(json_t *row, const char *via)
{
    g_autofree char *lines = g_strchomp(g_strdup(via ? via : ""));
    g_auto(GStrv) buses = g_strsplit(lines, "\n", -1);
    g_autofree char *listed = g_strjoinv(", ", buses);
    row_put_text(row, "via", via ? listed : NULL);
}

static bool show_one(Scan *scan, Queue *queue, Entry *entry, Message *message, GError **error)
{
    json_t *row = message_row(scan, queue, entry, message);
    put_via(row, message->envelope[ENVELOPE_VIA]);
    message_view_sections(message, row);
    size_t limit = call_number(scan->call, "max_bytes", BODY_DEFAULT);
    json_object_set_new(
        row, "body",
        call_flag(scan->call, "hex")
            ? message_view_body_range(message, call_number(scan->call, "offset", 0), limit)
            : message_view_body(message, limit, false));
    json_array_append_new(scan->data, row);
    return true;
}

static uint64_t shown_bytes(const Scan *scan)
{
    /* Twice, for the sections' own bytes. */
    uint64_t bytes = (uint64_t)call_number(scan->call, "offset", 0) +
                     (uint64_t)call_number(scan->call, "max_bytes", BODY_DEFAULT);
    return bytes + MIN(bytes, UINT64_MAX - bytes);
}

static bool finish_show(AdminCall *call, GError **error)
{
    const Scan *scan = call->state;
    if (scan->visited == 0)
        return bus_fail(error, BUS_ERROR_NOT_FOUND, "no such message on %s", scan->label);
    return call_answer(call, json_incref(json_array_get(scan->data, 0)));
}

static bool show_message(AdminCall *call, GError **error)
{
    static const ScanCalls calls = {
        .needs_message = true, .body_bytes = shown_bytes, .visit = show_one, .finish = finish_show};
    if (call_number(call, "max_bytes", 0) > BODY_MIB_MAX << 20)
        return bus_fail(error, BUS_ERROR_LIMIT,
                        "it shows at most %d MiB; use --hex with --offset, or 'message export'",
                        BODY_MIB_MAX);
    Scan *scan = scan_of_target(call, ROLE_BROWSE, NULL, error);
    if (!scan)
        return false;
    scan->limit = 1;
    return collect(scan, &calls);
}

const Operation message_show_operation = {
    .name = "message show",
    .summary = "Show one message with its properties and body",
    .details = "It shows the first message that --id and --selector allow.",
    .traits = OPERATION_CONTENT,
    .parameters =
        (const Parameter[]){PARAMETERS_TARGET,
                            PARAMETERS_FILTER,
                            {.name = "hex", .type = PARAMETER_FLAG, .help = "Show the body as hex"},
                            {.name = "offset",
                             .type = PARAMETER_NUMBER,
                             .placeholder = "N",
                             .help = "With --hex, start at this byte of the body"},
                            {.name = "max_bytes",
                             .type = PARAMETER_NUMBER,
                             .placeholder = "N",
                             .help = "The most bytes of the body to show (default 65536)"},
                            {0}},
    .run = show_message,
};
