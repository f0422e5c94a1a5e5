#include "busmodel/bus/state.h"
#include "busmodel/message/message_edit.h"
#include "busmodel/migration/move_state.h"
#include "busmodel/routing/publish.h"
#include "busmodel/routing/subscription.h"
#include "busmodel/topology/pull_route.h"

static const char *const PHASE_NAMES[] = {"away",    "split",     "arriving",  "here",
                                          "leaving", "returning", "requeuing", NULL};

const char *move_phase_name(MovePhase phase)
{
    return PHASE_NAMES[phase];
}

const GQueue *broker_moves(const Broker *broker)
{
    return &broker->moves;
}

static bool send_to_old_bus(void *context, Message *copy, GError **error)
{
    Move *move = context;
    g_autofree char *address = move_address(move, move->routing.old_bus);
    RouteRequest request = {.role = ROLE_SEND, .address = address};
    Route *route = route_cached(&move->cache, queue_of(move)->bus, NULL, &request, NULL, error);
    return route != NULL && publish(route, copy, &(Publication){.together = true}, error);
}

static bool send_back(void *context, Message *copy, GError **error)
{
    const Move *move = context;
    if (move->phase != MOVE_RETURNING || move->return_id == 0)
        return send_to_old_bus(context, copy, error);

    g_autoptr(GByteArray) id = g_byte_array_new();
    wire_put_long(id, (int64_t)move->return_id);
    g_autoptr(Message) marked =
        message_with_pair(copy, SECTION_APPLICATION, PROPERTY_RETURN, (Bytes){id->data, id->len});
    return send_to_old_bus(context, marked, error);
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
                     json_pack("{sI ss ss sb sI ss* sI}", "id", (json_int_t)move->id, "old_bus",
                               move->routing.old_bus, "phase", PHASE_NAMES[move->phase], "ended",
                               move->ended, "held", (json_int_t)(held ? held->id : 0), "selector",
                               move->selector, "return", (json_int_t)move->return_id));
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

/* Makes routes, consumers and transfers match the phase. */
static void enact(Move *move)
{
    Queue *queue = queue_of(move), *held = move->routing.held;
    bool sends_back = move->phase == MOVE_AWAY || move->phase == MOVE_RETURNING;

    move->routing.is_hosted_there = move->phase == MOVE_AWAY || move->phase >= MOVE_LEAVING;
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
    move_add_pull_rule(move);
    queue_wake_room_waiters(queue);
    move->broker->generation++;
}

static void set_phase(Move *move, MovePhase phase)
{
    const Queue *queue = queue_of(move);
    if (phase != move->phase)
        g_message("%s on bus '%s': its move is in the phase '%s'", queue->label, queue->bus->name,
                  PHASE_NAMES[phase]);
    move->phase = phase;
    if (phase != MOVE_SPLIT && phase < MOVE_LEAVING)
        g_clear_pointer(&move->selector, g_free);
    if (is_between(phase) && move->routing.held == NULL)
        add_held_queue(move, 0);
    move_begin_waiting(move);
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
        .backlog = {.label = "the move to the old bus", .step = send_back, .context = move},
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
    if (phase == goal || phase >= MOVE_RETURNING)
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

static bool has_only_delayed(const Queue *queue)
{
    for (int priority = 0; priority < PRIORITY_LEVELS; priority++)
        if (prioq_seek(&queue->entries, priority, 0, (PrioqFilter){.ready = true}) != NULL)
            return false;
    return queue->taken == 0 && queue->retrying == 0;
}

static MovePhase phase_after(const Move *move)
{
    if (move->phase == MOVE_ARRIVING)
        return MOVE_HERE;
    if (move->phase == MOVE_LEAVING)
        return MOVE_RETURNING;
    return move->phase == MOVE_RETURNING && move->return_id != 0 ? MOVE_REQUEUING : MOVE_AWAY;
}

/* Returns whether the pulls must look at it again. */
static bool advance(Move *move)
{
    Queue *held = move->routing.held;

    if (is_between(move->phase)) {
        bool returning = move->phase == MOVE_RETURNING;
        if (!returning && !move_is_draining(move))
            return move_sends_have_crossed(move);
        if (returning ? !has_only_delayed(queue_of(move)) : move_undrained_engine(move) != NULL)
            return false;
        /* With no backlog there is nothing to overtake. */
        if (move->phase == MOVE_LEAVING)
            move->return_id = queue_depth(queue_of(move)) > 0 ? broker_take_id(move->broker) : 0;
        set_phase(move, phase_after(move));
        if (move->phase == MOVE_AWAY)
            follow_topology(move);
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

void moves_free(Broker *broker)
{
    while (broker->moves.head != NULL)
        move_free(broker->moves.head->data);
}

bool move_restore(Broker *broker, json_t *record)
{
    json_int_t id, held, return_id = 0;
    const char *old_bus, *phase, *selector = NULL;
    int ended;
    if (json_unpack(record, "{sI ss ss sb sI s?s s?I}", "id", &id, "old_bus", &old_bus, "phase",
                    &phase, "ended", &ended, "held", &held, "selector", &selector, "return",
                    &return_id) != 0 ||
        !g_strv_contains(PHASE_NAMES, phase))
        return false;
    Move *move = move_new(broker, (uint64_t)id, old_bus);
    move->ended = ended;
    move->return_id = (uint64_t)return_id;
    move->selector = g_strdup(selector);
    while (!g_str_equal(PHASE_NAMES[move->phase], phase))
        move->phase++;
    if (held != 0 && queue_of(move) != NULL)
        add_held_queue(move, (uint64_t)held);
    move_begin_waiting(move);
    return true;
}
