#include "bridge/peer/sender.h"

#include "bridge/peer/protocol.h"

/* The window is WINDOW_BASE, which keeps the receiver's commits full, plus what 100,000 messages a
 * second put on the wire in one round trip. */
enum { WINDOW_BASE = 1024, ONCE_ONLY_WINDOW = 16384, MICROSECONDS_PER_MESSAGE = 10 };

static void update_suspension(Sender *sender)
{
    int64_t window =
        MIN(WINDOW_BASE + sender->round_trip / MICROSECONDS_PER_MESSAGE, sender->max_window);
    bool suspended =
        sender->awaiting_fence || sender->refusal != NULL || sender->in_flight >= window;
    if (suspended != sender->outgoing.suspended)
        outgoing_link_suspend(&sender->outgoing, suspended);
}

static void on_committed(Waiter *waiter)
{
    Sender *sender = OWNER_OF(waiter, Sender, commit);
    sender->awaiting_fence = false;
    g_clear_pointer(&sender->refusal, g_free);
    update_suspension(sender);
}

void sender_bind(Sender *sender, const OutgoingLinkCalls *calls, Connection *connection,
                 const Attach *attach)
{
    *sender = (Sender){.commit.wake = on_committed};
    outgoing_link_bind(&sender->outgoing, calls, connection, attach);
    sender->outgoing.suspended = true;
}

void sender_clear(Sender *sender)
{
    waiter_cancel(&sender->commit);
    g_clear_pointer(&sender->refusal, g_free);
}

void sender_set_window(Sender *sender, uint32_t max_window)
{
    sender->max_window = max_window;
    update_suspension(sender);
}

void sender_track(Sender *sender, OutgoingMessage *prepared)
{
    const AmqpLink *link = &sender->outgoing.link;
    uint64_t limit = link->max_message_size;
    uint64_t size = prepared->head->len + message_tail_size(prepared->message);

    if (limit != 0 && size > limit) {
        sender->refusal =
            g_strdup_printf("the message has %" G_GUINT64_FORMAT " bytes, and the foreign "
                            "side takes at most %" G_GUINT64_FORMAT,
                            size, limit);
        prepared->refusal = sender->refusal;
        /* A mark that passed the entry before its move was safe would drop it after a crash. */
        commit_after(broker_commits(link->connection->network->broker), &sender->commit);
    } else {
        sender->in_flight++;
        if (sender->timed_since == 0) {
            sender->timed_entry = prepared->entry->id;
            sender->timed_since = g_get_monotonic_time();
        }
    }
    update_suspension(sender);
}

void sender_settle(Sender *sender, Entry *entry, Outcome outcome, const char *detail)
{
    if (sender->timed_since != 0 && sender->timed_entry == entry->id) {
        int64_t took = MAX(g_get_monotonic_time() - sender->timed_since, 1);
        sender->round_trip = sender->round_trip ? MIN(sender->round_trip, took) : took;
        sender->timed_since = 0;
    }
    sender->in_flight--;
    consumer_settle(&sender->outgoing.consumer, entry, outcome, detail);
    update_suspension(sender);
}

void sender_prepare_once_only(OutgoingLink *outgoing, OutgoingMessage *prepared)
{
    envelope_annotations_put(prepared->message, prepared->head);
    sender_track(OWNER_OF(outgoing, Sender, outgoing), prepared);
}

bool sender_disposition_once_only(Sender *sender, Entry *entry, const Disposition *disposition)
{
    /* A connector answers so when it has the id that its provider gave the message. */
    g_autofree char *id = disposition->state == AMQP_MODIFIED
                              ? property_text(&disposition->annotations, ANNOTATION_ID)
                              : NULL;
    if (disposition->state == AMQP_ACCEPTED || id != NULL) {
        sender_settle(sender, entry, OUTCOME_ACCEPTED, id);
        return true;
    }
    /* Sent again on this attach it would be out of order; the marks of the next one decide. */
    sender_settle(sender, entry, OUTCOME_RELEASED, NULL);
    amqp_link_end(&sender->outgoing.link, false, "amqp:illegal-state",
                  "a delivery was not accepted");
    return false;
}

bool sender_resume(Sender *sender, const HighWaterMark marks[PRIORITY_LEVELS])
{
    bool known = marks_drop_arrived(sender->outgoing.consumer.queue, marks);
    /* Sending waits for one commit, which a process that has lost a shared store cannot make.
     * The process that took the store attaches later, and so evicts this link. */
    sender->awaiting_fence = true;
    commit_after(broker_commits(sender->outgoing.link.connection->network->broker),
                 &sender->commit);
    sender_set_window(sender, ONCE_ONLY_WINDOW);
    return known;
}
