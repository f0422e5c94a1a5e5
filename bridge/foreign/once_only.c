#include "bridge/foreign/once_only.h"
#include "bridge/foreign/transmitter.h"
#include "bridge/peer/protocol.h"
#include "busmodel/foreign/adapt.h"
#include "busmodel/foreign/reroute.h"

typedef struct {
    Transmitter transmitter;
    LinkCounters counters;
    Waiter closing;
    bool only_asks;       /* It is a former link's, and attaches only for the marks. */
    uint64_t unconfirmed; /* Deliveries of this attach that were not accepted. */
} OnceOnly;

static OnceOnly *owner_of(OutgoingLink *outgoing)
{
    return OWNER_OF(outgoing, OnceOnly, transmitter.sender.outgoing);
}

/* Only before the connection's first delivery are both ends' counts at rest. */
static void compare_counts(OnceOnly *once, const WireValue *properties)
{
    ForeignLink *foreign_link = once->transmitter.managed.foreign_link;
    LinkCounts ours = counters_read(&once->counters), theirs;

    if (foreign_link->counts_compared || !property_count(properties, KEY_TAKEN, &theirs.taken) ||
        !property_count(properties, KEY_CLOSED, &theirs.closed))
        return;
    foreign_link->counts_compared = true;

    if (theirs.closed > foreign_link->xmitqs_closed)
        foreign_link_warn(foreign_link, OWN_STORE_RESTORED);
    if (theirs.taken < ours.taken) {
        g_autofree char *text = g_strdup_printf(
            "the foreign bus's store was replaced or restored: it lacks at least %" G_GUINT64_FORMAT
            " messages that it had accepted",
            ours.taken - theirs.taken);
        foreign_link_warn(foreign_link, text);
    }
    counters_write(&once->counters, (LinkCounts){.taken = theirs.taken, .closed = ours.closed});
}

/* Only its own bus can check a stamp: a message for another may take a route that avoids it. */
static XmitqDoubt doubt_from(const TransmissionQueue *xmitq, const Attach *answer)
{
    return property_count(&answer->properties, KEY_STAMPS, &(uint64_t){0}) &&
                   g_str_equal(xmitq->target_bus, xmitq->first_hop->name)
               ? DOUBT_STAMPS
               : DOUBT_LINK;
}

static void close_after_commit(OnceOnly *once)
{
    counters_count_closed(&once->counters);
    commit_after(broker_commits(once->counters.broker), &once->closing);
}

static void on_opened(OutgoingLink *outgoing, const Attach *answer)
{
    OnceOnly *once = owner_of(outgoing);
    ManagedLink *managed = &once->transmitter.managed;
    TransmissionQueue *xmitq = once->transmitter.xmitq;
    HighWaterMark marks[PRIORITY_LEVELS];

    if (!property_marks(&answer->properties, marks)) {
        const char *why = "the receiver's attach has no valid " KEY_MARKS;
        managed_link_fail(managed, why);
        amqp_link_end(&outgoing->link, false, "amqp:invalid-field", why);
        return;
    }
    managed_link_opened(managed);
    managed_link_recovered(managed);
    compare_counts(once, &answer->properties);
    if (!once->only_asks)
        xmitq_set_doubt(xmitq, doubt_from(xmitq, answer));
    if (!(once->only_asks ? marks_drop_arrived(xmitq->queue, marks)
                          : sender_resume(&once->transmitter.sender, marks)))
        foreign_link_warn(
            managed->foreign_link,
            managed->foreign_link->profile->connector
                ? "unless the connector served another bridge before, " OWN_STORE_RESTORED
                : OWN_STORE_RESTORED);
    if (once->only_asks)
        close_after_commit(once);
}

static void on_prepare(OutgoingLink *outgoing, OutgoingMessage *prepared)
{
    const ForeignBus *foreign = owner_of(outgoing)->transmitter.xmitq->first_hop;
    if (foreign->profile->connector) {
        g_autoptr(Message) original = prepared->message;
        prepared->message = adapt_count_hops(foreign, original);
    }
    sender_prepare_once_only(outgoing, prepared);
    owner_of(outgoing)->unconfirmed += prepared->refusal == NULL;
}

static void on_disposition(OutgoingLink *outgoing, Entry *entry, const Disposition *disposition)
{
    OnceOnly *once = owner_of(outgoing);
    if (sender_disposition_once_only(&once->transmitter.sender, entry, disposition)) {
        once->unconfirmed--;
        once->transmitter.managed.failures = 0;
        xmitq_note_progress(once->transmitter.xmitq);
        counters_count_taken(&once->counters);
    }
}

static void on_ended(OutgoingLink *outgoing, DetachCause cause, const Condition *why,
                     GError **error)
{
    OnceOnly *once = owner_of(outgoing);
    if (once->transmitter.managed.working && once->unconfirmed == 0 && !outgoing->evicted)
        xmitq_set_doubt(once->transmitter.xmitq, DOUBT_NONE);
    once->unconfirmed = 0;
    counters_clear(&once->counters);
    waiter_cancel(&once->closing);
    transmitter_ended(&once->transmitter, cause, why);
}

static void start(ManagedLink *managed)
{
    static const OutgoingLinkCalls CALLS = {.prepare = on_prepare,
                                            .disposition = on_disposition,
                                            .opened = on_opened,
                                            .ended = on_ended};
    OnceOnly *once = OWNER_OF(managed, OnceOnly, transmitter.managed);
    const TransmissionQueue *xmitq = once->transmitter.xmitq;
    const ForeignBus *foreign = managed->foreign_link->foreign;
    RemoteTerminus target = {.address = xmitq->address,
                             .capability = xmitq->is_topic ? "topic" : "queue"};
    if (!transmitter_attach(&once->transmitter, &CALLS, &target))
        return;

    counters_init(&once->counters, foreign->bus, foreign->key, COUNTER_SENDER);
    if (foreign->profile->connector)
        property_put_count(&managed->link->properties, KEY_REPORT_IDS, 1);
    g_autofree char *token = marks_sender_token(foreign->bus->broker);
    property_put_text(&managed->link->properties, KEY_INCARNATION, token);
    property_put_count(&managed->link->properties, KEY_CLOSED,
                       managed->foreign_link->xmitqs_closed);
    amqp_link_open(managed->link);
}

/* The foreign side now forgets its marks, which is safe: no crash can bring an entry back. */
static void on_removals_committed(Waiter *waiter)
{
    OnceOnly *once = OWNER_OF(waiter, OnceOnly, closing);
    Transmitter *transmitter = &once->transmitter;

    if (!once->only_asks && transmitter->xmitq->queue->enqueued != transmitter->enqueued)
        return;
    transmitter->managed.foreign_link->xmitqs_closed++;
    if (once->only_asks) {
        amqp_link_end(transmitter->managed.link, true, NULL, NULL);
        transmitter->managed.calls->free(&transmitter->managed);
    } else {
        transmitter_retire(transmitter);
    }
}

static void once_only_free(ManagedLink *managed)
{
    OnceOnly *once = OWNER_OF(managed, OnceOnly, transmitter.managed);
    transmitter_clear(&once->transmitter);
    g_free(once);
}

static bool is_wanted(const ManagedLink *managed)
{
    const OnceOnly *once = OWNER_OF(managed, OnceOnly, transmitter.managed);
    if (waiter_is_waiting(&once->closing))
        return true;
    return once->only_asks == (managed->foreign_link->foreign->former != NULL) &&
           !reroute_is_due(once->transmitter.xmitq);
}

static void tick(ManagedLink *managed)
{
    OnceOnly *once = OWNER_OF(managed, OnceOnly, transmitter.managed);
    if (!waiter_is_waiting(&once->closing) && transmitter_tick(&once->transmitter) &&
        managed->working)
        close_after_commit(once);
}

void once_only_add(ForeignLink *foreign_link, TransmissionQueue *xmitq)
{
    static const ManagedLinkCalls CALLS = {.start = start,
                                           .free = once_only_free,
                                           .tick = tick,
                                           .is_wanted = is_wanted,
                                           .obstacle = transmitter_obstacle};
    OnceOnly *once = g_new0(OnceOnly, 1);
    once->closing.wake = on_removals_committed;
    once->only_asks = foreign_link->foreign->former != NULL;
    transmitter_init(&once->transmitter, &CALLS, foreign_link, xmitq);
}
