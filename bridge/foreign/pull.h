/* bridge/foreign/pull.h: the managed link that takes messages from a queue or topic of a
 * third-party broker or a JMS provider. Each is acknowledged there only after it is committed here.
 */
#pragma once
#include "bridge/foreign/foreign_link.h"

/* These do nothing if the link has that pull already. */
void pull_add(ForeignLink *foreign_link, Definition *definition);
/* The connector's replies, each of which names its own address. */
void pull_add_replies(ForeignLink *foreign_link);
