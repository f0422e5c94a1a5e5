/* busmodel/foreign/adapt.h: changes a message to suit the kind of broker that it goes to, or comes
 * from. Each function returns a new reference; docs/links.md states the rules. */
#pragma once
#include "busmodel/bus/bus.h"
#include "busmodel/message/message.h"

/* An id that is the same each time that an entry is sent. */
char *adapt_stable_id(const Broker *broker, uint64_t entry, const Message *message);

/* For a third-party broker. */
Message *adapt_for_broker(const ForeignBus *foreign, uint64_t entry, Message *message);

/* Adds the number of links that it will have crossed, if it has crossed any before: a broker or
 * JMS provider keeps no envelope, and a pull may bring the message back. */
Message *adapt_count_hops(const ForeignBus *foreign, Message *message);

/* For a message that a pull has received, and that is not queued yet. With `topic_source`, the
 * pull's `from`, it sets the message's topic too. */
Message *adapt_pulled(const ForeignBus *foreign, const char *topic_source, Message *message);
