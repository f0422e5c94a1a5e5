#include "bridge/link/pull.h"
#include "bridge/amqp/inlet.h"
#include "bridge/link/protocol.h"
#include "bridge/link/receiver.h"
#include "busmodel/dead_letter.h"
#include "busmodel/sequence_repeats.h"

enum { PULL_WINDOW = 2048, CONNECTOR_WINDOW = 2 * REPEATS_BATCH_IDS, RETRY_MILLISECONDS = 50 };

/* A delivery that found its destination full, or is behind one. Handing it back would count as a
 * failure over there. */
typedef struct {
    Message *message;
    pn_delivery_t *delivery;
} Held;

typedef struct {
    Duty duty;
    const char *from;
    const char *to;   /* NULL for replies. */
    bool keeps_topic; /* `to` is a topic space, and leaves the topic to each message. */
    Repeats *repeats; /* From the connector. */

    Inlet inlet;
    char *reply_address; /* The one that `cache` is for. */
    RouteCache cache;
    GQueue held;
    struct event *retry;
    bool doubting;    /* A delivery was unreadable. Nothing more is taken from this attach. */
    bool second_look; /* This attach follows such a one, so what is unreadable really is. */
} Pull;

static Pull *pull_of(Inlet *inlet)
{
    return OWNER_OF(inlet, Pull, inlet);
}

static void set_topic(const Pull *pull, Message *message)
{
    g_autofree char *topic = annotation_text(message, ANNOTATION_TOPIC);
    if (topic == NULL) {
        WireValue to = message_property(message, PROPERTY_TO);
        g_autofree char *text =
            wire_is_text(&to) ? bytes_dup_text(to.content) : g_strdup(pull->from);
        g_auto(Address) address = {0};
        if (address_parse(text, false, &address, NULL))
            topic = g_steal_pointer(&address.name);
    }
    message_set_note(message, NOTE_TOPIC, topic);
}

static const char *address_of(Pull *pull, const Message *message)
{
    if (pull->to != NULL)
        return pull->to;

    g_autofree char *address = annotation_text(message, ANNOTATION_TO);
    if (g_strcmp0(address, pull->reply_address) != 0) {
        route_cache_clear(&pull->cache);
        g_free(pull->reply_address);
        pull->reply_address = g_steal_pointer(&address);
    }
    return pull->reply_address ? pull->reply_address : "";
}

/* False if its destination is full. */
static bool place(Pull *pull, Message *message)
{
    const Link *link = pull->duty.link;
    const char *address = address_of(pull, message);
    g_autofree char *failure = pull->repeats ? annotation_text(message, ANNOTATION_FAILURE) : NULL;

    if (failure != NULL) {
        dead_letter_message(link->foreign->bus, message, address, NULL, REASON_GENERAL, failure);
        return true;
    }
    if (pull->keeps_topic)
        set_topic(pull, message);
    /* The administrator chose a pull's address. A reply's is the peer's word, so it needs a role.
     */
    const Identity *who = pull->to ? NULL : &pull->inlet.endpoint.connection->identity;
    return forward_arrive(link->foreign->bus, who, link->foreign->name, address, &pull->cache,
                          message);
}

static bool take(Pull *pull, Message *message, pn_delivery_t *delivery)
{
    Bytes id = pull->repeats
                   ? message_lookup(message, SECTION_DELIVERY_ANNOTATIONS, ANNOTATION_ID).content
                   : (Bytes){0};

    if (!(pull->repeats != NULL && repeats_has(pull->repeats, id)) && !place(pull, message))
        return false;
    if (pull->repeats != NULL) {
        WireValue batch = message_lookup(message, SECTION_DELIVERY_ANNOTATIONS, ANNOTATION_BATCH);
        repeats_note(pull->repeats, batch.natural, id);
    }
    pull->duty.failures = 0;
    inlet_accept(&pull->inlet, delivery, true);
    return true;
}

static void free_held(gpointer item)
{
    Held *held = item;
    message_unref(held->message);
    g_free(held);
}

static void on_retry(evutil_socket_t fd, short what, void *context)
{
    Pull *pull = context;
    Held *held;

    while ((held = g_queue_peek_head(&pull->held)) && take(pull, held->message, held->delivery))
        free_held(g_queue_pop_head(&pull->held));
    /* Acceptances that followed the detach would come too late, and so cause repeats. */
    if (held != NULL || (pull->doubting && pull->inlet.unanswered->len > 0))
        timer_start(pull->retry, RETRY_MILLISECONDS);
    else if (pull->doubting)
        endpoint_end(&pull->inlet.endpoint, false, NULL, NULL);
    else
        duty_recovered(&pull->duty);
}

static void on_message(Inlet *inlet, Message *message, pn_delivery_t *delivery)
{
    Pull *pull = pull_of(inlet);

    if (pull->doubting)
        return;
    if (pull->held.length == 0) {
        if (take(pull, message, delivery))
            return;
        duty_fail(&pull->duty, "the destination is full");
        timer_start(pull->retry, RETRY_MILLISECONDS);
    }
    Held *held = g_new(Held, 1);
    *held = (Held){message_ref(message), delivery};
    g_queue_push_tail(&pull->held, held);
}

/* The broker may hold a sound message and have garbled it on the way out, as Artemis can just after
 * a consumer's connection broke. Accepting would delete the sound one, so it is asked again. */
static void on_malformed(Inlet *inlet, Bytes bytes, pn_delivery_t *delivery, const GError *error)
{
    Pull *pull = pull_of(inlet);

    if (pull->second_look) {
        receiver_keep_malformed(pull->duty.link->foreign->bus, pull->to ? pull->to : pull->from,
                                bytes, error);
        inlet_accept(inlet, delivery, true);
    } else if (!pull->doubting) {
        g_autofree char *text =
            g_strconcat("a delivery is asked for again: ", error->message, NULL);
        duty_fail(&pull->duty, text);
        pull->doubting = true;
        timer_start(pull->retry, 0);
    }
}

static uint32_t on_room(Inlet *inlet)
{
    Pull *pull = pull_of(inlet);
    if (pull->held.length > 0 || pull->doubting)
        return 0;
    if (pull->to == NULL || pull->keeps_topic)
        return UINT32_MAX;
    return forward_room(pull->duty.link->foreign->bus, NULL, pull->to, &pull->cache);
}

static void on_opened(Inlet *inlet)
{
    duty_opened(&pull_of(inlet)->duty);
}

static void on_ended(Inlet *inlet, Ending ending, const pn_condition_t *why)
{
    Pull *pull = pull_of(inlet);

    g_queue_clear_full(&pull->held, free_held);
    evtimer_del(pull->retry);
    pull->second_look = pull->doubting && ending == ENDING_ORDERLY;
    pull->doubting = false;
    route_cache_clear(&pull->cache);
    if (pull->repeats != NULL)
        repeats_interrupt(pull->repeats);
    duty_ended(&pull->duty, ending, why);
}

static const InletCalls INLET_CALLS = {.message = on_message,
                                       .malformed = on_malformed,
                                       .room = on_room,
                                       .opened = on_opened,
                                       .ended = on_ended};

static void set_source(pn_terminus_t *source, const FarNode *node)
{
    pn_terminus_set_address(source, node->address);
    if (node->capability != NULL)
        terminus_add_capability(source, node->capability);
    if (node->durable) {
        pn_terminus_set_durability(source, PN_DELIVERIES);
        pn_terminus_set_expiry_policy(source, PN_EXPIRE_NEVER);
    }
    if (node->timeout > 0) {
        pn_terminus_set_expiry_policy(source, PN_EXPIRE_WITH_LINK);
        pn_terminus_set_timeout(source, node->timeout);
    }
}

static void start(Duty *duty)
{
    Pull *pull = OWNER_OF(duty, Pull, duty);
    g_auto(FarNode) source = {0};
    g_autoptr(GError) error = NULL;

    if (!kind_source(duty->link->definition, pull->from, &source, &error)) {
        duty_fail(duty, error->message);
        return;
    }
    pn_link_t *link = duty_attach(duty, &pull->inlet.endpoint, false, source.link_name);
    set_source(pn_link_source(link), &source);
    pn_terminus_set_address(pn_link_target(link), source.address);

    pull->inlet = (Inlet){0};
    inlet_bind(&pull->inlet, &INLET_CALLS, duty->link->peer->connection, link);
    pull->inlet.window = pull->repeats ? CONNECTOR_WINDOW : PULL_WINDOW;
    inlet_open(&pull->inlet);
}

static void pull_free(Duty *duty)
{
    Pull *pull = OWNER_OF(duty, Pull, duty);
    duty_clear(duty);
    g_clear_pointer(&pull->repeats, repeats_free);
    event_free(pull->retry);
    g_free(pull->reply_address);
    g_free(pull);
}

static void describe(const Duty *duty, json_t *row)
{
    const Pull *pull = OWNER_OF(duty, Pull, duty);
    json_object_update_new(row, json_pack("{ssss?}", "from", pull->from, "to", pull->to));
}

static const DutyCalls PULL_CALLS = {"pulls", start, pull_free, describe};

static bool names_whole_space(const char *text)
{
    g_auto(Address) address = {0};
    return text != NULL && address_parse(text, false, &address, NULL) &&
           address.prefix == PREFIX_TOPIC && address.name[0] == '\0';
}

/* `from` and `to` last as long as `definition`, which may be NULL. */
static void add(Link *link, Definition *definition, const char *from, const char *to)
{
    if (g_hash_table_contains(link->pulls, from))
        return;

    Pull *pull = g_new(Pull, 1);
    *pull = (Pull){.from = from,
                   .to = to,
                   .keeps_topic = names_whole_space(to),
                   .retry = evtimer_new(link->links->server->base, on_retry, pull)};
    if (link->kind->connector)
        pull->repeats = repeats_new(link->foreign->bus, link->foreign->name, from);
    duty_init(&pull->duty, &PULL_CALLS, link, g_strdup_printf("pull from '%s'", from), definition);
    g_hash_table_insert(link->pulls, g_strdup(from), &pull->duty);
}

void pull_add(Link *link, Definition *definition)
{
    add(link, definition, definition->name, definition_text(definition, "to"));
}

void pull_add_replies(Link *link)
{
    add(link, NULL, NODE_REPLIES, NULL);
}
