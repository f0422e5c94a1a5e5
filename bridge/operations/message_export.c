/* bridge/operations/message_export.c: exports messages as JSON records, and imports such records.
 * A record's "amqp" is the encoded message in base64; the rest is its envelope. */
#include "bridge/admin/publish.h"
#include "bridge/admin/scan.h"
#include "bridge/admin/stats.h"
#include "bridge/operations/operations.h"
#include "busmodel/paging/assembly.h"
#include "busmodel/paging/budget.h"
#include <sodium.h>

static bool export_one(Scan *scan, Queue *queue, Entry *entry, Message *message, GError **error)
{
    const Broker *broker = scan->call->broker;
    if (message_hides_damage(message))
        return bus_fail(error, BUS_ERROR_MALFORMED, "message %" PRIu64 " is damaged", entry->id);
    g_autoptr(GByteArray) encoded = g_byte_array_new();
    message_put_header(message, 0, broker_now(broker), encoded);
    wire_put_raw(encoded, message_tail(message));
    g_autofree char *base64 = g_base64_encode(encoded->data, encoded->len);

    json_t *record = json_sprintf("%" PRIu64, entry->id);
    record = json_pack("{so sI ss* ss* ss* ss* ss}", "id", record, "expires",
                       (json_int_t)message->expires, "topic", message->envelope[ENVELOPE_TOPIC],
                       "failed_address", message->envelope[ENVELOPE_FAILED_ADDRESS], "failed_queue",
                       message->envelope[ENVELOPE_FAILED_QUEUE], "store",
                       message->envelope[ENVELOPE_FAILED_QUEUE] ? broker_identity(broker) : NULL,
                       "amqp", base64);
    if (!record)
        return bus_fail(error, BUS_ERROR_MALFORMED, "the topic of message %" PRIu64 " is not UTF-8",
                        entry->id);
    call_send(scan->call, record);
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

static uint64_t all_bytes(const Scan *scan)
{
    return UINT64_MAX;
}

static bool export_messages(AdminCall *call, GError **error)
{
    static const ScanCalls calls = {.needs_message = true,
                                    .body_bytes = all_bytes,
                                    .visit = export_one,
                                    .finish = finish_export};
    Scan *scan = scan_of_target(call, ROLE_BROWSE, NULL, error);
    return scan && scan_start(scan, &calls);
}

const Operation message_export_operation = {
    .name = "message export",
    .summary = "Copy waiting messages to a file, one line of JSON each",
    .details = "The messages stay where they are. 'message import' reads the file.",
    .traits = OPERATION_CONTENT | OPERATION_STREAMS,
    .parameters = (const Parameter[]){PARAMETERS_TARGET, PARAMETERS_FILTER, PARAMETER_LIMIT, {0}},
    .run = export_messages,
};

static Message *decode(const Broker *broker, const char *base64, GError **error)
{
    size_t length = strlen(base64), size;
    g_autofree uint8_t *bytes = g_malloc(length + 1);

    if (sodium_base642bin(bytes, length + 1, base64, length, NULL, &size, NULL,
                          sodium_base64_VARIANT_ORIGINAL) != 0) {
        bus_fail(error, BUS_ERROR_INVALID, "\"amqp\" is not base64");
        return NULL;
    }
    return admin_parse_message(broker, (Bytes){bytes, size}, error);
}

static Message *message_of_record(const Bus *bus, json_t *record, GError **error)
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
    Message *message = decode(broker, base64, error);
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

static bool import_one(const Bus *bus, json_t *record, Route *route, Queue *queue, GError **error)
{
    g_autoptr(Message) whole = message_of_record(bus, record, error);
    if (!whole)
        return false;
    g_autoptr(Message) message = assembly_spool(bus->broker, whole);
    if (route) {
        message_envelope_set(message, ENVELOPE_TOPIC, NULL);
        return admin_publish(route, message, error);
    }
    if (!queue_check_room(queue, &queue->policy, message_size(message), error))
        return false;
    if (!budget_may_store(broker_budget(bus->broker), message->size, error))
        return false;
    queue_add(&queue, 1, message, false);
    return true;
}

static bool import_messages(AdminCall *call, GError **error)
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

    /* A refusal is part of the answer, so that the messages before it are committed first. */
    g_autoptr(GError) refusal = NULL;
    size_t count;
    json_t *record;
    json_array_foreach (json_object_get(call->arguments, "messages"), count, record)
        if (!import_one(bus, record, route, name ? subscription->queue : NULL, &refusal))
            break;
    g_autofree char *label = text_quote(address ? address : name);
    answer_count(call, "Imported", count, "to", label);
    if (refusal)
        row_put_text(call->result, "refusal", refusal->message);
    return true;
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
                            {0}},
    .run = import_messages,
};
