#include "busmodel/migration/move.h"
#include "busmodel/bus/state.h"
#include "busmodel/foreign/engines.h"
#include "busmodel/queue/budget.h"
#include "busmodel/routing/publish.h"
#include "busmodel/routing/subscription.h"
#include "busmodel/routing/transmission_queue.h"
#include "busmodel/topology/pull_route.h"

static const char *const PHASE_NAMES[] = {"away",    "split",     "arriving", "here",
                                          "leaving", "returning", NULL};

const char *move_phase_name(MovePhase phase)
{
    return PHASE_NAMES[phase];
}

const GQueue *broker_moves(const Broker *broker)
{
    return &broker->moves;
}

static Queue *queue_of(const Move *move)
{
    return broker_queue(move->broker, move->id);
}

static ForeignBus *old_bus_of(const Move *move)
{
    return bus_foreign(queue_of(move)->bus, move->routing.old_bus);
}

static bool is_between(MovePhase phase)
{
    return phase == MOVE_ARRIVING || phase == MOVE_LEAVING || phase == MOVE_RETURNING;
}

static char *address_on(const Move *move, const char *bus)
{
    const Queue *queue = queue_of(move);
    const Subscription *subscription = queue->subscription;
    return subscription
               ? address_format(PREFIX_TOPIC, subscription->pattern, bus, subscription->space->name)
               : address_format(PREFIX_QUEUE, queue->destination->name, bus, NULL);
}

static bool send_to_old_bus(void *context, Message *copy, GError **error)
{
    Move *move = context;
    g_autofree char *address = address_on(move, move->routing.old_bus);
    RouteRequest request = {.role = ROLE_SEND, .address = address};
    Route *route = route_cached(&move->cache, queue_of(move)->bus, NULL, &request, NULL, error);
    return route != NULL && publish(route, copy, &(Publication){.together = true}, error);
}

static bool release(void *context, Message *copy, GError **error)
{
    Move *move = context;
    Queue *queue = queue_of(move);
    if (move->phase != MOVE_HERE)
        return send_to_old_bus(move, copy, error);
    if (!queue_check_room(queue, &queue->policy, message_size(copy), error))
        return false;
    queue_add(&queue, 1, copy, true);
    return true;
}

static bool await_room(void *context, Waiter *waiter)
{
    bool full = move_room(context, waiter) == 0;
    if (!full)
        waiter_cancel(waiter);
    return full;
}

static void save(const Move *move)
{
    const Queue *held = move->routing.held;
    queue_put_record(queue_of(move), RECORD_MOVE,
                     json_pack("{sI ss ss sb sI ss*}", "id", (json_int_t)move->id, "old_bus",
                               move->routing.old_bus, "phase", PHASE_NAMES[move->phase], "ended",
                               move->ended, "held", (json_int_t)(held ? held->id : 0), "selector",
                               move->selector));
}

/* It has its queue's owner, so that expiry and dead letters work as they do there. */
static void add_held_queue(Move *move, uint64_t id)
{
    const Queue *queue = queue_of(move);
    Queue *held =
        queue_new(queue->bus, id, g_strconcat("the new messages of ", queue->label, NULL), true);
    held->is_held = true;
    held->destination = queue->destination;
    held->subscription = queue->subscription;
    move->routing.held = held;
}

static void run_transfer(Transfer *transfer, Queue *source, bool wanted)
{
    if (!wanted || source == NULL)
        transfer_stop(transfer);
    else if (!transfer_is_running(transfer))
        transfer_start(transfer, source, NULL);
}

/* The rule stays while no pull runs, and with it the record of the batches in doubt. */
static void add_pull_rule(const Move *move)
{
    const Queue *queue = queue_of(move);
    const Subscription *subscription = queue->subscription;
    if (move->ended)
        return;

    g_autofree char *spelled_out = address_on(move, NULL);
    g_autofree char *from = subscription
                                ? g_strconcat(subscription->client, "##", subscription->name, NULL)
                                : address_format(PREFIX_NONE, queue->destination->name, NULL, NULL);
    if (subscription == NULL)
        g_hash_table_remove(old_bus_of(move)->pulls, spelled_out);
    PullRule *rule =
        foreign_add_pull(old_bus_of(move), from, subscription ? subscription->name : from);
    rule->move = move->id;
    rule->selector =
        g_strdup(subscription && subscription->selector ? selector_text(subscription->selector)
                                                        : move->selector);
    if (subscription != NULL) {
        rule->source = g_steal_pointer(&spelled_out);
        rule->seen_as = publish_seen_name(subscription->space, subscription);
    }
}

/* Makes routes, consumers and transfers match the phase. */
static void enact(Move *move)
{
    Queue *queue = queue_of(move), *held = move->routing.held;
    bool sends_back = move->phase == MOVE_AWAY || move->phase == MOVE_RETURNING;

    move->routing.is_hosted_there = sends_back || move->phase == MOVE_LEAVING;
    move->routing.sends_there = move->phase <= MOVE_SPLIT && held == NULL;
    move->routing.is_pulled = !move->ended;

    if (move->routing.is_hosted_there && !transfer_is_running(&move->backlog)) {
        g_autofree char *why =
            g_strdup_printf("%s is hosted on bus '%s' now", queue->label, move->routing.old_bus);
        queue_evict_consumers(queue, BUS_ERROR_NOT_ALLOWED, why);
    }
    if (held != NULL) {
        Policy policy = queue->policy;
        policy.receive_allowed = true;
        queue_set_policy(held, policy);
    }
    /* While it is away, this passes on delayed messages as they fall due. */
    run_transfer(&move->backlog, queue, sends_back);
    run_transfer(&move->held, held, !is_between(move->phase));
    if (held != NULL || move->ended)
        list_join(&move->broker->changing_moves, &move->changing_node, move);
    else
        list_leave(&move->broker->changing_moves, &move->changing_node);
    add_pull_rule(move);
    queue_wake_room_waiters(queue);
    move->broker->generation++;
}

/* Drains that were begun before count for nothing. */
static void begin_waiting(Move *move)
{
    move->stages_awaited = 2;
    g_array_set_size(move->awaited, 0);
    g_hash_table_remove_all(move->drained);
}

static void set_phase(Move *move, MovePhase phase)
{
    const Queue *queue = queue_of(move);
    if (phase != move->phase)
        g_message("%s on bus '%s': its move is in the phase '%s'", queue->label, queue->bus->name,
                  PHASE_NAMES[phase]);
    move->phase = phase;
    if (phase != MOVE_SPLIT && phase != MOVE_LEAVING)
        g_clear_pointer(&move->selector, g_free);
    if (is_between(phase) && move->routing.held == NULL)
        add_held_queue(move, 0);
    begin_waiting(move);
    save(move);
    enact(move);
}

static Move *move_new(Broker *broker, uint64_t id, const char *old_bus)
{
    Move *move = g_new(Move, 1);
    *move = (Move){
        .routing.old_bus = g_strdup(old_bus),
        .broker = broker,
        .id = id,
        .awaited = g_array_new(FALSE, FALSE, sizeof(EntryRef)),
        .drained = name_table_new(g_free, NULL),
        .backlog = {.label = "the move to the old bus", .step = send_to_old_bus, .context = move},
        .held = {.label = "the move", .step = release, .await_room = await_room, .context = move}};
    list_join(&broker->moves, &move->node, move);
    if (queue_of(move) != NULL)
        queue_of(move)->move = &move->routing;
    return move;
}

static void move_free(Move *move)
{
    Broker *broker = move->broker;
    char key[24];

    g_snprintf(key, sizeof key, "%" G_GUINT64_FORMAT, move->id);
    batch_put_record(broker_batch(broker), RECORD_MOVE, key, NULL);
    if (queue_of(move) != NULL)
        queue_of(move)->move = NULL;
    transfer_stop(&move->backlog);
    transfer_stop(&move->held);
    route_cache_clear(&move->cache);
    list_leave(&broker->moves, &move->node);
    list_leave(&broker->changing_moves, &move->changing_node);
    g_array_unref(move->awaited);
    g_hash_table_unref(move->drained);
    g_free(move->routing.old_bus);
    g_free(move->selector);
    g_free(move);
}

void move_subscription(Subscription *subscription, const ForeignBus *old_bus)
{
    Broker *broker = old_bus->bus->broker;
    set_phase(move_new(broker, subscription->queue->id, old_bus->name), MOVE_ARRIVING);
    broker_topology_changed(broker);
}

/* Where the topology puts a queue. */
typedef struct {
    const char *old_bus; /* NULL if it has none. */
    MovePhase phase;     /* Away, split or here. */
    const char *selector;
} Goal;

static Goal goal_of(const Queue *queue)
{
    const Definition *definition = queue->destination->definition;
    const char *hosted_on = definition_text(definition, "hosted_on");
    if (hosted_on == NULL)
        return (Goal){definition_text(definition, "moved_from"), MOVE_HERE, NULL};
    const Definition *pull =
        pull_of_hosted_queue(queue->bus->broker->topology, definition, hosted_on);
    return (Goal){hosted_on, pull ? MOVE_SPLIT : MOVE_AWAY,
                  pull ? definition_text(pull, "selector") : NULL};
}

/* A return is always finished first, as part of the backlog is on either side. */
static MovePhase next_phase(MovePhase phase, MovePhase goal)
{
    if (phase == goal || phase == MOVE_RETURNING)
        return phase;
    if (goal == MOVE_HERE)
        return MOVE_ARRIVING;
    return phase == MOVE_AWAY ? goal : MOVE_LEAVING;
}

static void follow_topology(Move *move)
{
    const Queue *queue = queue_of(move);
    Goal goal = queue->destination
                    ? goal_of(queue)
                    : (Goal){!move->ended && old_bus_of(move) ? move->routing.old_bus : NULL,
                             MOVE_HERE, NULL};
    bool changed = move->ended != (goal.old_bus == NULL);

    move->ended = goal.old_bus == NULL;
    if (!move->ended && !g_str_equal(goal.old_bus, move->routing.old_bus)) {
        g_free(move->routing.old_bus);
        move->routing.old_bus = g_strdup(goal.old_bus);
        changed = true;
    }
    MovePhase from = changed && goal.phase == MOVE_HERE ? MOVE_ARRIVING : move->phase;
    MovePhase phase = move->ended ? MOVE_HERE : next_phase(from, goal.phase);
    if (phase == MOVE_SPLIT && g_strcmp0(goal.selector, move->selector) != 0) {
        g_free(move->selector);
        move->selector = g_strdup(goal.selector);
        changed = true;
    }
    if (changed || phase != move->phase)
        set_phase(move, phase);
    else
        enact(move);
}

static void start_if_configured(Queue *queue)
{
    Goal goal = goal_of(queue);
    if (goal.old_bus == NULL || queue->move != NULL)
        return;
    Move *move = move_new(queue->bus->broker, queue->id, goal.old_bus);
    set_phase(move, goal.phase == MOVE_HERE  ? MOVE_ARRIVING
                    : queue_depth(queue) > 0 ? MOVE_RETURNING
                                             : MOVE_AWAY);
    follow_topology(move);
}

void moves_refresh(Broker *broker)
{
    for (GList *node = broker->moves.head, *next; node != NULL; node = next) {
        next = node->next;
        if (queue_of(node->data) == NULL)
            move_free(node->data);
        else
            follow_topology(node->data);
    }
    EACH_VALUE (Bus, bus, broker->buses)
        EACH_VALUE (Destination, destination, bus->destinations)
            if (destination->queue != NULL)
                start_if_configured(destination->queue);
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

/* New messages may keep a transmission queue from ever being empty, so this goes by ids. */
static bool earlier_sends_have_crossed(Move *move)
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

static bool is_draining(const Move *move)
{
    return (move->phase == MOVE_ARRIVING || move->phase == MOVE_LEAVING) &&
           move->stages_awaited == 0 && move->awaited->len == 0;
}

bool move_pulls(const Move *move, const ForeignBus *engine)
{
    if (move->phase == MOVE_LEAVING)
        return !g_hash_table_contains(move->drained, engine->key);
    return !move->ended && move->phase != MOVE_AWAY && move->phase != MOVE_RETURNING;
}

bool move_awaits_drain(const Move *move, const ForeignBus *engine)
{
    return is_draining(move) && !g_hash_table_contains(move->drained, engine->key);
}

void move_drained(Move *move, const ForeignBus *engine)
{
    if (is_draining(move))
        g_hash_table_add(move->drained, g_strdup(engine->key));
}

/* An engine that has not reported an empty source yet; or NULL. */
static const ForeignBus *undrained_engine(const Move *move)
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
    if (move->routing.is_hosted_there || queue->policy.max_depth < 0)
        return UINT32_MAX;
    queue_await_room(queue, waiter);
    return (uint32_t)CLAMP(queue->policy.max_depth - (int64_t)queue_depth(queue), 0, UINT32_MAX);
}

bool move_take(Move *move, Message *message, GError **error)
{
    Queue *queue = queue_of(move);

    if (!budget_may_store(move->broker->budget, message_size(message), error))
        return false;
    message_envelope_add(message, ENVELOPE_VIA, move->routing.old_bus);
    queue_add(&queue, 1, message, true);
    return true;
}

static bool has_only_delayed(const Queue *queue)
{
    for (int priority = 0; priority < PRIORITY_LEVELS; priority++)
        if (prioq_seek(&queue->entries, priority, 0, (PrioqFilter){.ready = true}) != NULL)
            return false;
    return queue->taken == 0 && queue->retrying == 0;
}

/* Returns whether the pulls must look at it again. */
static bool advance(Move *move)
{
    Queue *held = move->routing.held;

    if (move->phase == MOVE_RETURNING) {
        if (!has_only_delayed(queue_of(move)))
            return false;
        set_phase(move, MOVE_AWAY);
        follow_topology(move);
        return true;
    }
    if (is_between(move->phase)) {
        if (!is_draining(move))
            return earlier_sends_have_crossed(move);
        if (undrained_engine(move) != NULL)
            return false;
        set_phase(move, move->phase == MOVE_ARRIVING ? MOVE_HERE : MOVE_RETURNING);
        return true;
    }
    if (held != NULL && queue_depth(held) + held->reserved > 0)
        return false;
    if (held != NULL)
        queue_delete(g_steal_pointer(&move->routing.held), "the move is complete");
    if (move->ended)
        move_free(move);
    else
        set_phase(move, move->phase);
    return false;
}

void moves_work(Broker *broker)
{
    bool changed = false;
    for (GList *node = broker->changing_moves.head, *next; node != NULL; node = next) {
        next = node->next;
        if (queue_of(node->data) != NULL)
            changed |= advance(node->data);
    }
    if (changed)
        broker_topology_changed(broker);
}

char *move_describe_wait(const Move *move)
{
    if (move->phase == MOVE_RETURNING)
        return queue_of(move)->taken > 0 ? g_strdup("transactions that hold its messages")
                                         : g_strdup("its backlog to be queued for the old bus");
    if (!is_between(move->phase))
        return NULL;
    if (!is_draining(move))
        return g_strdup("earlier messages to reach the old bus");
    const ForeignBus *engine = undrained_engine(move);
    return engine && engine->cluster
               ? g_strdup_printf("its backlog to be pulled from engine %s", engine->engine_id)
               : g_strdup("its backlog to be pulled from the old bus");
}

void moves_free(Broker *broker)
{
    while (broker->moves.head != NULL)
        move_free(broker->moves.head->data);
}

bool move_restore(Broker *broker, json_t *record)
{
    json_int_t id, held;
    const char *old_bus, *phase, *selector = NULL;
    int ended;
    if (json_unpack(record, "{sI ss ss sb sI s?s}", "id", &id, "old_bus", &old_bus, "phase", &phase,
                    "ended", &ended, "held", &held, "selector", &selector) != 0 ||
        !g_strv_contains(PHASE_NAMES, phase))
        return false;
    Move *move = move_new(broker, (uint64_t)id, old_bus);
    move->ended = ended;
    move->selector = g_strdup(selector);
    while (!g_str_equal(PHASE_NAMES[move->phase], phase))
        move->phase++;
    if (held != 0 && queue_of(move) != NULL)
        add_held_queue(move, (uint64_t)held);
    begin_waiting(move);
    return true;
}
