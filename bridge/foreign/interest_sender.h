/* bridge/foreign/interest_sender.h: the control link, on which this bus tells another which topics
 * its mappings want. */
#pragma once
#include "bridge/foreign/foreign_link.h"

/* Adds the managed link if it is missing. Call after each change of topology. */
void interest_sender_refresh(ForeignLink *foreign_link);

/* Some mapping has changes to send. */
void interest_sender_wake(ForeignLink *foreign_link);

/* Sends the list of mappings at once, if it can, before the link is given up. */
void interest_sender_flush(ForeignLink *foreign_link);

/* Why changes do not reach the foreign bus; or NULL. */
const char *interest_sender_problem(const ForeignLink *foreign_link);
