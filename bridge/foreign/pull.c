#include "bridge/foreign/pull.h"
#include "bridge/amqp/incoming_link.h"
#include "bridge/foreign/protocol.h"
#include "bridge/foreign/receiver.h"
#include "busmodel/foreign/duplicate_filter.h"
#include "busmodel/routing/dead_letter.h"

enum { PULL_WINDOW = 2048, CONNECTOR_WINDOW = 2 * FILTER_TRANSACTION_IDS, RETRY_MILLISECONDS = 50 };

/* A delivery that found its destination full, or is behind one. Handing it back would count as a
 * failure over there. */
typedef struct {
    Message *message;
    Delivery *delivery;
} WaitingDelivery;

typedef struct {
    ManagedLink managed;
    const char *from;
    const char *to;              /* NULL for replies. */
    bool keeps_topic;            /* `to` is a topic space, and leaves the topic to each message. */
    DuplicateFilter *duplicates; /* From the connector. */

    IncomingLink incoming;
    char *reply_address; /* The one that `cache` is for. */
    RouteCache cache;
    GQueue waiting;
    struct event *retry;
    bool
        retrying_malformed; /* A delivery was unreadable. Nothing more is taken from this attach. */
    bool is_retry;          /* This attach follows such a one, so what is unreadable really is. */
} Pull;

static Pull *pull_of(IncomingLink *incoming)
{
    return OWNER_OF(incoming, Pull, incoming);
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
    message_envelope_set(message, ENVELOPE_TOPIC, topic);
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
    const ForeignLink *foreign_link = pull->managed.foreign_link;
    const char *address = address_of(pull, message);
    g_autofree char *failure =
        pull->duplicates ? annotation_text(message, ANNOTATION_FAILURE) : NULL;

    if (failure != NULL) {
        dead_letter_message(foreign_link->foreign->bus, message, address, NULL, REASON_GENERAL,
                            failure);
        return true;
    }
    if (pull->keeps_topic)
        set_topic(pull, message);
    /* The administrator chose a pull's address. A reply's is the peer's word, so it needs a role.
     */
    const Identity *who = pull->to ? NULL : &pull->incoming.link.connection->identity;
    return forward_arrive(foreign_link->foreign->bus, who, foreign_link->foreign->name, address,
                          &pull->cache, message, NULL);
}

static bool take(Pull *pull, Message *message, Delivery *delivery)
{
    Bytes id = pull->duplicates
                   ? message_lookup(message, SECTION_DELIVERY_ANNOTATIONS, ANNOTATION_ID).content
                   : (Bytes){0};

    if (!(pull->duplicates != NULL && duplicate_filter_has(pull->duplicates, id)) &&
        !place(pull, message))
        return false;
    if (pull->duplicates != NULL) {
        WireValue batch = message_lookup(message, SECTION_DELIVERY_ANNOTATIONS, ANNOTATION_BATCH);
        duplicate_filter_add(pull->duplicates, batch.natural, id);
    }
    pull->managed.failures = 0;
    incoming_link_accept(&pull->incoming, delivery, true);
    return true;
}

static void free_waiting(gpointer item)
{
    WaitingDelivery *waiting = item;
    message_unref(waiting->message);
    g_free(waiting);
}

static void on_retry(evutil_socket_t fd, short what, void *context)
{
    Pull *pull = context;
    WaitingDelivery *waiting;

    while ((waiting = g_queue_peek_head(&pull->waiting)) &&
           take(pull, waiting->message, waiting->delivery))
        free_waiting(g_queue_pop_head(&pull->waiting));
    /* Acceptances that followed the detach would come too late, and so cause repeats. */
    if (waiting != NULL || (pull->retrying_malformed && pull->incoming.unanswered.waiting > 0))
        timer_start(pull->retry, RETRY_MILLISECONDS);
    else if (pull->retrying_malformed)
        amqp_link_end(&pull->incoming.link, false, NULL, NULL);
    else
        managed_link_recovered(&pull->managed);
}

static void on_message(IncomingLink *incoming, Message *message, Delivery *delivery)
{
    Pull *pull = pull_of(incoming);

    if (pull->retrying_malformed)
        return;
    if (pull->waiting.length == 0) {
        if (take(pull, message, delivery))
            return;
        managed_link_fail(&pull->managed, "the destination is full");
        timer_start(pull->retry, RETRY_MILLISECONDS);
    }
    WaitingDelivery *waiting = g_new(WaitingDelivery, 1);
    *waiting = (WaitingDelivery){message_ref(message), delivery};
    g_queue_push_tail(&pull->waiting, waiting);
}

/* The broker may hold a sound message and have garbled it on the way out, as Artemis can just after
 * a consumer's connection broke. Accepting would delete the sound one, so it is asked again. */
static void on_malformed(IncomingLink *incoming, Bytes bytes, Delivery *delivery,
                         const GError *error)
{
    Pull *pull = pull_of(incoming);

    if (pull->is_retry) {
        receiver_keep_malformed(pull->managed.foreign_link->foreign->bus,
                                pull->to ? pull->to : pull->from, bytes, error);
        incoming_link_accept(incoming, delivery, true);
    } else if (!pull->retrying_malformed) {
        g_autofree char *text =
            g_strconcat("a delivery is asked for again: ", error->message, NULL);
        managed_link_fail(&pull->managed, text);
        pull->retrying_malformed = true;
        timer_start(pull->retry, 0);
    }
}

static uint32_t on_room(IncomingLink *incoming)
{
    Pull *pull = pull_of(incoming);
    if (pull->waiting.length > 0 || pull->retrying_malformed)
        return 0;
    if (pull->to == NULL || pull->keeps_topic)
        return UINT32_MAX;
    return forward_room(pull->managed.foreign_link->foreign->bus, NULL, pull->to, &pull->cache);
}

static void on_opened(IncomingLink *incoming, const Attach *answer)
{
    managed_link_opened(&pull_of(incoming)->managed);
}

static void on_ended(IncomingLink *incoming, DetachCause cause, const Condition *why)
{
    Pull *pull = pull_of(incoming);

    g_queue_clear_full(&pull->waiting, free_waiting);
    evtimer_del(pull->retry);
    pull->is_retry = pull->retrying_malformed && cause == DETACH_ORDERLY;
    pull->retrying_malformed = false;
    route_cache_clear(&pull->cache);
    if (pull->duplicates != NULL)
        duplicate_filter_interrupt(pull->duplicates);
    managed_link_ended(&pull->managed, cause, why);
}

static const IncomingLinkCalls INCOMING_CALLS = {.message = on_message,
                                                 .malformed = on_malformed,
                                                 .room = on_room,
                                                 .opened = on_opened,
                                                 .ended = on_ended};

static Terminus source_of(const RemoteTerminus *node)
{
    return (Terminus){.address = node->address,
                      .durable = node->durable ? DURABLE_UNSETTLED_STATE : 0,
                      .expiry = node->timeout > 0 ? EXPIRY_LINK_DETACH
                                : node->durable   ? EXPIRY_NEVER
                                                  : EXPIRY_SESSION_END,
                      .timeout = node->timeout,
                      .own_capabilities = node->capability};
}

static void start(ManagedLink *managed)
{
    Pull *pull = OWNER_OF(managed, Pull, managed);
    g_auto(RemoteTerminus) source = {0};
    g_autoptr(GError) error = NULL;

    if (!profile_source(managed->foreign_link->definition, pull->from, &source, &error)) {
        managed_link_fail(managed, error->message);
        return;
    }
    Attach attach = managed_link_attach(managed, &pull->incoming.link, false, source.link_name);
    attach.source = source_of(&source);
    attach.target.address = source.address;

    pull->incoming = (IncomingLink){0};
    incoming_link_bind(&pull->incoming, &INCOMING_CALLS, managed->foreign_link->peer->connection,
                       &attach);
    pull->incoming.window = pull->duplicates ? CONNECTOR_WINDOW : PULL_WINDOW;
    incoming_link_open(&pull->incoming);
}

static void pull_free(ManagedLink *managed)
{
    Pull *pull = OWNER_OF(managed, Pull, managed);
    managed_link_clear(managed);
    g_clear_pointer(&pull->duplicates, duplicate_filter_free);
    event_free(pull->retry);
    g_free(pull->reply_address);
    g_free(pull);
}

static void describe(const ManagedLink *managed, json_t *row)
{
    const Pull *pull = OWNER_OF(managed, Pull, managed);
    json_object_update_new(row, json_pack("{ssss?}", "from", pull->from, "to", pull->to));
}

static const ManagedLinkCalls PULL_CALLS = {"pulls", start, pull_free, describe};

static bool names_whole_space(const char *text)
{
    g_auto(Address) address = {0};
    return text != NULL && address_parse(text, false, &address, NULL) &&
           address.prefix == PREFIX_TOPIC && address.name[0] == '\0';
}

/* `from` and `to` last as long as `definition`, which may be NULL. */
static void add(ForeignLink *foreign_link, Definition *definition, const char *from, const char *to)
{
    if (g_hash_table_contains(foreign_link->pulls, from))
        return;

    Pull *pull = g_new(Pull, 1);
    *pull =
        (Pull){.from = from,
               .to = to,
               .keeps_topic = names_whole_space(to),
               .retry = evtimer_new(foreign_link->foreign_links->network->base, on_retry, pull)};
    if (foreign_link->profile->connector)
        pull->duplicates =
            duplicate_filter_new(foreign_link->foreign->bus, foreign_link->foreign->name, from);
    managed_link_init(&pull->managed, &PULL_CALLS, foreign_link,
                      g_strdup_printf("pull from '%s'", from), definition);
    g_hash_table_insert(foreign_link->pulls, g_strdup(from), &pull->managed);
}

void pull_add(ForeignLink *foreign_link, Definition *definition)
{
    add(foreign_link, definition, definition->name, definition_text(definition, "to"));
}

void pull_add_replies(ForeignLink *foreign_link)
{
    add(foreign_link, NULL, NODE_REPLIES, NULL);
}
