/* busmodel/migration/move.h: a queue or durable subscription that also exists on an old bus, and
 * the steps by which its messages change sides in order.
 *
 *     away -> arriving -> here -> leaving -> returning -> requeuing -> away
 *
 * In the phases between, new messages wait on a second queue, so that they cannot overtake
 * the backlog. A queue may be split on its way from away. A subscription only arrives. */
#pragma once
#include "busmodel/queue/transfer.h"
#include "busmodel/routing/route.h"

/* The application property that holds a `return_id`. */
#define PROPERTY_RETURN "BusbridgeReturn"

typedef enum {
    MOVE_AWAY,      /* Sends go to the old bus, and nobody consumes here. */
    MOVE_SPLIT,     /* Sends go to the old bus, and those that a selector picks are pulled back. */
    MOVE_ARRIVING,  /* Its backlog is pulled from the old bus. */
    MOVE_HERE,      /* Only what the old bus's producers still send is pulled. */
    MOVE_LEAVING,   /* The pull empties the old queue, so that no batch of it is in doubt. */
    MOVE_RETURNING, /* Its backlog is sent to the old bus. */
    MOVE_REQUEUING, /* The connector puts what producers there have sent meanwhile behind it. */
} MovePhase;

typedef struct {
    QueueMove routing; /* What its queue's `move` points to. */
    Broker *broker;
    uint64_t id; /* Its queue's, which may have gone until the next moves_work. */
    MovePhase phase;
    char *selector;     /* Of its pull, from when it is split until it arrives or has left. */
    uint64_t return_id; /* Tells the backlog of its last return from other messages; or 0. */
    bool ended;         /* It has no old bus any more, and stays only for what is held. */

    /* What was on its way to the old bus when the phase began has to get there first. */
    GArray *awaited;     /* The newest entry of each transmission queue, as an EntryRef. */
    int stages_awaited;  /* A cluster's messages pass two transmission queues. */
    GHashTable *drained; /* The engines whose queue was found empty after that. */

    Transfer backlog, held;
    RouteCache cache;
    GList node, changing_node;
} Move;

static inline Move *move_of(const Queue *queue)
{
    return queue && queue->move ? OWNER_OF(queue->move, Move, routing) : NULL;
}

const char *move_phase_name(MovePhase phase);

/* Makes a durable subscription take over the one with its client id and name on `old_bus`. */
void move_subscription(Subscription *subscription, const ForeignBus *old_bus);

/* Whether a pull from this engine is wanted. */
bool move_pulls(const Move *move, const ForeignBus *engine);
/* Whether that pull is to find out when its source is empty, and then call move_drained. */
bool move_awaits_drain(const Move *move, const ForeignBus *engine);
void move_drained(Move *move, const ForeignBus *engine);

/* How many more pulled messages fit. If there is a limit, `waiter` is woken when that may rise. */
uint32_t move_room(const Move *move, Waiter *waiter);
/* Queues a pulled message, ahead of what is held. False if the disk is full. */
bool move_take(Move *move, Message *message, GError **error);

/* What a move that is under way waits for, as a clause; NULL for any other. */
char *move_describe_wait(const Move *move);

/* Every Move, oldest first. */
const GQueue *broker_moves(const Broker *broker);

/* The rest is for the broker. */

/* Starts and ends moves to match the topology. */
void moves_refresh(Broker *broker);
/* Takes each move as far as it can go now. */
void moves_work(Broker *broker);
void moves_free(Broker *broker);

#define RECORD_MOVE "move"
bool move_restore(Broker *broker, json_t *record);
