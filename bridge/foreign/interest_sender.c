#include "bridge/foreign/interest_sender.h"
#include "bridge/foreign/managed_link.h"
#include "bridge/peer/protocol.h"
#include "busmodel/foreign/remote_subscriptions.h"
#include "busmodel/mapping/mapping.h"

#define LABEL "control link"

/* A peer that takes no changes gets the whole interest each time, so then changes are gathered for
 * ten times what that costs. */
enum { GATHER_FACTOR = 10 };

typedef struct {
    ManagedLink managed;
    AmqpLink link;
    struct event *send;
    bool takes_changes; /* The peer does. */
    bool list_is_due;
    int64_t cost; /* Of the last whole message, in milliseconds. */

    uint64_t sent, answered;
    uint64_t last_list; /* Its number among those sent. */
    char **left_out;    /* The proxies that it removes. */
} InterestSender;

static InterestSender *find(const ForeignLink *foreign_link)
{
    ManagedLink *managed = managed_link_find(foreign_link, LABEL);
    return managed ? OWNER_OF(managed, InterestSender, managed) : NULL;
}

static const ForeignBus *foreign_of(const InterestSender *sender)
{
    return sender->managed.foreign_link->foreign;
}

static bool can_send(const InterestSender *sender)
{
    return sender->managed.working && amqp_link_credit(&sender->link) > 0;
}

/* Takes `notice`. */
static void send_notice(InterestSender *sender, json_t *notice)
{
    g_autofree char *text = json_dumps(notice, JSON_COMPACT);
    g_autoptr(GByteArray) encoded = g_byte_array_new();

    json_decref(notice);
    wire_put_descriptor(encoded, AMQP_VALUE);
    wire_put_string(encoded, text);
    if (encoded->len > CONTROL_MESSAGE_BYTES) {
        managed_link_fail(&sender->managed,
                          "the foreign bridge takes at most 8 MiB of patterns, so new subscribers "
                          "get nothing from it; upgrade it");
        return;
    }
    managed_link_recovered(&sender->managed);
    amqp_link_send(&sender->link, ++sender->sent, (Bytes){encoded->data, encoded->len});
}

static void send_list(InterestSender *sender)
{
    const ForeignBus *foreign = foreign_of(sender);
    int64_t began = g_get_monotonic_time();

    EACH_VALUE (Mapping, mapping, foreign->mappings) {
        g_autofree char *name = marks_mapping_stream(mapping->remote, mapping->local);
        remote_subscription_note(foreign, REMOTE_MAPPING, name);
    }
    g_strfreev(sender->left_out);
    sender->left_out = remote_subscriptions_left_over(foreign, REMOTE_MAPPING);
    sender->last_list = sender->sent + 1;
    send_notice(sender, mappings_list(foreign, !sender->takes_changes));
    sender->list_is_due = false;
    sender->cost = sender->takes_changes ? 0 : (g_get_monotonic_time() - began) / 1000;
    /* Collecting every pattern has asked for another message. */
    if (!sender->takes_changes)
        evtimer_del(sender->send);
}

static void send_soon(InterestSender *sender)
{
    if (sender->managed.working && !evtimer_pending(sender->send, NULL))
        timer_start(sender->send, sender->cost * GATHER_FACTOR);
}

static bool has_changes(const ForeignBus *foreign)
{
    EACH_VALUE (Mapping, mapping, foreign->mappings)
        if (mapping->restart || mapping->listing || g_hash_table_size(mapping->changed) > 0)
            return true;
    return false;
}

static void on_send(evutil_socket_t fd, short what, void *context)
{
    InterestSender *sender = context;
    const ForeignBus *foreign = foreign_of(sender);

    if (can_send(sender) &&
        (sender->list_is_due || (!sender->takes_changes && has_changes(foreign))))
        send_list(sender);
    EACH_VALUE (Mapping, mapping, foreign->mappings) {
        json_t *notice =
            sender->takes_changes && can_send(sender) ? mapping_take_changes(mapping) : NULL;
        if (notice != NULL) {
            send_notice(sender, notice);
            send_soon(sender);
        }
    }
}

static void restart_mappings(const InterestSender *sender)
{
    EACH_VALUE (Mapping, mapping, foreign_of(sender)->mappings)
        mapping_restart(mapping);
}

static void on_opened(AmqpLink *link, const Attach *answer)
{
    InterestSender *sender = OWNER_OF(link, InterestSender, link);

    sender->takes_changes = property_count(&answer->properties, KEY_CHANGES, &(uint64_t){0});
    sender->list_is_due = true;
    sender->sent = sender->answered = 0;
    managed_link_opened(&sender->managed);
    send_soon(sender);
}

static void on_flow(AmqpLink *link)
{
    send_soon(OWNER_OF(link, InterestSender, link));
}

static void on_disposition(AmqpLink *link, Delivery *delivery, const Disposition *disposition)
{
    InterestSender *sender = OWNER_OF(link, InterestSender, link);
    const ForeignBus *foreign = foreign_of(sender);

    delivery_settle(delivery, 0);
    sender->managed.failures = 0;
    if (++sender->answered != sender->last_list || disposition->state != AMQP_ACCEPTED)
        return;
    for (char **name = sender->left_out; *name != NULL; name++)
        if (remote_subscription_is_left_over(foreign, REMOTE_MAPPING, *name))
            remote_subscription_forget(foreign, REMOTE_MAPPING, *name);
}

static void on_ended(AmqpLink *link, DetachCause cause, const Condition *why, GError **error)
{
    InterestSender *sender = OWNER_OF(link, InterestSender, link);
    managed_link_ended(&sender->managed, cause, why);
    restart_mappings(sender);
}

static void start(ManagedLink *managed)
{
    static const AmqpLinkCalls CALLS = {
        .opened = on_opened, .flow = on_flow, .disposition = on_disposition, .ended = on_ended};
    InterestSender *sender = OWNER_OF(managed, InterestSender, managed);
    Attach attach = managed_link_attach(managed, &sender->link, true, NULL);

    attach.target.address = NODE_CONTROL;
    amqp_link_bind(&sender->link, &CALLS, managed_link_connection(managed), &attach);
    amqp_link_open(&sender->link);
}

static void sender_free(ManagedLink *managed)
{
    InterestSender *sender = OWNER_OF(managed, InterestSender, managed);
    managed_link_clear(managed);
    event_free(sender->send);
    g_strfreev(sender->left_out);
    g_free(sender);
}

void interest_sender_refresh(ForeignLink *foreign_link)
{
    static const ManagedLinkCalls CALLS = {.start = start, .free = sender_free};
    InterestSender *sender = find(foreign_link);

    if (sender == NULL) {
        sender = g_new0(InterestSender, 1);
        sender->send = evtimer_new(foreign_link_network(foreign_link)->base, on_send, sender);
        managed_link_init(&sender->managed, &CALLS, foreign_link, LABEL);
    }
    sender->list_is_due = true;
    send_soon(sender);
}

void interest_sender_wake(ForeignLink *foreign_link)
{
    InterestSender *sender = find(foreign_link);
    if (sender != NULL)
        send_soon(sender);
}

void interest_sender_flush(ForeignLink *foreign_link)
{
    InterestSender *sender = find(foreign_link);
    if (sender != NULL && can_send(sender))
        send_list(sender);
}

const char *interest_sender_problem(const ForeignLink *foreign_link)
{
    const InterestSender *sender = find(foreign_link);
    return sender ? sender->managed.error : NULL;
}
