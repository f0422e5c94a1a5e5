#include "bridge/foreign/receiver.h"
#include "bridge/amqp/incoming_link.h"
#include "bridge/foreign/protocol.h"
#include "busmodel/foreign/interest.h"
#include "busmodel/routing/dead_letter.h"

/* The sender's window is the one that binds. */
enum { RECEIVER_WINDOW = 16384 };

typedef struct {
    IncomingLink incoming;
    Peer *peer;
    ManagedLink *managed; /* Of a mapping; NULL for a transmission queue. */
    char *address;
    char *incarnation; /* The sender's. */
    RouteCache cache;
    HighWaterMarks marks;
    LinkCounters counters; /* Of a transmission queue. */
    Waiter barrier;
} Receiver;

static Receiver *receiver_of(IncomingLink *incoming)
{
    return OWNER_OF(incoming, Receiver, incoming);
}

/* A mapping is the administrator's own wish, so it needs no role here. */
static const Identity *identity_of(const Receiver *receiver)
{
    return receiver->managed ? NULL : &receiver->peer->connection->identity;
}

void receiver_keep_malformed(Bus *bus, const char *address, Bytes bytes, const GError *error)
{
    g_autoptr(GByteArray) encoded = g_byte_array_new();
    wire_put_descriptor(encoded, AMQP_DATA);
    wire_put_bytes(encoded, WIRE_BINARY, bytes);

    g_autoptr(Message) message =
        message_parse((Bytes){encoded->data, encoded->len}, broker_now(bus->broker),
                      LIMITS_DEFAULT.nesting, NULL);
    g_autofree char *text =
        g_strconcat("the body holds a message that could not be read: ", error->message, NULL);
    message->durable = true;
    dead_letter_message(bus, message, address, NULL, REASON_GENERAL, text);
}

static void refuse(Receiver *receiver, const char *condition, const char *why)
{
    if (receiver->managed != NULL)
        managed_link_fail(receiver->managed, why);
    amqp_link_end(&receiver->incoming.link, false, condition, why);
}

static bool read_position(Receiver *receiver, Delivery *delivery, uint64_t *id, int *level)
{
    if (receiver->incarnation != NULL && !waiter_is_waiting(&receiver->barrier) &&
        tag_read(delivery, id, level))
        return true;
    refuse(receiver, "amqp:invalid-field", "a delivery came early, or its tag is no id and level");
    return false;
}

static void accept_at(Receiver *receiver, Delivery *delivery, uint64_t id, int level)
{
    marks_take(&receiver->marks, level, receiver->incarnation, id);
    if (receiver->managed != NULL)
        receiver->managed->failures = 0;
    else
        counters_count_taken(&receiver->counters);
    incoming_link_accept(&receiver->incoming, delivery, true);
}

static void on_message(IncomingLink *incoming, Message *message, Delivery *delivery)
{
    Receiver *receiver = receiver_of(incoming);
    uint64_t id;
    int level;

    if (!read_position(receiver, delivery, &id, &level))
        return;
    envelope_annotations_take(message);
    if (forward_arrive(receiver->peer->connection->bus, identity_of(receiver), receiver->peer->name,
                       receiver->address, &receiver->cache, message, NULL))
        accept_at(receiver, delivery, id, level);
    else
        refuse(receiver, "amqp:resource-limit-exceeded", "the destination is full");
}

static void on_malformed(IncomingLink *incoming, Bytes bytes, Delivery *delivery,
                         const GError *error)
{
    Receiver *receiver = receiver_of(incoming);
    uint64_t id;
    int level;

    if (!read_position(receiver, delivery, &id, &level))
        return;
    receiver_keep_malformed(receiver->peer->connection->bus, receiver->address, bytes, error);
    accept_at(receiver, delivery, id, level);
}

static uint32_t on_room(IncomingLink *incoming)
{
    Receiver *receiver = receiver_of(incoming);
    return forward_room(receiver->peer->connection->bus, identity_of(receiver), receiver->address,
                        &receiver->cache);
}

static char *read_incarnation(const Attach *attach)
{
    g_autofree char *incarnation = property_text(&attach->properties, KEY_INCARNATION);
    return incarnation_is_valid(bytes_of(incarnation)) ? g_steal_pointer(&incarnation) : NULL;
}

static void on_opened(IncomingLink *incoming, const Attach *answer)
{
    Receiver *receiver = receiver_of(incoming);
    if (receiver->managed == NULL)
        return;
    receiver->incarnation = read_incarnation(answer);
    managed_link_opened(receiver->managed);
}

static void on_ended(IncomingLink *incoming, DetachCause cause, const Condition *why)
{
    Receiver *receiver = receiver_of(incoming);
    ForeignLinks *foreign_links = receiver->peer->foreign_links;
    g_autofree char *key = g_strdup(receiver->marks.key);

    g_hash_table_remove(foreign_links->receivers, key);
    marks_clear(&receiver->marks);
    if (receiver->managed != NULL) {
        managed_link_ended(receiver->managed, cause, why);
    } else if (cause == DETACH_CLOSED && why == NULL) {
        LinkCounts counts = counters_read(&receiver->counters);
        counts.closed++;
        counters_write(&receiver->counters, counts);
        marks_forget(foreign_links->network->broker, key);
    }
    counters_clear(&receiver->counters);
    waiter_cancel(&receiver->barrier);
    route_cache_clear(&receiver->cache);
    g_free(receiver->address);
    g_free(receiver->incarnation);
    g_free(receiver);
}

static const IncomingLinkCalls RECEIVER_CALLS = {.message = on_message,
                                                 .malformed = on_malformed,
                                                 .room = on_room,
                                                 .opened = on_opened,
                                                 .ended = on_ended};

/* The sender drops what the marks cover, so they leave only once those messages are safe. */
static void on_marks_committed(Waiter *waiter)
{
    Receiver *receiver = OWNER_OF(waiter, Receiver, barrier);
    property_put_marks(&receiver->incoming.link.properties, receiver->marks.levels);
    incoming_link_open(&receiver->incoming);
}

/* `stream` names the transmission queue or mapping among those of this peer. */
static void start(Receiver *receiver, const Attach *attach, const char *stream)
{
    Peer *peer = receiver->peer;
    Broker *broker = peer->foreign_links->network->broker;
    g_autofree char *key = marks_key(peer->connection->bus, peer->name, stream);

    Receiver *older = g_hash_table_lookup(peer->foreign_links->receivers, key);
    if (older != NULL)
        amqp_link_end(&older->incoming.link, false, "amqp:link:stolen",
                      "another connection of the same bus has attached this lane");
    marks_load(&receiver->marks, broker, key);
    g_hash_table_insert(peer->foreign_links->receivers, receiver->marks.key, receiver);

    incoming_link_bind(&receiver->incoming, &RECEIVER_CALLS, peer->connection, attach);
    receiver->incoming.window = RECEIVER_WINDOW;
    receiver->barrier.wake = on_marks_committed;
    commit_after(broker_commits(broker), &receiver->barrier);
}

bool receiver_serve_xmitq(Peer *peer, const Attach *attach, const char *address, GError **error)
{
    char *incarnation = read_incarnation(attach);
    if (incarnation == NULL)
        return bus_fail(error, BUS_ERROR_INVALID, "a lane's attach needs a valid " KEY_INCARNATION);

    Receiver *receiver = g_new(Receiver, 1);
    *receiver = (Receiver){.peer = peer, .address = g_strdup(address), .incarnation = incarnation};
    start(receiver, attach, address);

    counters_init(&receiver->counters, peer->connection->bus, peer->name, COUNTER_RECEIVER);
    LinkCounts counts = counters_read(&receiver->counters);
    property_put_count(&receiver->incoming.link.properties, KEY_TAKEN, counts.taken);
    property_put_count(&receiver->incoming.link.properties, KEY_CLOSED, counts.closed);
    if (property_count(&attach->properties, KEY_CLOSED, &counts.closed))
        counters_write(&receiver->counters, counts);
    return true;
}

void receiver_attach_mapping(ManagedLink *managed, const char *remote, const char *local)
{
    Receiver *receiver = g_new(Receiver, 1);
    *receiver = (Receiver){.peer = managed->foreign_link->peer,
                           .managed = managed,
                           .address = interest_space_address(local)};

    Attach attach = managed_link_attach(managed, &receiver->incoming.link, false, NULL);
    attach.source.address = NODE_MAPPING;
    attach.target.address = receiver->address;

    g_autofree char *stream = g_strjoin("\n", NODE_MAPPING, remote, local, NULL);
    start(receiver, &attach, stream);
    property_put_text(&receiver->incoming.link.properties, KEY_REMOTE, remote);
    property_put_text(&receiver->incoming.link.properties, KEY_LOCAL, local);
}
