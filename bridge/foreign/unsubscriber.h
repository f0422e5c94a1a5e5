/* bridge/foreign/unsubscriber.h: the managed link that removes the subscription of a pull that is
 * no longer wanted. */
#pragma once
#include "bridge/foreign/foreign_link.h"

/* Adds those that the link lacks. Each frees itself when it is done. */
void unsubscribers_add(ForeignLink *foreign_link);
