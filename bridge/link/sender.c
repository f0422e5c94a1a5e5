#include "bridge/link/sender.h"
#include "bridge/link/link.h"
#include "bridge/link/protocol.h"

/* Enough to fill the far side's commits, and 100,000 a second for the time on the wire. */
enum { WINDOW_BASE = 1024, MICROSECONDS_PER_MESSAGE = 10 };

static void update_hold(Sender *sender)
{
    int64_t window =
        MIN(WINDOW_BASE + sender->round_trip / MICROSECONDS_PER_MESSAGE, sender->max_window);
    bool held = sender->paused || sender->unproven || sender->refusal != NULL ||
                sender->in_flight >= window;
    if (held != sender->outlet.held)
        outlet_hold(&sender->outlet, held);
}

static void on_committed(Waiter *waiter)
{
    Sender *sender = OWNER_OF(waiter, Sender, commit);
    sender->unproven = false;
    g_clear_pointer(&sender->refusal, g_free);
    update_hold(sender);
}

void sender_bind(Sender *sender, const OutletCalls *calls, Connection *connection, pn_link_t *link,
                 uint32_t max_window)
{
    *sender = (Sender){.paused = true, .max_window = max_window, .commit.wake = on_committed};
    outlet_bind(&sender->outlet, calls, connection, link);
    sender->outlet.held = true;
}

void sender_clear(Sender *sender)
{
    waiter_cancel(&sender->commit);
    g_clear_pointer(&sender->refusal, g_free);
}

void sender_pause(Sender *sender, bool paused)
{
    sender->paused = paused;
    update_hold(sender);
}

void sender_set_window(Sender *sender, uint32_t max_window)
{
    sender->max_window = max_window;
    update_hold(sender);
}

void sender_depart(Sender *sender, Departure *departure)
{
    const Endpoint *endpoint = &sender->outlet.endpoint;
    uint64_t limit = pn_link_remote_max_message_size(endpoint->link);
    uint64_t size = departure->head->len + message_tail(departure->message).size;

    if (limit != 0 && size > limit) {
        sender->refusal =
            g_strdup_printf("the message has %" G_GUINT64_FORMAT " bytes, and the far "
                            "side takes at most %" G_GUINT64_FORMAT,
                            size, limit);
        departure->refusal = sender->refusal;
        /* A mark that passed the entry before its move was safe would drop it after a crash. */
        broker_after_commit(endpoint->connection->network->broker, &sender->commit);
    } else {
        sender->in_flight++;
        if (sender->timed_since == 0) {
            sender->timed_entry = departure->entry->id;
            sender->timed_since = g_get_monotonic_time();
        }
    }
    update_hold(sender);
}

void sender_settle(Sender *sender, Entry *entry, Outcome outcome, const char *detail)
{
    if (sender->timed_since != 0 && sender->timed_entry == entry->id) {
        int64_t took = MAX(g_get_monotonic_time() - sender->timed_since, 1);
        sender->round_trip = sender->round_trip ? MIN(sender->round_trip, took) : took;
        sender->timed_since = 0;
    }
    sender->in_flight--;
    consumer_settle(&sender->outlet.consumer, entry, outcome, detail);
    update_hold(sender);
}

void sender_prepare_once_only(Outlet *outlet, Departure *departure)
{
    notes_put(departure->message, departure->head);
    sender_depart(OWNER_OF(outlet, Sender, outlet), departure);
}

bool sender_verdict_once_only(Sender *sender, Entry *entry, const Verdict *verdict)
{
    if (verdict->state == AMQP_ACCEPTED) {
        sender_settle(sender, entry, OUTCOME_ACCEPTED, NULL);
        return true;
    }
    if (verdict->state == AMQP_REJECTED) {
        g_autofree char *reason = refusal_text(verdict->condition, verdict->description);
        sender_settle(sender, entry, OUTCOME_REJECTED, reason);
        return false;
    }
    /* Sent again on this attach it would be out of order; the marks of the next one decide. */
    sender_settle(sender, entry, OUTCOME_RELEASED, NULL);
    endpoint_end(&sender->outlet.endpoint, false, "amqp:illegal-state",
                 "a delivery was neither accepted nor rejected");
    return false;
}

bool sender_resume(Sender *sender, const Mark marks[PRIORITY_LEVELS])
{
    bool known = sequence_drop_arrived(sender->outlet.consumer.queue, marks);
    /* A commit shows that this process still owned a shared store once the lane was its own.
     * Whoever takes over later attaches later, and so evicts this link. */
    sender->unproven = true;
    broker_after_commit(sender->outlet.endpoint.connection->network->broker, &sender->commit);
    sender_pause(sender, false);
    return known;
}
