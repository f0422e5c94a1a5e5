#include "bridge/foreign/transmitter.h"
#include "bridge/foreign/protocol.h"

enum { IDLE_SWEEPS = 4 };

static Transmitter *transmitter_of(OutgoingLink *outgoing)
{
    return OWNER_OF(outgoing, Transmitter, sender.outgoing);
}

/* Only before the connection's first delivery are both ends' counts at rest. */
static void compare_counts(Transmitter *transmitter, const WireValue *properties)
{
    ForeignLink *foreign_link = transmitter->managed.foreign_link;
    LinkCounts ours = counters_read(&transmitter->counters), theirs;

    if (foreign_link->peer->compared || !property_count(properties, KEY_TAKEN, &theirs.taken) ||
        !property_count(properties, KEY_CLOSED, &theirs.closed))
        return;
    foreign_link->peer->compared = true;

    if (theirs.closed > foreign_link->xmitqs_closed)
        foreign_link_warn(foreign_link, OWN_STORE_RESTORED);
    if (theirs.taken < ours.taken) {
        g_autofree char *text = g_strdup_printf(
            "the far bus's store was replaced or restored: it lacks at least %" G_GUINT64_FORMAT
            " messages that it had accepted",
            ours.taken - theirs.taken);
        foreign_link_warn(foreign_link, text);
    }
    counters_write(&transmitter->counters,
                   (LinkCounts){.taken = theirs.taken, .closed = ours.closed});
}

static void on_opened(OutgoingLink *outgoing, const Attach *answer)
{
    Transmitter *transmitter = transmitter_of(outgoing);
    HighWaterMark marks[PRIORITY_LEVELS];

    if (!property_marks(&answer->properties, marks)) {
        const char *why = "the receiver's attach has no valid " KEY_MARKS;
        managed_link_fail(&transmitter->managed, why);
        amqp_link_end(&outgoing->link, false, "amqp:invalid-field", why);
        return;
    }
    managed_link_opened(&transmitter->managed);
    compare_counts(transmitter, &answer->properties);
    if (!sender_resume(&transmitter->sender, marks))
        foreign_link_warn(transmitter->managed.foreign_link, OWN_STORE_RESTORED);
}

static void on_disposition(OutgoingLink *outgoing, Entry *entry, const Disposition *disposition)
{
    Transmitter *transmitter = transmitter_of(outgoing);
    if (sender_disposition_once_only(&transmitter->sender, entry, disposition)) {
        transmitter->managed.failures = 0;
        counters_count_taken(&transmitter->counters);
    }
}

void transmitter_ended(Transmitter *transmitter, DetachCause cause, const Condition *why)
{
    sender_clear(&transmitter->sender);
    transmitter->managed.foreign_link->xmitqs_attached--;
    managed_link_ended(&transmitter->managed, cause, why);
}

static void on_ended(OutgoingLink *outgoing, DetachCause cause, const Condition *why,
                     GError **error)
{
    Transmitter *transmitter = transmitter_of(outgoing);
    counters_clear(&transmitter->counters);
    waiter_cancel(&transmitter->closing);
    transmitter_ended(transmitter, cause, why);
}

static const OutgoingLinkCalls ONCE_ONLY_CALLS = {.prepare = sender_prepare_once_only,
                                                  .disposition = on_disposition,
                                                  .opened = on_opened,
                                                  .ended = on_ended};

bool transmitter_attach(Transmitter *transmitter, const OutgoingLinkCalls *calls,
                        const RemoteTerminus *target)
{
    ManagedLink *managed = &transmitter->managed;
    OutgoingLink *outgoing = &transmitter->sender.outgoing;
    Attach attach = managed_link_attach(managed, &outgoing->link, true, target->link_name);
    g_autoptr(GError) error = NULL;

    attach.source.address = managed->foreign_link->foreign->bus->name;
    attach.target.address = target->address;
    attach.target.own_capabilities = target->capability;

    sender_bind(&transmitter->sender, calls, managed->foreign_link->peer->connection, &attach,
                managed->foreign_link->profile->max_window);
    outgoing->consumer.label = managed->label;
    managed->foreign_link->xmitqs_attached++;
    if (outgoing_link_start(outgoing, transmitter->xmitq->queue, NULL, &error))
        return true;
    managed_link_fail(managed, error->message);
    amqp_link_end(&outgoing->link, false, NULL, NULL);
    return false;
}

static void start_once_only(Transmitter *transmitter)
{
    const TransmissionQueue *xmitq = transmitter->xmitq;
    const ForeignLink *owner = transmitter->managed.foreign_link;
    RemoteTerminus target = {.address = xmitq->address,
                             .capability = xmitq->is_topic ? "topic" : "queue"};
    if (!transmitter_attach(transmitter, &ONCE_ONLY_CALLS, &target))
        return;

    counters_init(&transmitter->counters, owner->foreign->bus, owner->foreign->name,
                  COUNTER_SENDER);
    WireMap *properties = &transmitter->sender.outgoing.link.properties;
    property_put_text(properties, KEY_INCARNATION,
                      broker_incarnation(owner->foreign_links->network->broker));
    property_put_text(properties, KEY_NAME, xmitq->target_name);
    property_put_text(properties, KEY_BUS, xmitq->target_bus);
    property_put_count(properties, KEY_CLOSED, owner->xmitqs_closed);
    amqp_link_open(&transmitter->sender.outgoing.link);
}

/* Past its limit of links the foreign side would close the connection, each time again. Ours stands
 * in for that limit, with room left for the foreign side's own transmission queues. */
static bool is_crowded(const ForeignLink *foreign_link)
{
    return foreign_link->xmitqs_attached >=
           MAX(broker_limits(foreign_link->foreign_links->network->broker)->links / 4, 1);
}

static void start(ManagedLink *managed)
{
    Transmitter *transmitter = OWNER_OF(managed, Transmitter, managed);
    if (is_crowded(managed->foreign_link))
        managed_link_retry(managed);
    else if (managed->foreign_link->profile->link_protocol)
        start_once_only(transmitter);
    else
        push_start(transmitter);
}

static void transmitter_free(ManagedLink *managed)
{
    Transmitter *transmitter = OWNER_OF(managed, Transmitter, managed);
    managed_link_clear(managed);
    transmitter->xmitq->transmitter = NULL;
    g_free(transmitter);
}

static void describe(const ManagedLink *managed, json_t *row)
{
    const Transmitter *transmitter = OWNER_OF(managed, Transmitter, managed);
    if (managed->working && managed->error == NULL && queue_depth(transmitter->xmitq->queue) > 0 &&
        transmitter->sender.in_flight == 0 && amqp_link_credit(managed->link) == 0)
        json_object_update_new(row, json_pack("{ssss}", "state", "blocked", "last_error",
                                              "the far side has no room for more"));
}

static const ManagedLinkCalls TRANSMITTER_CALLS = {
    .start = start, .free = transmitter_free, .describe = describe};

static void retire(Transmitter *transmitter)
{
    TransmissionQueue *xmitq = transmitter->xmitq;
    if (transmitter->managed.link != NULL)
        amqp_link_end(transmitter->managed.link, true, NULL, NULL);
    transmitter_free(&transmitter->managed);
    xmitq_delete(xmitq);
}

/* The foreign side now forgets its marks, which is safe because no crash can bring an entry back.
 */
static void on_removals_committed(Waiter *waiter)
{
    Transmitter *transmitter = OWNER_OF(waiter, Transmitter, closing);
    if (transmitter->xmitq->queue->enqueued != transmitter->enqueued)
        return;
    transmitter->managed.foreign_link->xmitqs_closed++;
    retire(transmitter);
}

void transmitter_new(ForeignLink *foreign_link, TransmissionQueue *xmitq)
{
    Transmitter *transmitter = g_new0(Transmitter, 1);
    transmitter->xmitq = xmitq;
    transmitter->closing.wake = on_removals_committed;
    xmitq->transmitter = transmitter;
    managed_link_init(&transmitter->managed, &TRANSMITTER_CALLS, foreign_link,
                      g_strdup_printf("lane '%s'", xmitq->address), NULL);
}

static void sweep(Transmitter *transmitter, bool crowded)
{
    const Queue *queue = transmitter->xmitq->queue;

    if (waiter_is_waiting(&transmitter->closing))
        return;
    bool idle = queue_depth(queue) == 0 && queue->enqueued == transmitter->enqueued;
    transmitter->enqueued = queue->enqueued;
    transmitter->idle_sweeps = idle ? transmitter->idle_sweeps + 1 : 0;
    if (queue_depth(queue) > 0 || (transmitter->idle_sweeps < IDLE_SWEEPS && !crowded))
        return;

    if (!transmitter->managed.foreign_link->profile->link_protocol) {
        retire(transmitter);
    } else if (transmitter->managed.working) {
        LinkCounts counts = counters_read(&transmitter->counters);
        counts.closed++;
        counters_write(&transmitter->counters, counts);
        commit_after(broker_commits(queue->bus->broker), &transmitter->closing);
    }
}

void transmitters_sweep(ForeignLink *foreign_link)
{
    bool crowded = is_crowded(foreign_link);
    for (GList *at = foreign_link->managed_links.head, *next; at != NULL; at = next) {
        ManagedLink *managed = at->data;
        next = at->next;
        if (managed->calls == &TRANSMITTER_CALLS)
            sweep(OWNER_OF(managed, Transmitter, managed), crowded);
    }
}
