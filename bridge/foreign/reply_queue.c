#include "bridge/foreign/reply_queue.h"
#include "bridge/amqp/incoming_link.h"
#include "bridge/foreign/managed_link.h"
#include "busmodel/foreign/adapt.h"
#include "busmodel/foreign/forward.h"
#include "busmodel/topology/address.h"

enum { IDLE_SECONDS = 3600, REFUSED_SECONDS = 60, WINDOW = 256 };

typedef struct {
    ManagedLink managed;
    IncomingLink incoming;
    InboundRoute route;
    char *local, *remote;
    bool refused;
    char *advice; /* For `status`, once it is refused. */
    unsigned idle_seconds;
    unsigned changes; /* The link's, when this was made. */
} ReplyQueue;

static ReplyQueue *owner_of(IncomingLink *incoming)
{
    return OWNER_OF(incoming, ReplyQueue, incoming);
}

static bool is_temporary(const char *local)
{
    g_auto(Address) address = {0};
    return address_parse(local, false, &address, NULL) &&
           (address_is_temporary(&address) ||
            g_str_has_prefix(address.name, TEMPORARY_QUEUE_PREFIX));
}

static char *advise(const char *local)
{
    return g_strconcat("they cannot come back, as the broker makes no temporary queue for them; ",
                       is_temporary(local) ? "use a reply-to that lasts, " : "",
                       "make a queue on the broker, and add a pull from it to that reply-to", NULL);
}

static void on_message(IncomingLink *incoming, Message *message, Delivery *delivery)
{
    ReplyQueue *queue = owner_of(incoming);
    g_autoptr(Message) adapted = adapt_pulled(queue->managed.foreign_link->foreign, NULL, message);
    g_autoptr(GError) error = NULL;

    queue->idle_seconds = 0;
    if (forward_arrive(&queue->route, adapted, &error))
        incoming_link_accept(incoming, delivery, true);
    else if (!incoming_link_offer_again(incoming, message, delivery, error))
        delivery_settle(delivery, AMQP_RELEASED);
}

static uint32_t on_room(IncomingLink *incoming)
{
    return forward_overflow_room(&owner_of(incoming)->route, &incoming->room);
}

static void on_opened(IncomingLink *incoming, const Attach *answer)
{
    ReplyQueue *queue = owner_of(incoming);
    g_free(queue->remote);
    queue->remote = g_strdup(answer->source.address);
    queue->refused = queue->remote == NULL;
    managed_link_opened(&queue->managed);
}

static void on_ended(IncomingLink *incoming, DetachCause cause, const Condition *why)
{
    ReplyQueue *queue = owner_of(incoming);

    queue->refused = queue->remote == NULL && why != NULL;
    if (queue->refused) {
        g_autofree char *text = condition_text(why->name, why->description);
        foreign_link_fail(queue->managed.foreign_link, "%s: %s", queue->managed.label, text);
    }
    g_clear_pointer(&queue->remote, g_free);
    inbound_route_clear(&queue->route);
    /* Not attached again until a request needs it: the broker would give it another name. */
    queue->managed.link = NULL;
    queue->managed.working = false;
}

static void attach(ReplyQueue *queue)
{
    static const IncomingLinkCalls CALLS = {
        .message = on_message, .room = on_room, .opened = on_opened, .ended = on_ended};
    const ForeignBus *foreign = queue->managed.foreign_link->foreign;
    Connection *connection = managed_link_connection(&queue->managed);
    Attach attach = managed_link_attach(&queue->managed, &queue->incoming.link, false, NULL);

    attach.source = (Terminus){
        .dynamic = true, .expiry = EXPIRY_LINK_DETACH, .own_capabilities = "temporary-queue"};
    /* The requester chose the address, so the link's user needs a role there. */
    inbound_route_init(&queue->route, foreign->bus, &connection->identity, foreign->name,
                       queue->local);
    queue->route.overflows = true;
    queue->idle_seconds = 0;
    queue->incoming = (IncomingLink){0};
    incoming_link_bind(&queue->incoming, &CALLS, connection, &attach);
    queue->incoming.window = WINDOW;
    incoming_link_open(&queue->incoming);
}

static void reply_queue_free(ManagedLink *managed)
{
    ReplyQueue *queue = OWNER_OF(managed, ReplyQueue, managed);
    if (managed->link != NULL)
        amqp_link_end(managed->link, true, NULL, NULL);
    managed_link_clear(managed);
    g_free(queue->local);
    g_free(queue->advice);
    g_free(queue);
}

static void tick(ManagedLink *managed)
{
    ReplyQueue *queue = OWNER_OF(managed, ReplyQueue, managed);
    const Limits *limits = foreign_link_network(managed->foreign_link)->limits;

    queue->idle_seconds++;
    if (managed->link != NULL && !managed->working &&
        queue->idle_seconds > limits->handshake_seconds)
        queue->refused = true;
    /* A broker that can make them is asked again soon. */
    unsigned kept =
        managed->foreign_link->profile->temporary_queues ? REFUSED_SECONDS : IDLE_SECONDS;
    if (queue->refused ? queue->idle_seconds > kept
                       : managed->link == NULL || queue->idle_seconds > IDLE_SECONDS ||
                             !inbound_route_exists(&queue->route))
        reply_queue_free(managed);
}

/* A change may have added a pull. */
static bool is_wanted(const ManagedLink *managed)
{
    const ReplyQueue *queue = OWNER_OF(managed, ReplyQueue, managed);
    return !queue->refused || queue->changes == managed->foreign_link->changes;
}

static const char *obstacle(const ManagedLink *managed)
{
    return OWNER_OF(managed, ReplyQueue, managed)->advice;
}

bool reply_queue_for(ForeignLink *foreign_link, const char *local, const char **remote)
{
    static const ManagedLinkCalls CALLS = {
        .free = reply_queue_free, .tick = tick, .is_wanted = is_wanted, .obstacle = obstacle};
    /* One line in `status` stands for all of those, however many come and go. */
    g_autofree char *label = !foreign_link->profile->temporary_queues && is_temporary(local)
                                 ? g_strdup("replies for temporary destinations")
                                 : g_strdup_printf("replies for '%s'", local);
    ManagedLink *managed = managed_link_find(foreign_link, label);

    *remote = NULL;
    if (managed == NULL && foreign_link->managed_links.length >=
                               foreign_link_network(foreign_link)->limits->links / 2) {
        foreign_link_warn(foreign_link, "replies to some requests cannot come back: they have too "
                                        "many reply-to addresses (limits.links)");
        return true;
    }
    if (managed == NULL) {
        ReplyQueue *made = g_new(ReplyQueue, 1);
        *made = (ReplyQueue){.local = g_strdup(local),
                             .changes = foreign_link->changes,
                             .refused = !foreign_link->profile->temporary_queues};
        managed_link_init(managed = &made->managed, &CALLS, foreign_link, label);
    }
    ReplyQueue *queue = OWNER_OF(managed, ReplyQueue, managed);
    if (queue->refused) {
        if (queue->advice == NULL) {
            queue->advice = advise(local);
            foreign_link_fail(foreign_link, "%s: %s", label, queue->advice);
        }
        return true;
    }
    if (managed->link == NULL)
        attach(queue);
    if (queue->remote != NULL)
        queue->idle_seconds = 0;
    *remote = queue->remote;
    return queue->remote != NULL;
}
