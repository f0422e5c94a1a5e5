/* busmodel/migration/move_pull.c: a move's pull, and how it finds out that the backlog has come. */
#include "busmodel/bus/state.h"
#include "busmodel/foreign/engines.h"
#include "busmodel/message/message_edit.h"
#include "busmodel/migration/move_state.h"
#include "busmodel/paging/budget.h"
#include "busmodel/routing/publish.h"
#include "busmodel/routing/subscription.h"

char *move_address(const Move *move, const char *bus)
{
    const Queue *queue = queue_of(move);
    const Subscription *subscription = queue->subscription;
    return subscription
               ? address_format(PREFIX_TOPIC, subscription->pattern, bus, subscription->space->name)
               : address_format(PREFIX_QUEUE, queue->destination->name, bus, NULL);
}

static char *pull_selector(const Move *move, const Subscription *subscription)
{
    if (subscription != NULL)
        return subscription->selector ? g_strdup(selector_text(subscription->selector)) : NULL;
    if (move->phase != MOVE_REQUEUING)
        return g_strdup(move->selector);
    return g_strdup_printf("(%s) AND (" PROPERTY_RETURN " IS NULL OR " PROPERTY_RETURN
                           " <> %" G_GUINT64_FORMAT ")",
                           move->selector ? move->selector : "1 = 1", move->return_id);
}

void move_add_pull_rule(const Move *move)
{
    const Queue *queue = queue_of(move);
    const Subscription *subscription = queue->subscription;
    if (move->ended)
        return;

    g_autofree char *spelled_out = move_address(move, NULL);
    g_autofree char *from = subscription
                                ? g_strconcat(subscription->client, "##", subscription->name, NULL)
                                : address_format(PREFIX_NONE, queue->destination->name, NULL, NULL);
    if (subscription == NULL)
        g_hash_table_remove(old_bus_of(move)->pulls, spelled_out);
    PullRule *rule =
        foreign_add_pull(old_bus_of(move), from, subscription ? subscription->name : from);
    rule->move = move->id;
    rule->selector = pull_selector(move, subscription);
    if (subscription != NULL) {
        rule->source = g_steal_pointer(&spelled_out);
        rule->seen_as = publish_seen_name(subscription->space, subscription);
    }
}

void move_begin_waiting(Move *move)
{
    move->stages_awaited = 2;
    g_array_set_size(move->awaited, 0);
    g_hash_table_remove_all(move->drained);
}

static bool carries_its_messages(const Move *move, const TransmissionQueue *xmitq)
{
    const Queue *queue = queue_of(move);
    const Destination *own = queue->subscription ? queue->subscription->space : queue->destination;
    return !xmitq->holds_delayed && g_str_equal(xmitq->target_name, own->name) &&
           g_str_equal(xmitq->target_bus, move->routing.old_bus);
}

static void await_newest_entries(Move *move, const ForeignBus *foreign)
{
    EACH_VALUE (TransmissionQueue, xmitq, foreign->xmitqs) {
        if (!carries_its_messages(move, xmitq))
            continue;
        for (int priority = 0; priority < PRIORITY_LEVELS; priority++) {
            EntryRef newest = {xmitq->queue->id, queue_tail(xmitq->queue, priority)->last_id,
                               priority};
            g_array_append_val(move->awaited, newest);
        }
    }
}

bool move_sends_have_crossed(Move *move)
{
    for (;;) {
        while (move->awaited->len > 0) {
            EntryRef newest = g_array_index(move->awaited, EntryRef, move->awaited->len - 1);
            const Queue *queue = broker_queue(move->broker, newest.queue);
            const Entry *oldest =
                queue ? prioq_seek(&queue->entries, newest.priority, 0, (PrioqFilter){0}) : NULL;
            if (oldest != NULL && oldest->id <= newest.entry)
                return false;
            g_array_set_size(move->awaited, move->awaited->len - 1);
        }
        if (move->stages_awaited == 0)
            return true;
        const ForeignBus *old_bus = old_bus_of(move);
        if (move->stages_awaited-- == 2)
            await_newest_entries(move, old_bus);
        else
            for (guint i = 0; i < old_bus->engines->len; i++)
                await_newest_entries(move, old_bus->engines->pdata[i]);
    }
}

bool move_is_draining(const Move *move)
{
    return is_between(move->phase) && move->phase != MOVE_RETURNING && move->stages_awaited == 0 &&
           move->awaited->len == 0;
}

bool move_pulls(const Move *move, const ForeignBus *engine)
{
    if (move->phase == MOVE_REQUEUING)
        return move_awaits_drain(move, engine); /* Once all of the backlog is there. */
    if (move->phase == MOVE_LEAVING)
        return !g_hash_table_contains(move->drained, engine->key);
    return !move->ended && move->phase != MOVE_AWAY && move->phase != MOVE_RETURNING;
}

bool move_awaits_drain(const Move *move, const ForeignBus *engine)
{
    return move_is_draining(move) && !g_hash_table_contains(move->drained, engine->key);
}

void move_drained(Move *move, const ForeignBus *engine)
{
    if (move_is_draining(move))
        g_hash_table_add(move->drained, g_strdup(engine->key));
}

const ForeignBus *move_undrained_engine(const Move *move)
{
    const ForeignBus *old_bus = old_bus_of(move);
    for (guint i = 0; i < engine_count(old_bus); i++)
        if (!g_hash_table_contains(move->drained, engine_at(old_bus, i)->key))
            return engine_at(old_bus, i);
    return NULL;
}

uint32_t move_room(const Move *move, Waiter *waiter)
{
    Queue *queue = queue_of(move);
    /* A queue that is going back may be full because its consumer is broken. */
    if (move->routing.is_hosted_there ||
        (queue->policy.max_depth < 0 && queue->policy.max_size < 0))
        return UINT32_MAX;
    queue_await_room(queue, waiter);
    return publish_queue_room(queue, &queue->policy);
}

bool move_take(Move *move, Message *message, GError **error)
{
    Queue *queue = queue_of(move);

    if (!budget_may_store(move->broker->budget, message_size(message), error))
        return false;
    message_envelope_add(message, ENVELOPE_VIA, move->routing.old_bus);
    bool marked = message_lookup(message, SECTION_APPLICATION, PROPERTY_RETURN).type != WIRE_NULL;
    g_autoptr(Message) plain =
        marked ? message_with_pairs(message, SECTION_APPLICATION, PROPERTY_RETURN, (Bytes){0}, 0)
               : NULL;
    queue_add(&queue, 1, plain ? plain : message, true);
    return true;
}

char *move_describe_wait(const Move *move)
{
    if (move->phase == MOVE_RETURNING)
        return queue_of(move)->taken > 0 ? g_strdup("transactions that hold its messages")
                                         : g_strdup("its backlog to be queued for the old bus");
    if (!is_between(move->phase))
        return NULL;
    if (!move_is_draining(move))
        return g_strdup("earlier messages to reach the old bus");
    if (move->phase == MOVE_REQUEUING)
        return g_strdup("the connector to put the old bus's newer messages behind its backlog");
    const ForeignBus *engine = move_undrained_engine(move);
    return engine && engine->cluster
               ? g_strdup_printf("its backlog to be pulled from engine %s", engine->engine_id)
               : g_strdup("its backlog to be pulled from the old bus");
}
