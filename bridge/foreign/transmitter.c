#include "bridge/foreign/transmitter.h"

enum { IDLE_TICKS = 4, SHARE_TICKS = 2, YIELDS_MAX = 5 };

void transmitter_init(Transmitter *transmitter, const ManagedLinkCalls *calls,
                      ForeignLink *foreign_link, TransmissionQueue *xmitq)
{
    g_autofree char *label = g_strdup_printf("transmission queue '%s'", xmitq->address);

    *transmitter = (Transmitter){.xmitq = xmitq};
    xmitq->transmitter = transmitter;
    managed_link_init(&transmitter->managed, calls, foreign_link, label);
    transmitter->managed.subject = xmitq->address;
}

/* Past its limit of links the foreign side would close the connection, each time again. Ours stands
 * in for that limit, with room left for the foreign side's own transmission queues. */
static bool is_crowded(const ForeignLink *foreign_link)
{
    return foreign_link->xmitqs_attached >=
           MAX(foreign_link_network(foreign_link)->limits->links / 4, 1);
}

static void set_counted(Transmitter *transmitter, bool counted)
{
    transmitter->managed.foreign_link->xmitqs_attached += counted - transmitter->counted;
    transmitter->counted = counted;
}

static void start_next_queued(ForeignLink *foreign_link)
{
    Transmitter *next = g_queue_peek_head(&foreign_link->xmitqs_queued);
    if (next == NULL || is_crowded(foreign_link))
        return;
    list_leave(&foreign_link->xmitqs_queued, &next->queued_node);
    set_counted(next, true);
    managed_link_start_soon(&next->managed);
}

void transmitter_clear(Transmitter *transmitter)
{
    list_leave(&transmitter->managed.foreign_link->xmitqs_queued, &transmitter->queued_node);
    managed_link_clear(&transmitter->managed);
    set_counted(transmitter, false);
    transmitter->xmitq->transmitter = NULL;
}

bool transmitter_attach(Transmitter *transmitter, const OutgoingLinkCalls *calls,
                        const RemoteTerminus *target)
{
    ManagedLink *managed = &transmitter->managed;
    ForeignLink *foreign_link = managed->foreign_link;
    OutgoingLink *outgoing = &transmitter->sender.outgoing;
    g_autoptr(GError) error = NULL;

    if (!transmitter->counted && is_crowded(foreign_link)) {
        list_join(&foreign_link->xmitqs_queued, &transmitter->queued_node, transmitter);
        return false;
    }
    list_leave(&foreign_link->xmitqs_queued, &transmitter->queued_node);
    Attach attach = managed_link_attach(managed, &outgoing->link, true, target->link_name);
    attach.source.address = foreign_link->foreign->bus->name;
    attach.target.address = target->address;
    attach.target.own_capabilities = target->capability;

    sender_bind(&transmitter->sender, calls, managed_link_connection(managed), &attach);
    outgoing->consumer.label = managed->label;
    set_counted(transmitter, true);
    transmitter->attached_ticks = 0;
    if (outgoing_link_start(outgoing, transmitter->xmitq->queue, NULL, &error))
        return true;
    managed_link_fail(managed, error->message);
    amqp_link_end(&outgoing->link, false, NULL, NULL);
    return false;
}

void transmitter_ended(Transmitter *transmitter, DetachCause cause, const Condition *why)
{
    sender_clear(&transmitter->sender);
    set_counted(transmitter, false);
    start_next_queued(transmitter->managed.foreign_link);
    managed_link_ended(&transmitter->managed, cause, why);
}

/* A blocked one detaches for those that wait. The longer it stays blocked, the later it comes back.
 */
static void make_way(Transmitter *transmitter)
{
    uint64_t dequeued = transmitter->xmitq->queue->dequeued;

    transmitter->yields =
        dequeued == transmitter->dequeued ? MIN(transmitter->yields + 1, YIELDS_MAX) : 0;
    transmitter->dequeued = dequeued;
    amqp_link_end(transmitter->managed.link, false, NULL, NULL);
    timer_start(transmitter->managed.timer, 1000L << transmitter->yields);
}

bool transmitter_tick(Transmitter *transmitter)
{
    ForeignLink *foreign_link = transmitter->managed.foreign_link;
    const Queue *queue = transmitter->xmitq->queue;
    bool others_wait = foreign_link->xmitqs_queued.length > 0;
    bool idle = queue_depth(queue) == 0 && queue->enqueued == transmitter->enqueued;

    transmitter->enqueued = queue->enqueued;
    transmitter->idle_ticks = idle ? transmitter->idle_ticks + 1 : 0;
    start_next_queued(foreign_link);
    if (queue_depth(queue) == 0)
        return transmitter->idle_ticks >= IDLE_TICKS || (others_wait && is_crowded(foreign_link));

    if (transmitter->managed.link != NULL && ++transmitter->attached_ticks > SHARE_TICKS &&
        others_wait && transmitter->sender.in_flight == 0)
        make_way(transmitter);
    return false;
}

void transmitter_retire(Transmitter *transmitter)
{
    TransmissionQueue *xmitq = transmitter->xmitq;
    if (transmitter->managed.link != NULL)
        amqp_link_end(transmitter->managed.link, true, NULL, NULL);
    transmitter->managed.calls->free(&transmitter->managed);
    xmitq_delete(xmitq);
}

const char *transmitter_obstacle(const ManagedLink *managed)
{
    const Transmitter *transmitter = OWNER_OF(managed, Transmitter, managed);

    if (managed->working && queue_depth(transmitter->xmitq->queue) > 0 &&
        transmitter->sender.in_flight == 0 && amqp_link_credit(managed->link) == 0)
        return "the foreign side has no room for more";
    if (!xmitq_is_stalled(transmitter->xmitq))
        return NULL;
    if (managed->link == NULL &&
        (transmitter->queued_node.data != NULL || transmitter->attached_ticks > SHARE_TICKS))
        return "it waits for one of the links that limits.links allows";
    if (managed->link == NULL)
        return "the foreign side detaches it, and gives no reason";
    if (!managed->working)
        return "the foreign side has not answered the attach";
    return transmitter->sender.in_flight > 0
               ? "the foreign side has not answered the messages that were sent"
               : "its next message is held by a transaction, or cannot be read";
}
