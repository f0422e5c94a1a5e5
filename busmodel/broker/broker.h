/* busmodel/broker/broker.h: the running buses of one process, and the root of the model.
 *
 * One thread owns all of it. It does no I/O: changes collect in a batch that the caller commits,
 * and the caller sets the time. The model runs ahead of the store and never undoes a change, so a
 * batch is either committed in the end or the process stops. */
#pragma once
#include "busmodel/bus/bus.h"
#include "busmodel/bus/hooks.h"
#include "busmodel/bus/records.h"

Broker *broker_new(const Limits *limits, Clock now);
void broker_free(Broker *broker);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Broker, broker_free)

void broker_set_time(Broker *broker, Clock now);
void broker_set_limits(Broker *broker, const Limits *limits);

/* Makes the running objects match `topology`, which is valid and is taken. What it leaves out is
 * deleted with its messages, and its consumers are evicted. */
void broker_apply(Broker *broker, Topology *topology);
/* topology_merge_file against what is running. */
Topology *broker_merge_file(Broker *broker, const Topology *file, GError **error);
/* The stored subscriptions that `topology` would delete; with `orphans`, instead those whose topic
 * space it makes an orphan, which go once that is drained. Borrowed, and in no order. */
GPtrArray *broker_lost_subscriptions(const Broker *broker, const Topology *topology, bool orphans);
/* The messages that would go if this definition were deleted. */
uint64_t broker_depth(const Broker *broker, const Definition *definition);

/* Does a bounded amount of due work: dispatch, delays, expiry, countdowns. Returns the
 * milliseconds after which to call it again at the latest; 0 if work is left. */
int64_t broker_work(Broker *broker);
/* Whether some queue has messages to dispatch. */
bool broker_is_busy(const Broker *broker);
