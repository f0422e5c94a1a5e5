#include "bridge/foreign/pull.h"
#include "bridge/amqp/incoming_link.h"
#include "bridge/peer/protocol.h"
#include "busmodel/foreign/adapt.h"
#include "busmodel/foreign/duplicate_filter.h"
#include "busmodel/foreign/forward.h"
#include "busmodel/foreign/remote_subscriptions.h"
#include "busmodel/topology/pull_route.h"

enum { REATTACH_POLL_MILLISECONDS = 50 };

typedef struct {
    ManagedLink managed;
    char *from;
    char *to;                    /* NULL for the connector's replies, which each name an address. */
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

static bool place(Pull *pull, Message *message, GError **error)
{
    if (pull->to == NULL) {
        g_autofree char *address = annotation_text(message, ANNOTATION_TO);
        inbound_route_set_address(&pull->route, address ? address : "");
    }
    g_autoptr(Message) adapted = adapt_pulled(pull->managed.foreign_link->foreign,
                                              pull->keeps_topic ? pull->from : NULL, message);
    return forward_arrive(&pull->route, adapted, error);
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

    if (evtimer_pending(pull->reattach, NULL))
        return;
    Bytes id = duplicates
                   ? message_lookup(message, SECTION_DELIVERY_ANNOTATIONS, ANNOTATION_ID).content
                   : (Bytes){0};
    if (!(duplicates && duplicate_filter_has(duplicates, id)) && !place(pull, message, &error)) {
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
static void on_malformed(IncomingLink *incoming, Bytes bytes, Delivery *delivery,
                         const GError *error)
{
    Pull *pull = pull_of(incoming);

    if (evtimer_pending(pull->reattach, NULL))
        return;
    if (pull->is_retry) {
        forward_malformed(&pull->route, bytes, error);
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
    if (evtimer_pending(pull->reattach, NULL))
        return 0;
    /* Where messages go to many destinations, one that is full must not stop the others. */
    if (pull->to == NULL || pull->keeps_topic)
        return UINT32_MAX;

    uint32_t room = forward_room(&pull->route, &incoming->room);
    if (room == 0 && pull->managed.error == NULL && pull->route.overflowed != 0)
        managed_link_fail(&pull->managed, "the destination is full");
    else if (room > 0 && pull->managed.working)
        managed_link_recovered(&pull->managed);
    return room;
}

static void on_opened(IncomingLink *incoming, const Attach *answer)
{
    Pull *pull = pull_of(incoming);
    managed_link_opened(&pull->managed);
    managed_link_recovered(&pull->managed);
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

static void start(ManagedLink *managed)
{
    static const IncomingLinkCalls CALLS = {.message = on_message,
                                            .malformed = on_malformed,
                                            .room = on_room,
                                            .opened = on_opened,
                                            .ended = on_ended};
    Pull *pull = OWNER_OF(managed, Pull, managed);
    const ForeignBus *foreign = managed->foreign_link->foreign;
    Connection *connection = managed_link_connection(managed);
    g_auto(RemoteTerminus) source = {0};
    g_autoptr(GError) error = NULL;

    if (!remote_source(foreign->definition, pull->from, &source, &error)) {
        managed_link_fail(managed, error->message);
        return;
    }
    Attach attach = managed_link_attach(managed, &pull->incoming.link, false, source.link_name);
    pull_set_source(&attach, &source);
    pull->subscribes = source.subscribes;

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
    g_free(pull);
}

static bool is_wanted(const ManagedLink *managed)
{
    const Pull *pull = OWNER_OF(managed, Pull, managed);
    const PullRule *rule = g_hash_table_lookup(managed->foreign_link->foreign->pulls, pull->from);
    return g_strcmp0(pull->to, rule ? rule->to : NULL) == 0;
}

static void describe(const ManagedLink *managed, json_t *row)
{
    const Pull *pull = OWNER_OF(managed, Pull, managed);
    json_object_update_new(row, json_pack("{ssss?}", "from", pull->from, "to", pull->to));
}

static void add(ForeignLink *foreign_link, const char *from, const char *to)
{
    static const ManagedLinkCalls CALLS = {.start = start,
                                           .free = pull_free,
                                           .is_wanted = is_wanted,
                                           .group = "pulls",
                                           .describe = describe};
    g_autofree char *label = g_strdup_printf("pull from '%s'", from);
    if (managed_link_find(foreign_link, label) != NULL)
        return;

    Pull *pull = g_new(Pull, 1);
    *pull = (Pull){.from = g_strdup(from),
                   .to = g_strdup(to),
                   .keeps_topic = pull_keeps_topic(to),
                   .reattach =
                       evtimer_new(foreign_link_network(foreign_link)->base, on_reattach, pull)};
    if (foreign_link->profile->connector)
        pull->duplicates =
            duplicate_filter_new(foreign_link->foreign->bus, foreign_link->foreign->name, from);
    managed_link_init(&pull->managed, &CALLS, foreign_link, label);
}

void pulls_add(ForeignLink *foreign_link)
{
    if (foreign_link->profile->connector)
        add(foreign_link, SOURCE_REPLIES, NULL);
    EACH_VALUE (PullRule, rule, foreign_link->foreign->pulls)
        add(foreign_link, rule->from, rule->to);
}
