#include "bridge/link/receiver.h"
#include "bridge/amqp/inlet.h"
#include "bridge/link/protocol.h"
#include "busmodel/dead_letter.h"
#include "busmodel/interest.h"

/* The sender's window is the one that binds. */
enum { RECEIVER_WINDOW = 16384 };

typedef struct {
    Inlet inlet;
    Peer *peer;
    Duty *duty; /* Of a mapping; NULL for a lane. */
    char *address;
    char *run; /* The sender's. */
    RouteCache cache;
    Marks marks;
    Tally tally; /* Of a lane. */
    Waiter barrier;
} Receiver;

static Receiver *receiver_of(Inlet *inlet)
{
    return OWNER_OF(inlet, Receiver, inlet);
}

/* A mapping is the administrator's own wish, so it needs no role here. */
static const Identity *identity_of(const Receiver *receiver)
{
    return receiver->duty ? NULL : &receiver->peer->connection->identity;
}

void receiver_keep_malformed(Bus *bus, const char *address, Bytes bytes, const GError *error)
{
    g_autoptr(GByteArray) encoded = g_byte_array_new();
    wire_put_descriptor(encoded, AMQP_DATA);
    wire_put_bytes(encoded, WIRE_BINARY, bytes);

    g_autoptr(Message) message = message_parse((Bytes){encoded->data, encoded->len},
                                               bus->broker->now, LIMITS_DEFAULT.nesting, NULL);
    g_autofree char *text =
        g_strconcat("the body holds a message that could not be read: ", error->message, NULL);
    message->durable = true;
    dead_letter_message(bus, message, address, NULL, REASON_GENERAL, text);
}

static void refuse(Receiver *receiver, const char *condition, const char *why)
{
    if (receiver->duty != NULL)
        duty_fail(receiver->duty, why);
    endpoint_end(&receiver->inlet.endpoint, false, condition, why);
}

static bool read_position(Receiver *receiver, pn_delivery_t *delivery, uint64_t *id, int *level)
{
    if (receiver->run != NULL && receiver->barrier.list == NULL && tag_read(delivery, id, level))
        return true;
    refuse(receiver, "amqp:invalid-field", "a delivery came early, or its tag is no id and level");
    return false;
}

static void accept_at(Receiver *receiver, pn_delivery_t *delivery, uint64_t id, int level)
{
    marks_take(&receiver->marks, level, receiver->run, id);
    if (receiver->duty != NULL)
        receiver->duty->failures = 0;
    else
        tally_count_taken(&receiver->tally);
    inlet_accept(&receiver->inlet, delivery, true);
}

static void on_message(Inlet *inlet, Message *message, pn_delivery_t *delivery)
{
    Receiver *receiver = receiver_of(inlet);
    uint64_t id;
    int level;

    if (!read_position(receiver, delivery, &id, &level))
        return;
    notes_take(message);
    if (forward_arrive(receiver->peer->connection->bus, identity_of(receiver), receiver->peer->name,
                       receiver->address, &receiver->cache, message))
        accept_at(receiver, delivery, id, level);
    else
        refuse(receiver, "amqp:resource-limit-exceeded", "the destination is full");
}

static void on_malformed(Inlet *inlet, Bytes bytes, pn_delivery_t *delivery, const GError *error)
{
    Receiver *receiver = receiver_of(inlet);
    uint64_t id;
    int level;

    if (!read_position(receiver, delivery, &id, &level))
        return;
    receiver_keep_malformed(receiver->peer->connection->bus, receiver->address, bytes, error);
    accept_at(receiver, delivery, id, level);
}

static uint32_t on_room(Inlet *inlet)
{
    Receiver *receiver = receiver_of(inlet);
    return forward_room(receiver->peer->connection->bus, identity_of(receiver), receiver->address,
                        &receiver->cache);
}

static char *read_run(const Connection *connection)
{
    g_autofree char *run = property_text(connection, KEY_RUN);
    return sequence_run_valid(bytes_of(run)) ? g_steal_pointer(&run) : NULL;
}

static void on_opened(Inlet *inlet)
{
    Receiver *receiver = receiver_of(inlet);
    if (receiver->duty == NULL)
        return;
    receiver->run = read_run(inlet->endpoint.connection);
    duty_opened(receiver->duty);
}

static void on_ended(Inlet *inlet, Ending ending, const pn_condition_t *why)
{
    Receiver *receiver = receiver_of(inlet);
    Links *links = receiver->peer->links;
    g_autofree char *key = g_strdup(receiver->marks.key);

    g_hash_table_remove(links->receivers, key);
    marks_clear(&receiver->marks);
    if (receiver->duty != NULL) {
        duty_ended(receiver->duty, ending, why);
    } else if (ending == ENDING_CLOSED && why == NULL) {
        Counts counts = tally_read(&receiver->tally);
        counts.closed++;
        tally_write(&receiver->tally, counts);
        marks_forget(links->server->broker, key);
    }
    tally_clear(&receiver->tally);
    waiter_cancel(&receiver->barrier);
    route_cache_clear(&receiver->cache);
    g_free(receiver->address);
    g_free(receiver->run);
    g_free(receiver);
}

static const InletCalls RECEIVER_CALLS = {.message = on_message,
                                          .malformed = on_malformed,
                                          .room = on_room,
                                          .opened = on_opened,
                                          .ended = on_ended};

/* The sender drops what the marks cover, so they leave only once those messages are safe. */
static void on_marks_committed(Waiter *waiter)
{
    Receiver *receiver = OWNER_OF(waiter, Receiver, barrier);
    property_put_marks(pn_link_properties(receiver->inlet.endpoint.link), receiver->marks.levels);
    inlet_open(&receiver->inlet);
}

/* `stream` names the lane or mapping among those of this peer. */
static void start(Receiver *receiver, pn_link_t *link, const char *stream)
{
    Peer *peer = receiver->peer;
    Broker *broker = peer->links->server->broker;
    g_autofree char *key = marks_key(peer->connection->bus, peer->name, stream);

    Receiver *older = g_hash_table_lookup(peer->links->receivers, key);
    if (older != NULL)
        endpoint_end(&older->inlet.endpoint, false, "amqp:link:stolen",
                     "another connection of the same bus has attached this lane");
    marks_load(&receiver->marks, broker, key);
    g_hash_table_insert(peer->links->receivers, receiver->marks.key, receiver);

    inlet_bind(&receiver->inlet, &RECEIVER_CALLS, peer->connection, link);
    receiver->inlet.window = RECEIVER_WINDOW;
    receiver->barrier.wake = on_marks_committed;
    broker_after_commit(broker, &receiver->barrier);
}

bool receiver_serve_lane(Peer *peer, pn_link_t *link, const char *address, GError **error)
{
    char *run = read_run(peer->connection);
    if (run == NULL)
        return bus_fail(error, BUS_ERROR_INVALID, "a lane's attach needs a valid " KEY_RUN);

    Receiver *receiver = g_new(Receiver, 1);
    *receiver = (Receiver){.peer = peer, .address = g_strdup(address), .run = run};
    peer_echo_termini(link);
    start(receiver, link, address);

    tally_init(&receiver->tally, peer->connection->bus, peer->name, TALLY_RECEIVER);
    Counts counts = tally_read(&receiver->tally);
    property_put_count(pn_link_properties(link), KEY_TAKEN, counts.taken);
    property_put_count(pn_link_properties(link), KEY_CLOSED, counts.closed);
    if (property_count(peer->connection, KEY_CLOSED, &counts.closed))
        tally_write(&receiver->tally, counts);
    return true;
}

void receiver_attach_mapping(Duty *duty, const char *remote, const char *local)
{
    Receiver *receiver = g_new(Receiver, 1);
    *receiver = (Receiver){
        .peer = duty->link->peer, .duty = duty, .address = interest_space_address(local)};

    pn_link_t *link = duty_attach(duty, &receiver->inlet.endpoint, false, NULL);
    pn_terminus_set_address(pn_link_source(link), NODE_MAPPING);
    pn_terminus_set_address(pn_link_target(link), receiver->address);
    property_put_text(pn_link_properties(link), KEY_REMOTE, remote);
    property_put_text(pn_link_properties(link), KEY_LOCAL, local);

    g_autofree char *stream = g_strjoin("\n", NODE_MAPPING, remote, local, NULL);
    start(receiver, link, stream);
}
