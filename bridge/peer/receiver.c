#include "bridge/peer/receiver.h"
#include "bridge/peer/protocol.h"
#include "busmodel/mapping/interest.h"

/* The sender's window is the one that binds. */
enum { RECEIVER_WINDOW = 16384 };

static Receiver *receiver_of(IncomingLink *incoming)
{
    return OWNER_OF(incoming, Receiver, incoming);
}

static void refuse(Receiver *receiver, const char *condition, const char *why)
{
    receiver->refusal = (Condition){condition, why};
    amqp_link_end(&receiver->incoming.link, false, condition, why);
}

static bool read_position(Receiver *receiver, Delivery *delivery, uint64_t *id, int *level)
{
    if (receiver->marks.sender != NULL && !waiter_is_waiting(&receiver->barrier) &&
        tag_read(delivery, id, level))
        return true;
    refuse(receiver, "amqp:invalid-field",
           "a delivery came early, or its tag is no id and priority");
    return false;
}

static void accept_at(Receiver *receiver, Delivery *delivery, uint64_t id, int level)
{
    marks_take(&receiver->marks, level, receiver->marks.sender, id);
    if (receiver->counters.key != NULL)
        counters_count_taken(&receiver->counters);
    receiver->took_any = true;
    incoming_link_accept(&receiver->incoming, delivery, true);
}

static void on_message(IncomingLink *incoming, Message *message, Delivery *delivery)
{
    Receiver *receiver = receiver_of(incoming);
    g_autoptr(GError) error = NULL;
    uint64_t id;
    int level;

    if (!read_position(receiver, delivery, &id, &level))
        return;
    envelope_annotations_take(message);
    if (forward_arrive(&receiver->route, message, &error))
        accept_at(receiver, delivery, id, level);
    else if (!incoming_link_offer_again(incoming, message, delivery, error))
        refuse(receiver, "amqp:resource-limit-exceeded", error->message);
}

static void on_malformed(IncomingLink *incoming, Message *wrapped, Delivery *delivery,
                         const GError *error)
{
    Receiver *receiver = receiver_of(incoming);
    uint64_t id;
    int level;

    if (!read_position(receiver, delivery, &id, &level))
        return;
    forward_malformed(&receiver->route, wrapped, error);
    accept_at(receiver, delivery, id, level);
}

static uint32_t on_room(IncomingLink *incoming)
{
    return forward_room(&receiver_of(incoming)->route, &incoming->room);
}

static char *read_incarnation(const Attach *attach)
{
    g_autofree char *incarnation = property_text(&attach->properties, KEY_INCARNATION);
    return incarnation_is_valid(bytes_of(incarnation)) ? g_steal_pointer(&incarnation) : NULL;
}

static void on_opened(IncomingLink *incoming, const Attach *answer)
{
    Receiver *receiver = receiver_of(incoming);
    if (receiver->calls->opened == NULL || receiver->marks.sender != NULL)
        return;
    receiver->marks.sender = read_incarnation(answer);
    receiver->calls->opened(receiver);
}

static void on_ended(IncomingLink *incoming, DetachCause cause, const Condition *why)
{
    Receiver *receiver = receiver_of(incoming);
    g_autofree char *key = g_strdup(receiver->marks.key);

    marks_clear(&receiver->marks);
    if (receiver->counters.key != NULL && cause == DETACH_CLOSED && why == NULL) {
        counters_count_closed(&receiver->counters);
        marks_forget(receiver->route.bus->broker, key);
    }
    counters_clear(&receiver->counters);
    waiter_cancel(&receiver->barrier);
    inbound_route_clear(&receiver->route);
    receiver->calls->ended(receiver, cause, receiver->refusal.name ? &receiver->refusal : why);
}

/* The sender drops what the marks cover, so they leave only once those messages are safe. */
static void on_marks_committed(Waiter *waiter)
{
    Receiver *receiver = OWNER_OF(waiter, Receiver, barrier);
    property_put_marks(&receiver->incoming.link.properties, receiver->marks.levels);
    incoming_link_open(&receiver->incoming);
}

static void on_marks_evicted(HighWaterMarks *marks, const char *why)
{
    refuse(OWNER_OF(marks, Receiver, marks), "amqp:link:stolen", why);
}

/* `stream` names the transmission queue or mapping among those of this peer. */
static void start(Receiver *receiver, Peer *peer, const Attach *attach, const char *stream)
{
    static const IncomingLinkCalls CALLS = {.message = on_message,
                                            .malformed = on_malformed,
                                            .room = on_room,
                                            .opened = on_opened,
                                            .ended = on_ended};
    Broker *broker = peer->peers->network->broker;
    g_autofree char *key = marks_key(peer->connection->bus, peer->name, stream);

    marks_load(&receiver->marks, broker, key, on_marks_evicted);
    incoming_link_bind(&receiver->incoming, &CALLS, peer->connection, attach);
    receiver->incoming.window = RECEIVER_WINDOW;
    receiver->barrier.wake = on_marks_committed;
    commit_after(broker_commits(broker), &receiver->barrier);
}

static void free_receiver(Receiver *receiver, DetachCause cause, const Condition *why)
{
    g_free(receiver);
}

bool receiver_serve_xmitq(Peer *peer, const Attach *attach, GError **error)
{
    static const ReceiverCalls CALLS = {.ended = free_receiver};
    Connection *connection = peer->connection;
    char *incarnation = read_incarnation(attach);
    if (incarnation == NULL)
        return bus_fail(error, BUS_ERROR_INVALID,
                        "a transmission queue's attach needs a valid " KEY_INCARNATION);

    Receiver *receiver = g_new(Receiver, 1);
    *receiver = (Receiver){.calls = &CALLS};
    inbound_route_init(&receiver->route, connection->bus, &connection->identity, peer->name,
                       attach->target.address);
    start(receiver, peer, attach, attach->target.address);
    receiver->marks.sender = incarnation;

    counters_init(&receiver->counters, connection->bus, peer->name, COUNTER_RECEIVER);
    LinkCounts counts = counters_read(&receiver->counters);
    property_put_count(&receiver->incoming.link.properties, KEY_TAKEN, counts.taken);
    property_put_count(&receiver->incoming.link.properties, KEY_CLOSED, counts.closed);
    property_put_count(&receiver->incoming.link.properties, KEY_STAMPS, 1);
    if (property_count(&attach->properties, KEY_CLOSED, &counts.closed))
        counters_write(&receiver->counters, counts);
    return true;
}

void receiver_attach_mapping(Receiver *receiver, const ReceiverCalls *calls, Peer *peer,
                             Attach *attach, const char *remote, const char *local)
{
    g_autofree char *address = interest_space_address(local);
    g_autofree char *stream = marks_mapping_stream(remote, local);

    *receiver = (Receiver){.calls = calls};
    /* A mapping is the administrator's own wish, so it needs no role here. */
    inbound_route_init(&receiver->route, peer->connection->bus, NULL, peer->name, address);
    attach->source.address = SOURCE_MAPPING;
    attach->target.address = address;
    start(receiver, peer, attach, stream);
    property_put_text(&receiver->incoming.link.properties, KEY_REMOTE, remote);
    property_put_text(&receiver->incoming.link.properties, KEY_LOCAL, local);
}
