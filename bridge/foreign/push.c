#include "bridge/foreign/push.h"
#include "bridge/foreign/reply_queue.h"
#include "bridge/foreign/transmitter.h"
#include "busmodel/foreign/adapt.h"
#include "busmodel/foreign/reply_address.h"
#include "busmodel/foreign/reroute.h"
#include "busmodel/foreign/send_policy.h"
#include "busmodel/queue/transfer.h"
#include "busmodel/routing/dead_letter.h"

enum { REPLY_QUEUE_POLL_MILLISECONDS = 5 };

typedef struct {
    Transmitter transmitter;
    SendPolicy policy;
    ReplyRoute reply;
    GQueue unanswered; /* The ids of the entries, oldest first. */
    bool timed_out;
    bool in_doubt; /* An earlier attach left a message unanswered, which may still wait. */
    struct event *resume;
    Transfer unreachable; /* Makes dead letters, if this kind of broker cannot reach the address. */
} Push;

static Push *push_of(OutgoingLink *outgoing)
{
    return OWNER_OF(outgoing, Push, transmitter.sender.outgoing);
}

static uint64_t oldest_unanswered(Push *push)
{
    return GPOINTER_TO_SIZE(g_queue_peek_head(&push->unanswered));
}

static void apply_policy(Push *push)
{
    Transmitter *transmitter = &push->transmitter;
    if (!transmitter->managed.working || evtimer_pending(push->resume, NULL))
        return;

    push->policy.strict_order = transmitter->xmitq->strict_order;
    uint32_t window = send_policy_window(&push->policy);
    sender_set_window(&transmitter->sender, window);
    if (window == 0)
        timer_start(push->resume,
                    push->policy.resume_at - broker_monotonic(push->policy.queue->bus->broker));
}

static void on_resume(evutil_socket_t fd, short what, void *context)
{
    apply_policy(context);
}

static void replace_message(OutgoingMessage *prepared, Message *edited)
{
    message_unref(prepared->message);
    prepared->message = edited;
}

/* False while the broker is making the queue for its replies. */
static bool map_reply_to(Push *push, OutgoingMessage *prepared)
{
    ForeignLink *foreign_link = push->transmitter.managed.foreign_link;
    ReplyWay way = reply_route_find(&push->reply, foreign_link->foreign, prepared->message);
    const char *address = way == REPLY_TO_REMOTE ? push->reply.address : NULL;

    if (way == REPLY_TO_TEMPORARY && !reply_queue_for(foreign_link, push->reply.address, &address))
        return false;
    if (address != NULL)
        replace_message(prepared, reply_readdress(prepared->message, address,
                                                  way == REPLY_TO_TEMPORARY ? REPLY_TEMPORARY_QUEUE
                                                  : push->reply.topic       ? REPLY_TOPIC
                                                                            : REPLY_QUEUE));
    return true;
}

static void on_prepare(OutgoingLink *outgoing, OutgoingMessage *prepared)
{
    Push *push = push_of(outgoing);
    Sender *sender = &push->transmitter.sender;
    uint64_t id = prepared->entry->id;

    if (!map_reply_to(push, prepared)) {
        prepared->deferred = true;
        sender_set_window(sender, 0);
        timer_start(push->resume, REPLY_QUEUE_POLL_MILLISECONDS);
        return;
    }
    replace_message(prepared,
                    adapt_for_broker(push->transmitter.xmitq->first_hop, id, prepared->message));
    sender_track(sender, prepared);
    if (prepared->refusal == NULL) {
        send_policy_sent(&push->policy);
        g_queue_push_tail(&push->unanswered, GSIZE_TO_POINTER(id));
    }
}

static void dead_letter(Push *push, uint64_t id, const char *why)
{
    ManagedLink *managed = &push->transmitter.managed;
    Entry *entry = queue_find(push->policy.queue, id);
    g_autofree char *text = g_strdup_printf("foreign bus '%s' refused it: %s",
                                            managed->foreign_link->foreign->name, why);

    foreign_link_fail(managed->foreign_link, "%s: a message was refused: %s", managed->label, why);
    if (entry != NULL)
        dead_letter_entry(push->policy.queue, entry, NULL, REASON_GENERAL, text);
}

static char *explain(const Disposition *disposition, const BrokerProfile *profile)
{
    if (disposition->condition != NULL || disposition->description != NULL)
        return condition_text(disposition->condition, disposition->description);
    if (disposition->state != AMQP_REJECTED)
        return g_strdup("the message was handed back");
    return g_strdup(profile->bare_rejection_is_full ? "the queue is full"
                                                    : "rejected with no reason given");
}

static void on_disposition(OutgoingLink *outgoing, Entry *entry, const Disposition *disposition)
{
    Push *push = push_of(outgoing);
    Transmitter *transmitter = &push->transmitter;
    SendOutcome outcome = {.state = disposition->state,
                           .overtook = entry->id != oldest_unanswered(push),
                           .undeliverable_here = disposition->outcome == OUTCOME_NOT_HERE ||
                                                 disposition->outcome == OUTCOME_FAILED_HERE,
                           .condition = disposition->condition,
                           .info = disposition->info};
    SendResult result = send_policy_answered(&push->policy, entry->id, &outcome);

    g_queue_remove(&push->unanswered, GSIZE_TO_POINTER(entry->id));
    if (result == SEND_DELIVERED || result == SEND_DISCARD) {
        sender_settle(&transmitter->sender, entry, OUTCOME_ACCEPTED, NULL);
        xmitq_note_progress(transmitter->xmitq);
        transmitter->managed.failures = 0;
        if (!evtimer_pending(push->resume, NULL))
            managed_link_recovered(&transmitter->managed);
    } else {
        g_autofree char *why = explain(disposition, push->policy.profile);
        uint64_t id = entry->id;
        sender_settle(&transmitter->sender, entry, OUTCOME_RELEASED, NULL);
        if (result == SEND_DEAD_LETTER)
            dead_letter(push, id, why);
        else
            managed_link_fail(&transmitter->managed, why);
    }
    if (reroute_is_due(transmitter->xmitq))
        amqp_link_end(&outgoing->link, false, NULL, NULL);
    else
        apply_policy(push);
}

static void on_opened(OutgoingLink *outgoing, const Attach *answer)
{
    Push *push = push_of(outgoing);
    managed_link_opened(&push->transmitter.managed);
    /* A stamp carries the stable id, but a bridge of 0.1.0 on the way would replace that. */
    xmitq_set_doubt(push->transmitter.xmitq,
                    push->policy.profile->duplicate_property ? DOUBT_LINK : DOUBT_STAMPS);
    if (push->policy.failures == 0)
        managed_link_recovered(&push->transmitter.managed);
    apply_policy(push);
}

static void on_ended(OutgoingLink *outgoing, DetachCause cause, const Condition *why,
                     GError **error)
{
    Push *push = push_of(outgoing);
    uint64_t oldest = oldest_unanswered(push);

    LinkEnding ending = push->timed_out                                       ? ENDED_BY_SILENCE
                        : cause == DETACH_CLOSED || cause == DETACH_SUSPENDED ? ENDED_BY_DETACH
                                                                              : ENDED_WITH_OTHERS;
    SendResult result = send_policy_ended(&push->policy, ending, why ? why->name : NULL, oldest);
    g_autofree char *text =
        why ? condition_text(why->name, why->description)
            : g_strdup(push->timed_out ? "it gave no answer to the message"
                                       : "the link broke whenever the message was sent");

    push->in_doubt = oldest != 0 || (push->in_doubt && queue_depth(push->policy.queue) > 0);
    if (!push->in_doubt && !outgoing->evicted)
        xmitq_set_doubt(push->transmitter.xmitq, DOUBT_NONE);
    g_queue_clear(&push->unanswered);
    evtimer_del(push->resume);
    push->timed_out = false;
    /* After a failed delivery the policy does the backing off. */
    if (oldest != 0)
        push->transmitter.managed.failures = 0;
    if (oldest != 0 && why != NULL)
        managed_link_fail(&push->transmitter.managed, text);
    transmitter_ended(&push->transmitter, cause, why);
    if (result == SEND_DEAD_LETTER && !outgoing->evicted) {
        dead_letter(push, oldest, text);
        managed_link_recovered(&push->transmitter.managed);
    }
}

static bool find_target(const TransmissionQueue *xmitq, RemoteTerminus *target, GError **error)
{
    if (xmitq->is_topic && xmitq->topic == NULL)
        return bus_fail(error, BUS_ERROR_INVALID,
                        "it was published while the foreign bus was of another kind");
    return remote_target(foreign_link_definition(xmitq->first_hop),
                         xmitq->is_topic ? xmitq->topic : xmitq->target_name, xmitq->is_topic,
                         target, error);
}

static bool refuse(void *context, Message *copy, GError **error)
{
    return bus_fail(error, BUS_ERROR_NOT_FOUND, "%s", ((Push *)context)->transmitter.managed.error);
}

static void start(ManagedLink *managed)
{
    static const OutgoingLinkCalls CALLS = {.prepare = on_prepare,
                                            .disposition = on_disposition,
                                            .opened = on_opened,
                                            .ended = on_ended};
    Push *push = OWNER_OF(managed, Push, transmitter.managed);
    g_auto(RemoteTerminus) target = {0};
    g_autoptr(GError) error = NULL;

    if (reroute_is_due(push->transmitter.xmitq))
        return;
    if (!find_target(push->transmitter.xmitq, &target, &error)) {
        managed_link_fail(managed, error->message);
        if (!transfer_is_running(&push->unreachable))
            transfer_start(&push->unreachable, push->policy.queue, NULL);
    } else if (transmitter_attach(&push->transmitter, &CALLS, &target)) {
        amqp_link_open(managed->link);
    }
}

/* A former link sends what is in doubt again, and with it all that waits behind. */
static bool is_wanted(const ManagedLink *managed)
{
    return !reroute_is_due(OWNER_OF(managed, Push, transmitter.managed)->transmitter.xmitq);
}

static void tick(ManagedLink *managed)
{
    Push *push = OWNER_OF(managed, Push, transmitter.managed);

    if (transmitter_tick(&push->transmitter)) {
        transmitter_retire(&push->transmitter);
        return;
    }
    if (!managed->working)
        return;
    bool written =
        push->transmitter.sender.outgoing.sending == NULL && amqp_link_has_room(managed->link);
    push->timed_out = send_policy_is_overdue(&push->policy, written ? oldest_unanswered(push) : 0);
    if (push->timed_out) {
        managed_link_fail(managed, "the foreign side gives no answer to a message");
        amqp_link_end(managed->link, false, NULL, NULL);
    }
    apply_policy(push);
}

static void push_free(ManagedLink *managed)
{
    Push *push = OWNER_OF(managed, Push, transmitter.managed);
    transfer_stop(&push->unreachable);
    transmitter_clear(&push->transmitter);
    send_policy_clear(&push->policy);
    reply_route_clear(&push->reply);
    event_free(push->resume);
    g_free(push);
}

void push_add(ForeignLink *foreign_link, TransmissionQueue *xmitq)
{
    static const ManagedLinkCalls CALLS = {.start = start,
                                           .free = push_free,
                                           .tick = tick,
                                           .is_wanted = is_wanted,
                                           .obstacle = transmitter_obstacle};
    Push *push = g_new(Push, 1);
    *push =
        (Push){.policy = {.profile = foreign_link->profile,
                          .queue = xmitq->queue,
                          .topic = xmitq->is_topic,
                          .isolated = &foreign_link->isolated},
               .in_doubt = xmitq->doubt != DOUBT_NONE,
               .unreachable = {.label = "the link", .step = refuse, .context = push},
               .resume = evtimer_new(foreign_link_network(foreign_link)->base, on_resume, push)};
    transmitter_init(&push->transmitter, &CALLS, foreign_link, xmitq);
}
