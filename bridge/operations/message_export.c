/* bridge/operations/message_export.c: exports messages as JSON records, and imports such records.
 * A record's "amqp" is the encoded message in base64; the rest is its envelope.
 *
 * A large message travels between server and command in pieces, so that it neither fills memory nor
 * holds up traffic. The pieces come first, and the record's "amqp" holds what follows them. */
#include "bridge/admin/publish.h"
#include "bridge/admin/scan.h"
#include "bridge/admin/stats.h"
#include "bridge/operations/operations.h"
#include "busmodel/bus/records.h"
#include "busmodel/paging/assembly.h"
#include "busmodel/paging/budget.h"
#include <sodium.h>

#define RECORD_IMPORT "import" /* By bus and target, while an import is unfinished. */

typedef struct {
    json_t *record;  /* Until the last of its message's bytes has come. */
    int state, save; /* Of g_base64_encode_step. */
} Export;

static void export_free(void *data)
{
    json_decref(((Export *)data)->record);
    g_free(data);
}

static void export_bytes(Scan *scan, Bytes bytes, bool last)
{
    Export *export = scan->data;
    g_autofree char *text = g_malloc((bytes.size / 3 + 3) * 4);
    size_t size =
        g_base64_encode_step(bytes.data, bytes.size, false, text, &export->state, &export->save);
    if (last)
        size += g_base64_encode_close(false, text + size, &export->state, &export->save);

    json_t *chunk = last ? g_steal_pointer(&export->record) : json_object();
    json_object_set_new(chunk, last ? "amqp" : "piece", json_stringn_nocheck(text, size));
    call_send(scan->call, chunk);
}

static bool export_one(Scan *scan, Queue *queue, Entry *entry, Message *message, GError **error)
{
    const Broker *broker = scan->call->broker;
    Export *export = scan->data;
    if (message_hides_damage(message))
        return bus_fail(error, BUS_ERROR_MALFORMED, "message %" PRIu64 " is damaged", entry->id);

    *export = (Export){
        .record = json_pack(
            "{so sI ss* ss* ss* ss*}", "id", json_sprintf("%" PRIu64, entry->id), "expires",
            (json_int_t)message->expires, "topic", message->envelope[ENVELOPE_TOPIC],
            "failed_address", message->envelope[ENVELOPE_FAILED_ADDRESS], "failed_queue",
            message->envelope[ENVELOPE_FAILED_QUEUE], "store",
            message->envelope[ENVELOPE_FAILED_QUEUE] ? broker_identity(broker) : NULL)};
    if (!export->record)
        return bus_fail(error, BUS_ERROR_MALFORMED, "the topic of message %" PRIu64 " is not UTF-8",
                        entry->id);

    g_autoptr(GByteArray) encoded = g_byte_array_new();
    message_put_header(message, 0, broker_now(broker), encoded);
    wire_put_raw(encoded, message_tail(message));
    export_bytes(scan, (Bytes){encoded->data, encoded->len}, message->body == NULL);
    return true;
}

static bool answer_count(AdminCall *call, const char *did, uint64_t count, const char *where,
                         const char *label)
{
    call_answer_summary(call, "%s %" PRIu64 " message%s %s %s", did, count, plural(count), where,
                        label);
    row_put_number(call->result, "messages", count);
    return true;
}

static bool finish_export(AdminCall *call, GError **error)
{
    const Scan *scan = call->state;
    return answer_count(call, "Exported", scan->visited, "from", scan->label);
}

static bool export_messages(AdminCall *call, GError **error)
{
    static const ScanCalls calls = {.needs_message = true,
                                    .visit = export_one,
                                    .visit_chunk = export_bytes,
                                    .finish = finish_export};
    Scan *scan = scan_of_target(call, ROLE_BROWSE, NULL, error);
    if (!scan)
        return false;
    scan->data = g_new0(Export, 1);
    scan->free_data = export_free;
    return scan_start(scan, &calls);
}

const Operation message_export_operation = {
    .name = "message export",
    .summary = "Copy waiting messages to a file, one line of JSON each",
    .details = "The messages stay where they are. 'message import' reads the file.",
    .traits = OPERATION_CONTENT | OPERATION_STREAMS,
    .parameters = (const Parameter[]){PARAMETERS_TARGET, PARAMETERS_FILTER, PARAMETER_LIMIT, {0}},
    .run = export_messages,
};

typedef struct {
    Broker *broker;
    Assembly assembly; /* Of the next record's message. */
    Message *message;  /* That message, from when it is whole until it is queued. */
    size_t count;      /* Of the records that are queued. */
} Import;

static void import_free(void *state)
{
    Import *import = state;
    assembly_clear(&import->assembly, import->broker);
    message_unref(import->message);
    g_free(import);
}

static bool add_base64(Import *import, const char *base64, GError **error)
{
    size_t length = strlen(base64), size;
    g_autofree uint8_t *bytes = g_malloc(length + 1);
    if (sodium_base642bin(bytes, length + 1, base64, length, NULL, &size, NULL,
                          sodium_base64_VARIANT_ORIGINAL) != 0)
        return bus_fail(error, BUS_ERROR_INVALID, "\"amqp\" is not base64");
    if (!admin_check_size(import->broker, import->assembly.size + size, error) ||
        !budget_may_store(broker_budget(import->broker), size, error))
        return false;
    assembly_add(&import->assembly, import->broker, (Bytes){bytes, size});
    return true;
}

static Message *finish_message(Import *import, const char *base64, GError **error)
{
    GError *fault = NULL;
    if (!add_base64(import, base64, error))
        return NULL;
    g_autoptr(Message) message =
        assembly_finish(&import->assembly, import->broker, (Bytes){0}, &fault);
    if (fault == NULL)
        return g_steal_pointer(&message);
    g_propagate_error(error, fault);
    return NULL;
}

static Message *message_of_record(Import *import, const Bus *bus, json_t *record, GError **error)
{
    const Broker *broker = bus->broker;
    const char *base64, *topic = NULL, *address = NULL, *queue = NULL, *store = NULL;
    json_int_t expires = 0;
    json_error_t problem;

    if (json_unpack_ex(record, &problem, 0, "{ss s?I s?s s?s s?s s?s}", "amqp", &base64, "expires",
                       &expires, "topic", &topic, "failed_address", &address, "failed_queue",
                       &queue, "store", &store) != 0) {
        bus_fail(error, BUS_ERROR_INVALID, "not an exported message: %s", problem.text);
        return NULL;
    }
    Message *message = finish_message(import, base64, error);
    if (!message)
        return NULL;
    if (expires > 0)
        message->expires = expires;
    message_envelope_set(message, ENVELOPE_TOPIC, topic);
    message_envelope_set(message, ENVELOPE_FAILED_ADDRESS, address);
    /* In another store the same id is some other queue's, and other buses are not the caller's. */
    const Queue *origin = queue ? broker_queue(broker, g_ascii_strtoull(queue, NULL, 10)) : NULL;
    if (origin && origin->bus == bus && g_strcmp0(store, broker_identity(broker)) == 0)
        message_envelope_set(message, ENVELOPE_FAILED_QUEUE, queue);
    return message;
}

static bool import_one(Import *import, const Bus *bus, json_t *record, Route *route, Queue *queue,
                       GError **error)
{
    if (!import->message && !(import->message = message_of_record(import, bus, record, error)))
        return false;
    Message *message = import->message;
    if (route) {
        message_envelope_set(message, ENVELOPE_TOPIC, NULL);
        return admin_publish(route, message, error);
    }
    if (!queue_check_room(queue, &queue->policy, message_size(message), error))
        return false;
    queue_add(&queue, 1, message, false);
    return true;
}

/* Notes how far an unfinished import has got, in the commit of its messages. The call's "source"
 * names its input, and "line" counts the lines before its records. */
static void note_position(const AdminCall *call, const char *key, size_t imported)
{
    uint64_t lines = call_number(call, "line", 0) + imported;
    if (call_flag(call, "finished") && call_text(call, "source"))
        broker_put_record(call->broker, RECORD_IMPORT, key, NULL);
    else if (call_text(call, "source") && imported > 0)
        broker_put_record(
            call->broker, RECORD_IMPORT, key,
            json_pack("{ss sI}", "source", call_text(call, "source"), "lines", (json_int_t)lines));
}

static bool check_not_begun(const AdminCall *call, const char *key, GError **error)
{
    const char *source = NULL;
    json_int_t lines = 0;
    json_unpack(broker_record(call->broker, RECORD_IMPORT, key), "{ss sI}", "source", &source,
                "lines", &lines);
    return source == NULL || g_strcmp0(source, call_text(call, "source")) != 0 ||
           bus_fail(
               error, BUS_ERROR_IN_USE,
               "an earlier import of these messages stopped after line %lld\n"
               "  hint: add --skip %lld to go on from there, or --skip 0 to import them all again",
               lines, lines);
}

static bool import_records(AdminCall *call, GError **error)
{
    const char *address = call_text(call, "address"), *name = call_text(call, "subscription");
    Bus *bus = call_bus(call, ROLE_ADMINISTER, error);
    if (!bus)
        return false;
    if (!address == !name)
        return bus_fail(error, BUS_ERROR_INVALID, "name one address or --subscription");
    if (store_status(call->runtime->store).short_of_space)
        return bus_fail(error, BUS_ERROR_LIMIT, "the store is short of disk space");
    g_autoptr(Route) route = address ? admin_publish_route(call, bus, address, error) : NULL;
    const Subscription *subscription = name ? lookup_subscription(bus, name, error) : NULL;
    if (!route && !subscription)
        return false;

    g_autofree char *key = bus_record_key(bus, address ? address : name);
    Import *import = call->state;
    if (call_flag(call, "first") && !import->message && !check_not_begun(call, key, error))
        return false;

    /* A refusal is part of the answer, so that the messages before it are committed first. */
    g_autoptr(GError) refusal = NULL;
    json_t *records = json_object_get(call->arguments, "messages");
    while (import->count < json_array_size(records) &&
           import_one(import, bus, json_array_get(records, import->count), route,
                      name ? subscription->queue : NULL, &refusal)) {
        g_clear_pointer(&import->message, message_unref);
        import->count++;
    }
    note_position(call, key, import->count);
    if (call_retry_if_pending(call, import_records, &refusal))
        return true;
    g_autofree char *label = text_quote(address ? address : name);
    answer_count(call, "Imported", import->count, "to", label);
    if (refusal)
        row_put_text(call->result, "refusal", refusal->message);
    return true;
}

/* Each input is a piece in base64, and an empty one ends them. */
static bool take_piece(AdminCall *call, GError **error)
{
    if (json_string_length(call->input) == 0)
        return import_records(call, error);
    return add_base64(call->state, json_string_value(call->input), error) &&
           call_continue_with_input(call, take_piece);
}

static bool import_messages(AdminCall *call, GError **error)
{
    call->state = g_memdup2(&(Import){.broker = call->broker}, sizeof(Import));
    call->free_state = import_free;
    if (!call_flag(call, "pieces"))
        return import_records(call, error);
    if (call->remote)
        return bus_fail(error, BUS_ERROR_INVALID, "only the command line can send pieces");
    return call_continue_with_input(call, take_piece);
}

const Operation message_import_operation = {
    .name = "message import",
    .summary = "Queue the messages of an exported file",
    .details =
        "They keep their priority, order, bytes and expiry time. It stops at the first line\n"
        "that is refused, and says how to go on from there.",
    .traits = OPERATION_CHANGES,
    .parameters =
        (const Parameter[]){{.name = "address",
                             .placeholder = "ADDRESS",
                             .positional = true,
                             .help = "A queue or topic, on any bus"},
                            {.name = "subscription",
                             .placeholder = "NAME",
                             .help = "A subscription, by id or name, in place of ADDRESS"},
                            PARAMETER_BUS,
                            {.name = "messages", .type = PARAMETER_JSON},
                            {.name = "pieces", .type = PARAMETER_FLAG},
                            {.name = "source"},
                            {.name = "line", .type = PARAMETER_NUMBER},
                            {.name = "first", .type = PARAMETER_FLAG},
                            {.name = "finished", .type = PARAMETER_FLAG},
                            {0}},
    .run = import_messages,
};
