/* busmodel/migration/move_state.h: what move.c and move_pull.c share. */
#pragma once
#include "busmodel/migration/move.h"

static inline Queue *queue_of(const Move *move)
{
    return broker_queue(move->broker, move->id);
}

static inline ForeignBus *old_bus_of(const Move *move)
{
    return bus_foreign(queue_of(move)->bus, move->routing.old_bus);
}

static inline bool is_between(MovePhase phase)
{
    return phase == MOVE_ARRIVING || phase >= MOVE_LEAVING;
}

char *move_address(const Move *move, const char *bus);
/* The rule stays while no pull runs, and with it the record of the batches in doubt. */
void move_add_pull_rule(const Move *move);
/* Drains that were begun before count for nothing. */
void move_begin_waiting(Move *move);
/* New messages may keep a transmission queue from ever being empty, so this goes by ids. */
bool move_sends_have_crossed(Move *move);
bool move_is_draining(const Move *move);
/* An engine that has not reported an empty source yet; or NULL. */
const ForeignBus *move_undrained_engine(const Move *move);
