/* busmodel/foreign/publication_filter.h: lets a publication into a topic space once, when several
 * mappings bring it.
 *
 * The ways differ in speed and need not carry the same publications, so no high-water mark will do.
 * It keeps one bit for each publication of a source, in records that commit with the messages. */
#pragma once
#include "busmodel/bus/bus.h"
#include "busmodel/message/message.h"

/* By bus, topic space, source and block number: when the block last changed, and its bits. */
#define RECORD_PUBLICATIONS "link-publications"

typedef struct PublicationFilter PublicationFilter;

PublicationFilter *publication_filter_new(Broker *broker);
void publication_filter_free(PublicationFilter *filter);

/* Whether `space` has taken this publication before. */
bool publication_filter_has(PublicationFilter *filter, const Destination *space,
                            const Message *message);
/* Notes that it has taken it now, in the batch being filled. */
void publication_filter_add(PublicationFilter *filter, const Destination *space,
                            const Message *message);
