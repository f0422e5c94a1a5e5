#include "bridge/link/herald.h"
#include "bridge/amqp/inlet.h"
#include "bridge/link/mapping.h"
#include "bridge/link/protocol.h"
#include "busmodel/interest.h"

/* Each message holds the whole interest, so changes are gathered for ten times what it costs. */
enum { GATHER_FACTOR = 10, LISTENER_WINDOW = 4, NOTICE_BYTES = 8 << 20 };

struct Herald {
    Duty duty;
    Endpoint endpoint;
    struct event *gather;
    int64_t cost; /* Of the last message, in microseconds. */
    json_t *told; /* The mappings that the far bus has; NULL if not known. */
    bool owed;    /* It waits for credit. */
    uint32_t sent;
};

static void send_interest(Herald *herald, json_t *mappings)
{
    json_t *notice = json_pack("{sssO}", "type", "interest", "mappings", mappings);
    g_autofree char *text = json_dumps(notice, JSON_COMPACT);
    json_decref(notice);

    g_autoptr(GByteArray) encoded = g_byte_array_new();
    wire_put_descriptor(encoded, AMQP_VALUE);
    wire_put_string(encoded, text);

    pn_link_t *link = herald->endpoint.link;
    herald->sent++;
    pn_delivery_t *delivery =
        pn_delivery(link, pn_dtag((const char *)&herald->sent, sizeof herald->sent));
    pn_link_send(link, (const char *)encoded->data, encoded->len);
    pn_link_advance(link);
    pn_delivery_settle(delivery);
    connection_wrote(herald->endpoint.connection, encoded->len, true);
    connection_touch(herald->endpoint.connection);
}

/* By name, because it may be going in the same change of topology as the link. */
static Bus *bus_in_process(const Link *link)
{
    return broker_bus(link->links->server->broker, link->foreign->name);
}

static bool can_tell(const Herald *herald)
{
    const Link *link = herald->duty.link;
    if (link->mode == LINK_IN_PROCESS)
        return bus_in_process(link) != NULL;
    return herald->duty.working && pn_link_credit(herald->endpoint.link) > 0;
}

/* Takes `mappings`. */
static void tell(Herald *herald, json_t *mappings)
{
    const Link *link = herald->duty.link;

    if (link->mode == LINK_IN_PROCESS)
        interest_apply(bus_in_process(link), NULL, link->foreign->bus->name, mappings);
    else if (!json_equal(mappings, herald->told))
        send_interest(herald, mappings);
    json_decref(herald->told);
    herald->told = mappings;
}

static void on_gathered(evutil_socket_t fd, short what, void *context)
{
    Herald *herald = context;
    int64_t began = g_get_monotonic_time();

    herald->owed = !can_tell(herald);
    if (herald->owed)
        return;
    tell(herald, mappings_collect(herald->duty.link));
    herald->cost = g_get_monotonic_time() - began;
}

void herald_announce(Herald *herald)
{
    if (!evtimer_pending(herald->gather, NULL))
        timer_start(herald->gather, herald->cost * GATHER_FACTOR / 1000);
}

void herald_repeat(Herald *herald)
{
    g_clear_pointer(&herald->told, json_decref);
    herald_announce(herald);
}

void herald_withdraw(Herald *herald)
{
    if (can_tell(herald))
        tell(herald, json_array());
}

static void on_opened(Endpoint *endpoint)
{
    Herald *herald = OWNER_OF(endpoint, Herald, endpoint);
    duty_opened(&herald->duty);
    herald_repeat(herald);
}

static void on_flow(Endpoint *endpoint)
{
    Herald *herald = OWNER_OF(endpoint, Herald, endpoint);
    if (herald->owed)
        herald_announce(herald);
}

static void on_ended(Endpoint *endpoint, Ending ending, const pn_condition_t *why, GError **error)
{
    duty_ended(&OWNER_OF(endpoint, Herald, endpoint)->duty, ending, why);
}

static const EndpointCalls SENDER_CALLS = {.opened = on_opened, .flow = on_flow, .ended = on_ended};

static void start(Duty *duty)
{
    Herald *herald = OWNER_OF(duty, Herald, duty);
    if (duty->link->mode == LINK_IN_PROCESS)
        return;

    pn_link_t *link = duty_attach(duty, &herald->endpoint, true, NULL);
    pn_terminus_set_address(pn_link_target(link), NODE_CONTROL);
    pn_link_set_snd_settle_mode(link, PN_SND_SETTLED);
    herald->endpoint = (Endpoint){0};
    endpoint_bind(&herald->endpoint, &SENDER_CALLS, duty->link->peer->connection, link);
    pn_link_open(link);
}

static void herald_free(Duty *duty)
{
    Herald *herald = OWNER_OF(duty, Herald, duty);
    duty_clear(duty);
    event_free(herald->gather);
    json_decref(herald->told);
    g_free(herald);
}

static const DutyCalls HERALD_CALLS = {.start = start, .free = herald_free};

Herald *herald_new(Link *link)
{
    Herald *herald = g_new0(Herald, 1);
    herald->gather = evtimer_new(link->links->server->base, on_gathered, herald);
    duty_init(&herald->duty, &HERALD_CALLS, link, g_strdup("control link"), NULL);
    return herald;
}

static void on_notice(Inlet *inlet, Message *message, pn_delivery_t *delivery)
{
    Connection *connection = inlet->endpoint.connection;
    const Peer *peer = connection->owner;
    Bytes body = message_section(message, SECTION_BODY);
    WireValue text;
    json_t *notice = NULL;

    if (body.size > NOTICE_BYTES) {
        endpoint_end(&inlet->endpoint, false, "amqp:resource-limit-exceeded",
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
    inlet_accept(inlet, delivery, false);
}

static void on_listener_ended(Inlet *inlet, Ending ending, const pn_condition_t *why)
{
    g_free(inlet);
}

static const InletCalls LISTENER_CALLS = {.message = on_notice, .ended = on_listener_ended};

bool herald_serve(Peer *peer, pn_link_t *link)
{
    Inlet *inlet = g_new0(Inlet, 1);
    peer_echo_termini(link);
    inlet_bind(inlet, &LISTENER_CALLS, peer->connection, link);
    inlet->window = LISTENER_WINDOW;
    inlet->control = true;
    inlet_open(inlet);
    return true;
}
