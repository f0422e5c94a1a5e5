#include "bridge/foreign/interest_sender.h"
#include "bridge/amqp/incoming_link.h"
#include "bridge/foreign/mapping.h"
#include "bridge/foreign/protocol.h"
#include "busmodel/foreign/interest.h"

/* Each message holds the whole interest, so changes are gathered for ten times what it costs. */
enum { GATHER_FACTOR = 10, LISTENER_WINDOW = 4, NOTICE_BYTES = 8 << 20 };

struct InterestSender {
    ManagedLink managed;
    AmqpLink link;
    struct event *gather;
    int64_t cost; /* Of the last message, in microseconds. */
    json_t *told; /* The mappings that the foreign bus has; NULL if not known. */
    bool owed;    /* It waits for credit. */
    uint32_t sent;
};

static void send_interest(InterestSender *interest_sender, json_t *mappings)
{
    json_t *notice = json_pack("{sssO}", "type", "interest", "mappings", mappings);
    g_autofree char *text = json_dumps(notice, JSON_COMPACT);
    json_decref(notice);

    g_autoptr(GByteArray) encoded = g_byte_array_new();
    wire_put_descriptor(encoded, AMQP_VALUE);
    wire_put_string(encoded, text);

    amqp_link_send(&interest_sender->link, ++interest_sender->sent,
                   (Bytes){encoded->data, encoded->len});
}

/* By name, because it may be going in the same change of topology as the link. */
static Bus *bus_in_process(const ForeignLink *foreign_link)
{
    return broker_bus(foreign_link->foreign_links->network->broker, foreign_link->foreign->name);
}

static bool can_tell(const InterestSender *interest_sender)
{
    const ForeignLink *foreign_link = interest_sender->managed.foreign_link;
    if (foreign_link->mode == LINK_IN_PROCESS)
        return bus_in_process(foreign_link) != NULL;
    return interest_sender->managed.working && amqp_link_credit(&interest_sender->link) > 0;
}

/* Takes `mappings`. */
static void tell(InterestSender *interest_sender, json_t *mappings)
{
    const ForeignLink *foreign_link = interest_sender->managed.foreign_link;

    if (foreign_link->mode == LINK_IN_PROCESS)
        interest_apply(bus_in_process(foreign_link), NULL, foreign_link->foreign->bus->name,
                       mappings);
    else if (!json_equal(mappings, interest_sender->told))
        send_interest(interest_sender, mappings);
    json_decref(interest_sender->told);
    interest_sender->told = mappings;
}

static void on_gathered(evutil_socket_t fd, short what, void *context)
{
    InterestSender *interest_sender = context;
    int64_t began = g_get_monotonic_time();

    interest_sender->owed = !can_tell(interest_sender);
    if (interest_sender->owed)
        return;
    tell(interest_sender, mappings_collect(interest_sender->managed.foreign_link));
    interest_sender->cost = g_get_monotonic_time() - began;
}

void interest_sender_announce(InterestSender *interest_sender)
{
    if (!evtimer_pending(interest_sender->gather, NULL))
        timer_start(interest_sender->gather, interest_sender->cost * GATHER_FACTOR / 1000);
}

void interest_sender_repeat(InterestSender *interest_sender)
{
    g_clear_pointer(&interest_sender->told, json_decref);
    interest_sender_announce(interest_sender);
}

void interest_sender_withdraw(InterestSender *interest_sender)
{
    if (can_tell(interest_sender))
        tell(interest_sender, json_array());
}

static void on_opened(AmqpLink *link, const Attach *answer)
{
    InterestSender *interest_sender = OWNER_OF(link, InterestSender, link);
    managed_link_opened(&interest_sender->managed);
    interest_sender_repeat(interest_sender);
}

static void on_flow(AmqpLink *link)
{
    InterestSender *interest_sender = OWNER_OF(link, InterestSender, link);
    if (interest_sender->owed)
        interest_sender_announce(interest_sender);
}

static void on_ended(AmqpLink *link, DetachCause cause, const Condition *why, GError **error)
{
    managed_link_ended(&OWNER_OF(link, InterestSender, link)->managed, cause, why);
}

static const AmqpLinkCalls SENDER_CALLS = {.opened = on_opened, .flow = on_flow, .ended = on_ended};

static void start(ManagedLink *managed)
{
    InterestSender *interest_sender = OWNER_OF(managed, InterestSender, managed);
    if (managed->foreign_link->mode == LINK_IN_PROCESS)
        return;

    Attach attach = managed_link_attach(managed, &interest_sender->link, true, NULL);
    attach.target.address = NODE_CONTROL;
    attach.settle_mode = SEND_SETTLED;
    amqp_link_bind(&interest_sender->link, &SENDER_CALLS, managed->foreign_link->peer->connection,
                   &attach);
    amqp_link_open(&interest_sender->link);
}

static void interest_sender_free(ManagedLink *managed)
{
    InterestSender *interest_sender = OWNER_OF(managed, InterestSender, managed);
    managed_link_clear(managed);
    event_free(interest_sender->gather);
    json_decref(interest_sender->told);
    g_free(interest_sender);
}

static const ManagedLinkCalls INTEREST_SENDER_CALLS = {.start = start,
                                                       .free = interest_sender_free};

InterestSender *interest_sender_new(ForeignLink *foreign_link)
{
    InterestSender *interest_sender = g_new0(InterestSender, 1);
    interest_sender->gather =
        evtimer_new(foreign_link->foreign_links->network->base, on_gathered, interest_sender);
    managed_link_init(&interest_sender->managed, &INTEREST_SENDER_CALLS, foreign_link,
                      g_strdup("control link"), NULL);
    return interest_sender;
}

static void on_notice(IncomingLink *incoming, Message *message, Delivery *delivery)
{
    Connection *connection = incoming->link.connection;
    const Peer *peer = connection->owner;
    Bytes body = message_section(message, SECTION_BODY);
    WireValue text;
    json_t *notice = NULL;

    if (body.size > NOTICE_BYTES) {
        amqp_link_end(&incoming->link, false, "amqp:resource-limit-exceeded",
                      "the patterns that its subscribers want take more than 8 MiB");
        return;
    }
    if (wire_read(&body, &text) && text.type == WIRE_STRING)
        notice = json_loadb((const char *)text.content.data, text.content.size, 0, NULL);
    json_t *mappings = json_object_get(notice, "mappings");
    if (g_strcmp0(json_string_value(json_object_get(notice, "type")), "interest") == 0 &&
        json_is_array(mappings))
        interest_apply(connection->bus, &connection->identity, peer->name, mappings);
    json_decref(notice);
    incoming_link_accept(incoming, delivery, false);
}

static void on_listener_ended(IncomingLink *incoming, DetachCause cause, const Condition *why)
{
    g_free(incoming);
}

static const IncomingLinkCalls LISTENER_CALLS = {.message = on_notice, .ended = on_listener_ended};

bool interest_sender_serve(Peer *peer, const Attach *attach)
{
    IncomingLink *incoming = g_new0(IncomingLink, 1);
    incoming_link_bind(incoming, &LISTENER_CALLS, peer->connection, attach);
    incoming->window = LISTENER_WINDOW;
    incoming->control = true;
    incoming_link_open(incoming);
    return true;
}
