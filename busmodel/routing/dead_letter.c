#include "busmodel/routing/dead_letter.h"
#include "busmodel/bus/state.h"
#include "busmodel/message/message_edit.h"
#include "busmodel/paging/budget.h"
#include "busmodel/queue/fetch.h"
#include "busmodel/queue/transfer.h"
#include "busmodel/routing/publish.h"
#include "busmodel/routing/subscription.h"
#include "busmodel/routing/transmission_queue.h"
#include "busmodel/topology/topology_walk.h"

/* Clients and other brokers would go by the message's own absolute-expiry-time. */
static Message *without_lifetime(Message *message)
{
    static const uint8_t NULL_VALUE[] = {0x40};
    if (message->properties[PROPERTY_EXPIRY_TIME] != 0) {
        g_autoptr(Message) original = message;
        message = message_with_property(original, PROPERTY_EXPIRY_TIME, (Bytes){NULL_VALUE, 1});
    }
    message->expires = 0;
    message->has_ttl = false;
    return message;
}

#define CONNECTOR_PROPERTY_PREFIX "BusbridgeException"

static Message *with_reason(const Message *message, const char *problem, const char *subscription,
                            Reason reason, const char *text, int64_t now)
{
    g_autoptr(GByteArray) pairs = g_byte_array_new();
    g_autofree char *valid_text = g_utf8_make_valid(text, -1);
    wire_put_string(pairs, EXCEPTION_PROPERTY_PREFIX "Reason");
    wire_put_int(pairs, reason);
    wire_put_string(pairs, EXCEPTION_PROPERTY_PREFIX "Timestamp");
    wire_put_long(pairs, now);
    wire_put_string(pairs, EXCEPTION_PROPERTY_PREFIX "Message");
    wire_put_string(pairs, valid_text);
    wire_put_string(pairs, EXCEPTION_PROPERTY_PREFIX "ProblemDestination");
    wire_put_string(pairs, problem);
    if (subscription != NULL) {
        wire_put_string(pairs, EXCEPTION_PROPERTY_PREFIX "ProblemSubscription");
        wire_put_string(pairs, subscription);
    }
    Message *letter = message_with_pairs(message, SECTION_APPLICATION, EXCEPTION_PROPERTY_PREFIX,
                                         (Bytes){pairs->data, pairs->len}, subscription ? 10 : 8);
    letter->deliver_at = 0;
    letter->delivery_count = 0;
    return without_lifetime(letter);
}

static Queue *system_queue(const Bus *bus)
{
    const Destination *destination = bus_destination(bus, SYSTEM_EXCEPTION_DESTINATION);
    return destination ? destination->queue : NULL;
}

Route *dead_letter_route(Bus *bus, const char *exception, const Queue *from, const Message *letter)
{
    RouteRequest request = {.role = ROLE_SEND, .address = exception};
    g_autoptr(Route) route = exception ? route_resolve(bus, NULL, &request, NULL) : NULL;
    if (route == NULL || route->topic != NULL ||
        (route->destination == NULL && xmitq_for(route, NULL) == NULL))
        return NULL;

    const Queue *queue = route->destination ? route->destination->queue : route->xmitq->queue;
    bool takes_it =
        queue != from && queue_check_room(queue, &route->policy, message_size(letter), NULL);
    return takes_it ? g_steal_pointer(&route) : NULL;
}

/* Returns where it went. The system's own queue takes whatever has no other place, whatever its
 * depth. */
static const char *post(Bus *bus, const char *exception, const Queue *from, Message *letter)
{
    g_autoptr(Route) route = dead_letter_route(bus, exception, from, letter);
    g_autoptr(Message) copy = route ? message_copy(letter) : NULL;
    Queue *fallback = system_queue(bus);
    if (route != NULL &&
        publish(route, copy, &(Publication){.together = true, .unmediated = true}, NULL))
        return exception;
    queue_add(&fallback, 1, letter, true);
    return SYSTEM_EXCEPTION_DESTINATION;
}

static void post_and_log(Bus *bus, const char *exception, const Queue *from, Message *letter,
                         const char *text)
{
    const char *place = post(bus, exception, from, letter);
    g_warning("bus '%s': a message moved to '%s': %s", bus->name, place, text);
}

/* NULL if the entry cannot be read, or the disk has no room for it. */
static Message *letter_of(Queue *queue, const Entry *entry, Reason reason, const char *text)
{
    Bus *bus = queue->bus;
    g_autoptr(Message) message = system_queue(bus) ? queue_cached_message(queue, entry) : NULL;
    if (message == NULL || !budget_may_move(bus->broker->budget, message->size, NULL))
        return NULL;

    const Subscription *subscription = queue->subscription;
    const char *problem = queue->xmitq   ? queue->xmitq->target_name
                          : subscription ? subscription->space->name
                                         : queue->destination->name;
    g_autofree char *subscriber =
        subscription == NULL ? NULL
        : *subscription->client != '\0'
            ? g_strconcat(subscription->client, "##", subscription->name, NULL)
            : g_strdup(subscription->name);
    Message *letter = with_reason(message, problem, subscriber, reason, text, bus->broker->now);
    g_autofree char *address = queue->xmitq   ? g_strdup(queue->xmitq->address)
                               : subscription ? NULL
                                              : address_format(PREFIX_QUEUE, problem, NULL, NULL);
    g_autofree char *id = g_strdup_printf("%" G_GUINT64_FORMAT, queue->id);
    message_envelope_set(letter, ENVELOPE_FAILED_ADDRESS, address);
    message_envelope_set(letter, ENVELOPE_FAILED_QUEUE, id);
    return letter;
}

bool dead_letter_copy_expired(Queue *queue, const Entry *entry)
{
    g_autofree char *text = g_strdup_printf("expired on %s", queue->label);
    g_autoptr(Message) letter = letter_of(queue, entry, REASON_GENERAL, text);
    if (letter == NULL)
        return false;
    BROKER_TRACE(queue->bus->broker, .history = HISTORY_EXPIRED, .queue = queue,
                 .entry = entry->id);
    post(queue->bus, queue->policy.expiry_destination, queue, letter);
    return true;
}

bool dead_letter_entry(Queue *queue, Entry *entry, const char *exception, Reason reason,
                       const char *text)
{
    Bus *bus = queue->bus;
    if (queue != system_queue(bus) && !queue_has_in_memory(queue, entry)) {
        queue_dead_letter_later(queue, entry, exception, reason, text);
        return true;
    }
    g_autoptr(Message) letter =
        queue == system_queue(bus) ? NULL : letter_of(queue, entry, reason, text);
    if (letter == NULL)
        return false;

    BROKER_TRACE(bus->broker, .event = "dead-letter", .history = HISTORY_DEAD_LETTERED, .bus = bus,
                 .destination = queue->destination, .queue = queue, .message = letter,
                 .entry = entry->id, .detail = text);
    g_autofree char *own = queue->xmitq ? g_strdup(letter->envelope[ENVELOPE_EXCEPTION]) : NULL;
    post_and_log(bus,
                 own         ? own
                 : exception ? exception
                             : queue->policy.exception_destination,
                 queue, letter, text);
    queue->dead_lettered++;
    queue_remove(queue, entry);
    return true;
}

/* The queue or topic space that `text` names. The result borrows from `parsed`. */
static const char *destination_of(const char *text, Address *parsed)
{
    return address_parse(text, false, parsed, NULL) ? address_destination_name(parsed) : text;
}

Message *dead_letter_new(const Bus *bus, const Message *message, const char *address, Reason reason,
                         const char *text)
{
    g_auto(Address) parsed = {0};
    Message *letter = with_reason(message, destination_of(address, &parsed), NULL, reason, text,
                                  bus->broker->now);
    message_envelope_set(letter, ENVELOPE_FAILED_ADDRESS, address);
    message_envelope_set(letter, ENVELOPE_FAILED_QUEUE, NULL);
    return letter;
}

void dead_letter_message(Bus *bus, const Message *message, const char *address,
                         const char *exception, Reason reason, const char *text)
{
    g_auto(Address) parsed = {0};
    const char *problem = destination_of(address, &parsed);
    bool local = parsed.bus == NULL || strcmp(parsed.bus, bus->name) == 0;
    const Destination *target = local ? bus_destination(bus, problem) : NULL;

    g_autoptr(Message) letter = dead_letter_new(bus, message, address, reason, text);
    BROKER_TRACE(bus->broker, .event = "dead-letter", .history = HISTORY_DEAD_LETTERED, .bus = bus,
                 .destination = target, .address = problem, .message = message, .detail = text);
    post_and_log(bus,
                 exception ? exception
                 : target  ? target->policy.exception_destination
                           : NULL,
                 NULL, letter, text);
}

static char *text_property(const Message *message, const char *name)
{
    WireValue value = message_lookup(message, SECTION_APPLICATION, name);
    return wire_is_text(&value)
               ? g_utf8_make_valid((const char *)value.content.data, (gssize)value.content.size)
               : NULL;
}

/* For a dead letter of the bus or connector that it was pulled from, which names where it failed in
 * its properties. A client of this bus could write those too, so only one from a link counts. */
static bool find_foreign_origin(const Bus *bus, const Message *letter, Queue **origin,
                                char **address, GError **error)
{
    if (letter->envelope[ENVELOPE_VIA] == NULL)
        return true;
    g_autofree char *subscriber =
        text_property(letter, EXCEPTION_PROPERTY_PREFIX "ProblemSubscription");
    g_autofree char *name = text_property(letter, EXCEPTION_PROPERTY_PREFIX "ProblemDestination");
    WireValue type = message_property(letter, PROPERTY_CONTENT_TYPE);

    if (subscriber != NULL && *subscriber != '\0') {
        g_auto(GStrv) parts = g_strsplit(subscriber, "##", 2);
        const Subscription *found = subscription_find(
            bus, SUBSCRIPTION_DURABLE, parts[1] ? parts[0] : "", parts[parts[1] != NULL]);
        *origin = found ? found->queue : NULL;
        return found != NULL ||
               bus_fail(error, BUS_ERROR_NOT_FOUND, "its subscription '%s' has not been moved here",
                        subscriber);
    }
    if (bytes_equal(type.content, bytes_of("message/x-amqp")))
        return bus_fail(error, BUS_ERROR_INVALID,
                        "JMS could not express it, so its body is the original message");
    *address = name ? address_format(PREFIX_QUEUE, name, NULL, NULL)
                    : text_property(letter, CONNECTOR_PROPERTY_PREFIX "ProblemDestination");
    return true;
}

static bool send_back(void *context, Message *letter, GError **error)
{
    Queue *queue = context;
    const char *address = letter->envelope[ENVELOPE_FAILED_ADDRESS],
               *id = letter->envelope[ENVELOPE_FAILED_QUEUE];
    Queue *origin = id ? broker_queue(queue->bus->broker, g_ascii_strtoull(id, NULL, 10)) : NULL;
    g_autofree char *named = NULL;
    if (id == NULL && address == NULL &&
        !find_foreign_origin(queue->bus, letter, &origin, &named, error))
        return false;
    address = named ? named : address;
    if (origin == NULL && address == NULL)
        return bus_fail(error, BUS_ERROR_NOT_FOUND,
                        id ? "the subscription that it failed on is gone"
                           : "it is no dead letter of this bus");

    g_autoptr(Message) plainer =
        message_with_pairs(letter, SECTION_APPLICATION, EXCEPTION_PROPERTY_PREFIX, (Bytes){0}, 0);
    g_autoptr(Message) message =
        message_with_pairs(plainer, SECTION_APPLICATION, CONNECTOR_PROPERTY_PREFIX, (Bytes){0}, 0);
    for (EnvelopeField field = ENVELOPE_VIA; field < ENVELOPE_FIELDS; field++)
        if (field != ENVELOPE_SEEN && field != ENVELOPE_EXCEPTION)
            message_envelope_set(message, field, NULL);
    if (origin != NULL) {
        if (!queue_check_room(origin, &origin->policy, message_size(message), error))
            return false;
        queue_add(&origin, 1, message, false);
    } else {
        RouteRequest route_request = {
            .role = ROLE_SEND, .address = address, .topic = letter->envelope[ENVELOPE_TOPIC]};
        g_autoptr(Route) route = route_resolve(queue->bus, NULL, &route_request, error);
        if (route == NULL || !publish(route, message, &(Publication){0}, error))
            return false;
    }
    return true;
}

bool dead_letter_replay(Queue *queue, Entry *entry, GError **error)
{
    g_autoptr(Message) letter = queue_cached_message(queue, entry);
    if (letter == NULL || letter->damaged)
        return bus_fail(error, BUS_ERROR_SYSTEM,
                        "the message is damaged, and the store cannot give it back");
    return transfer_entry(queue, entry, letter, send_back, queue, error);
}
