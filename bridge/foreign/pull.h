/* bridge/foreign/pull.h: the managed link that takes messages from a queue or topic of a
 * third-party broker or a JMS provider. Each is acknowledged there once it is committed here. */
#pragma once
#include "bridge/foreign/managed_link.h"
#include "busmodel/topology/remote_address.h"

/* Adds those that the link lacks: one for each of its foreign bus's rules, and one for the
 * connector's replies. */
void pulls_add(ForeignLink *foreign_link);

/* Completes the attach of a receiver for a pull's source. `attach` borrows from `source`. */
void pull_set_source(Attach *attach, const RemoteTerminus *source);
