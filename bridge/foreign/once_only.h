/* bridge/foreign/once_only.h: sends a transmission queue by the link protocol, to another bridge or
 * the JMS connector. */
#pragma once
#include "bridge/foreign/foreign_link.h"

/* A managed link, freed with `foreign_link` or when the queue stays empty. */
void once_only_add(ForeignLink *foreign_link, TransmissionQueue *xmitq);
