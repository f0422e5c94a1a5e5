#include "bridge/foreign/pull.h"
#include "bridge/amqp/incoming_link.h"
#include "bridge/peer/protocol.h"
#include "busmodel/base/text.h"
#include "busmodel/foreign/adapt.h"
#include "busmodel/foreign/duplicate_filter.h"
#include "busmodel/foreign/forward.h"
#include "busmodel/foreign/remote_subscriptions.h"
#include "busmodel/migration/move.h"
#include "busmodel/routing/subscription.h"
#include "busmodel/topology/pull_route.h"

enum { REATTACH_POLL_MILLISECONDS = 50 };

typedef struct {
    ManagedLink managed;
    char *from;
    char *to;                 /* NULL for the connector's replies, which each name an address. */
    char *selector, *seen_as; /* These three as in its PullRule. */
    uint64_t move;
    bool keeps_topic;            /* `to` is a topic space. */
    bool subscribes;             /* Its source is a subscription that attaching makes. */
    DuplicateFilter *duplicates; /* From the connector. */

    IncomingLink incoming;
    InboundRoute route;
    struct event *reattach; /* Pending while nothing more is taken from this attach. */
    bool asks_again;        /* That is because a delivery was unreadable. */
    bool is_retry;          /* This attach follows such a one, so what is unreadable really is. */
} Pull;

static Pull *pull_of(IncomingLink *incoming)
{
    return OWNER_OF(incoming, Pull, incoming);
}

static const PullRule *rule_of(const Pull *pull)
{
    return g_hash_table_lookup(pull->managed.foreign_link->foreign->pulls, pull->from);
}

/* NULL if it has none, or if that has gone with its queue. */
static Move *find_move(const ForeignBus *foreign, uint64_t id)
{
    return id != 0 ? move_of(broker_queue(foreign->bus->broker, id)) : NULL;
}

static Move *move_of_pull(const Pull *pull)
{
    return find_move(pull->managed.foreign_link->foreign, pull->move);
}

static bool is_active(const ForeignBus *foreign, uint64_t move_id)
{
    const Move *move = find_move(foreign, move_id);
    return move_id == 0 || (move != NULL && move_pulls(move, foreign));
}

static bool place(Pull *pull, Message *message, GError **error)
{
    g_autofree char *seen = pull->seen_as ? annotation_text(message, ANNOTATION_SEEN) : NULL;
    if (seen != NULL && text_has_line(seen, pull->seen_as))
        return true;
    if (pull->to == NULL) {
        g_autofree char *address = annotation_text(message, ANNOTATION_TO);
        inbound_route_set_address(&pull->route, address ? address : "");
    }
    g_autoptr(Message) adapted = adapt_pulled(pull->managed.foreign_link->foreign,
                                              pull->keeps_topic ? pull->from : NULL, message);
    return pull->move ? move_take(move_of_pull(pull), adapted, error)
                      : forward_arrive(&pull->route, adapted, error);
}

/* Acceptances that followed the detach would come too late, and so cause repeats. */
static void on_reattach(evutil_socket_t fd, short what, void *context)
{
    Pull *pull = context;
    if (pull->incoming.unanswered.waiting > 0)
        timer_start(pull->reattach, REATTACH_POLL_MILLISECONDS);
    else
        amqp_link_end(&pull->incoming.link, false, NULL, NULL);
}

/* The foreign side keeps this delivery and those behind it. */
static void give_back(Pull *pull, const char *why)
{
    managed_link_fail(&pull->managed, why);
    timer_start(pull->reattach, 0);
}

static void on_message(IncomingLink *incoming, Message *message, Delivery *delivery)
{
    Pull *pull = pull_of(incoming);
    DuplicateFilter *duplicates = pull->duplicates;
    g_autoptr(GError) error = NULL;

    if (evtimer_pending(pull->reattach, NULL) ||
        !is_active(pull->managed.foreign_link->foreign, pull->move))
        return;
    Bytes id = duplicates
                   ? message_lookup(message, SECTION_DELIVERY_ANNOTATIONS, ANNOTATION_ID).content
                   : (Bytes){0};
    if (duplicates != NULL && duplicate_filter_has(duplicates, id)) {
        forward_note_repeat(&pull->route, message);
    } else if (!place(pull, message, &error)) {
        if (!incoming_link_offer_again(incoming, message, delivery, error))
            give_back(pull, error->message);
        return;
    }
    if (duplicates != NULL) {
        WireValue batch = message_lookup(message, SECTION_DELIVERY_ANNOTATIONS, ANNOTATION_BATCH);
        duplicate_filter_add(duplicates, batch.natural, id);
    }
    pull->managed.failures = 0;
    incoming_link_accept(incoming, delivery, true);
}

/* The broker may hold a sound message and have garbled it on the way out, as Artemis can just after
 * a consumer's connection broke. Accepting would delete the sound one, so it is asked again. */
static void on_malformed(IncomingLink *incoming, Message *wrapped, Delivery *delivery,
                         const GError *error)
{
    Pull *pull = pull_of(incoming);

    if (evtimer_pending(pull->reattach, NULL))
        return;
    if (pull->is_retry) {
        forward_malformed(&pull->route, wrapped, error);
        incoming_link_accept(incoming, delivery, true);
        return;
    }
    g_autofree char *text = g_strconcat("a delivery is asked for again: ", error->message, NULL);
    pull->asks_again = true;
    give_back(pull, text);
}

static uint32_t on_room(IncomingLink *incoming)
{
    Pull *pull = pull_of(incoming);
    if (evtimer_pending(pull->reattach, NULL) ||
        !is_active(pull->managed.foreign_link->foreign, pull->move))
        return 0;
    if (pull->selector != NULL && !pull->managed.working)
        return 0; /* Until the answer shows that the selector is understood. */
    if (pull->move != 0)
        return move_room(move_of_pull(pull), &incoming->room);
    uint32_t room = pull->to == NULL || pull->keeps_topic
                        ? forward_overflow_room(&pull->route, &incoming->room)
                        : forward_room(&pull->route, &incoming->room);
    if (room == 0 && pull->managed.error == NULL && pull->route.overflowed != 0)
        managed_link_fail(&pull->managed, "the destination is full");
    else if (room > 0 && pull->managed.working)
        managed_link_recovered(&pull->managed);
    return room;
}

static void update_drain(Pull *pull)
{
    const Move *move = move_of_pull(pull);
    if (move != NULL && pull->managed.working)
        incoming_link_set_drain(&pull->incoming,
                                move_awaits_drain(move, pull->managed.foreign_link->foreign));
}

static void on_drained(IncomingLink *incoming)
{
    Pull *pull = pull_of(incoming);
    if (move_of_pull(pull) != NULL && !evtimer_pending(pull->reattach, NULL))
        move_drained(move_of_pull(pull), pull->managed.foreign_link->foreign);
    update_drain(pull);
}

static void on_opened(IncomingLink *incoming, const Attach *answer)
{
    Pull *pull = pull_of(incoming);
    WireItems filters = wire_items(&answer->source.filter);
    if (pull->selector != NULL &&
        (answer->source.filter.type != WIRE_MAP || !wire_items_next(&filters, &(WireValue){0}))) {
        give_back(pull, "the foreign side does not apply selectors to this source");
        return;
    }
    managed_link_opened(&pull->managed);
    managed_link_recovered(&pull->managed);
    update_drain(pull);
    if (pull->subscribes)
        remote_subscription_note(pull->managed.foreign_link->foreign, REMOTE_PULL, pull->from);
}

static void on_ended(IncomingLink *incoming, DetachCause cause, const Condition *why)
{
    Pull *pull = pull_of(incoming);

    evtimer_del(pull->reattach);
    pull->is_retry = pull->asks_again && cause == DETACH_ORDERLY;
    pull->asks_again = false;
    inbound_route_clear(&pull->route);
    if (pull->duplicates != NULL)
        duplicate_filter_interrupt(pull->duplicates);
    managed_link_ended(&pull->managed, cause, why);
}

void pull_set_source(Attach *attach, const RemoteTerminus *source)
{
    attach->source = (Terminus){.address = source->address,
                                .own_capabilities = source->capability,
                                .durable = source->durable ? DURABLE_UNSETTLED_STATE : 0,
                                .expiry = source->durable       ? EXPIRY_NEVER
                                          : source->timeout > 0 ? EXPIRY_LINK_DETACH
                                                                : EXPIRY_SESSION_END,
                                .timeout = source->timeout};
    attach->target.address = source->address;
}

static void put_properties(Pull *pull)
{
    const ForeignBus *foreign = pull->managed.foreign_link->foreign;
    const Queue *moved = pull->move ? broker_queue(foreign->bus->broker, pull->move) : NULL;
    WireMap *properties = &pull->incoming.link.properties;

    if (foreign->cluster != NULL)
        property_put_count(properties, KEY_CLUSTERED, 1);
    if (moved != NULL && move_of(moved)->phase == MOVE_REQUEUING)
        property_put_count(properties, KEY_REQUEUE, move_of(moved)->return_id);
    if (moved != NULL && moved->subscription != NULL) {
        property_put_text(properties, KEY_CLIENT_ID, moved->subscription->client);
        property_put_text(properties, KEY_SUBSCRIPTION, moved->subscription->name);
    }
}

static void start(ManagedLink *managed)
{
    static const IncomingLinkCalls CALLS = {.message = on_message,
                                            .malformed = on_malformed,
                                            .room = on_room,
                                            .drained = on_drained,
                                            .opened = on_opened,
                                            .ended = on_ended};
    Pull *pull = OWNER_OF(managed, Pull, managed);
    const ForeignBus *foreign = managed->foreign_link->foreign;
    Connection *connection = managed_link_connection(managed);
    g_auto(RemoteTerminus) source = {0};
    g_autoptr(GError) error = NULL;

    const PullRule *rule = rule_of(pull);
    g_auto(WireMap) filter = {0};

    if (!is_active(foreign, pull->move))
        return;
    if (foreign->profile->connector && managed->foreign_link->peer->engine == NULL &&
        (pull->selector || pull->seen_as || pull->move)) {
        managed_link_fail(managed, "the connector is too old for this; upgrade it");
        return;
    }
    if (!remote_source(foreign->definition, rule && rule->source ? rule->source : pull->from,
                       &source, &error)) {
        managed_link_fail(managed, error->message);
        return;
    }
    Attach attach = managed_link_attach(managed, &pull->incoming.link, false, source.link_name);
    pull_set_source(&attach, &source);
    if (pull->selector != NULL) {
        filter_put_selector(&filter, pull->selector);
        attach.source.filter = wire_map_value(&filter);
    }
    pull->subscribes = source.subscribes && pull->move == 0;

    /* The administrator chose a pull's address. The peer chooses a reply's, so that needs a role.
     */
    inbound_route_init(&pull->route, foreign->bus, pull->to ? NULL : &connection->identity,
                       foreign->name, pull->to ? pull->to : pull->from);
    /* Handing a message back counts as a failure over there, and keeping it lets its lock expire.
     */
    pull->route.overflows = true;
    pull->incoming = (IncomingLink){0};
    incoming_link_bind(&pull->incoming, &CALLS, connection, &attach);
    pull->incoming.window = foreign->profile->pull_window;
    put_properties(pull);
    incoming_link_open(&pull->incoming);
}

static void pull_free(ManagedLink *managed)
{
    Pull *pull = OWNER_OF(managed, Pull, managed);
    managed_link_clear(managed);
    g_clear_pointer(&pull->duplicates, duplicate_filter_free);
    event_free(pull->reattach);
    g_free(pull->from);
    g_free(pull->to);
    g_free(pull->selector);
    g_free(pull->seen_as);
    g_free(pull);
}

static bool is_wanted(const ManagedLink *managed)
{
    const Pull *pull = OWNER_OF(managed, Pull, managed);
    const PullRule *rule = rule_of(pull);
    if (rule == NULL)
        return pull->to == NULL;
    return g_strcmp0(pull->to, rule->to) == 0 && g_strcmp0(pull->selector, rule->selector) == 0 &&
           g_strcmp0(pull->seen_as, rule->seen_as) == 0 && pull->move == rule->move &&
           is_active(managed->foreign_link->foreign, pull->move);
}

static void describe(const ManagedLink *managed, json_t *row)
{
    const Pull *pull = OWNER_OF(managed, Pull, managed);
    json_object_update_new(row, json_pack("{ssss?}", "from", pull->from, "to", pull->to));
}

static void add(ForeignLink *foreign_link, const PullRule *rule)
{
    const char *from = rule->from, *to = rule->to;
    static const ManagedLinkCalls CALLS = {.start = start,
                                           .free = pull_free,
                                           .is_wanted = is_wanted,

                                           .group = "pulls",
                                           .describe = describe};
    g_autofree char *label = g_strdup_printf("pull from '%s'", from);
    ManagedLink *existing = managed_link_find(foreign_link, label);
    if (existing != NULL)
        update_drain(OWNER_OF(existing, Pull, managed));
    if (existing != NULL || !is_active(foreign_link->foreign, rule->move))
        return;

    Pull *pull = g_new(Pull, 1);
    *pull = (Pull){.from = g_strdup(from),
                   .to = g_strdup(to),
                   .selector = g_strdup(rule->selector),
                   .seen_as = g_strdup(rule->seen_as),
                   .move = rule->move,
                   .keeps_topic = rule->source != NULL || pull_keeps_topic(to),
                   .reattach =
                       evtimer_new(foreign_link_network(foreign_link)->base, on_reattach, pull)};
    if (foreign_link->profile->connector)
        pull->duplicates =
            duplicate_filter_new(foreign_link->foreign->bus, foreign_link->foreign->key, from);
    managed_link_init(&pull->managed, &CALLS, foreign_link, label);
    pull->managed.subject = pull->from;
}

void pulls_add(ForeignLink *foreign_link)
{
    if (foreign_link->profile->connector)
        add(foreign_link, &(PullRule){.from = SOURCE_REPLIES});
    EACH_VALUE (PullRule, rule, foreign_link->foreign->pulls)
        add(foreign_link, rule);
}
