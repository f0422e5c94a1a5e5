/* bridge/foreign/push.h: sends a transmission queue to a third-party broker, at least once. The
 * decisions are in busmodel/foreign/send_policy.h. */
#pragma once
#include "bridge/foreign/foreign_link.h"

/* A managed link, freed with `foreign_link` or when the queue stays empty. */
void push_add(ForeignLink *foreign_link, TransmissionQueue *xmitq);
