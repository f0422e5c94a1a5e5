/* busmodel/foreign/local_forwarder.h: empties a transmission queue without a socket: into another
 * bus of this process, onto the new first hop of a foreign bus that has become indirect, or from
 * where delayed messages wait. */
#pragma once
#include "busmodel/routing/transmission_queue.h"

/* Does nothing where a link has that job, or is stopped. */
void forwarder_start(TransmissionQueue *xmitq);
void forwarders_start(Broker *broker);
void forwarders_stop(Broker *broker);
/* Deletes their transmission queues that have stayed empty, and starts those that have waited for a
 * former link. Call once a second. */
void forwarders_sweep(Broker *broker);

/* Why it makes no progress; or NULL. */
const char *forwarder_problem(const TransmissionQueue *xmitq);
