/* bridge/peer/sender.h: an outgoing link towards a foreign bus, from a transmission queue or a
 * proxy subscription.
 *
 * It keeps as much unsettled as the round trip needs and little more, because an urgent message
 * cannot overtake what is already on its way. */
#pragma once
#include "bridge/amqp/outgoing_link.h"
#include "busmodel/foreign/high_water_marks.h"

/* Embedded in its owner. */
typedef struct {
    OutgoingLink outgoing;
    bool awaiting_fence; /* From the receiver's attach until the next commit. */
    uint32_t in_flight, max_window;
    int64_t round_trip; /* The shortest seen, in microseconds; 0 before the first. */
    uint64_t timed_entry;
    int64_t timed_since; /* 0 while no delivery is timed. */
    char *refusal;       /* Until the dead letter that it explains is committed. */
    Waiter commit;
} Sender;

/* Overwrites `sender`. Its window starts at 0. */
void sender_bind(Sender *sender, const OutgoingLinkCalls *calls, Connection *connection,
                 const Attach *attach);
void sender_clear(Sender *sender); /* From `ended`. */

void sender_set_window(Sender *sender, uint32_t max_window);

/* Call last in `prepare`. It refuses a message that the foreign side would find too large. */
void sender_track(Sender *sender, OutgoingMessage *prepared);
/* Call from `disposition`, in place of consumer_settle. */
void sender_settle(Sender *sender, Entry *entry, Outcome outcome, const char *detail);

/* The rest is for once-only links. */

void sender_prepare_once_only(OutgoingLink *outgoing, OutgoingMessage *prepared);
/* Returns whether the entry was delivered. Otherwise the link has ended. */
bool sender_disposition_once_only(Sender *sender, Entry *entry, const Disposition *disposition);
/* Drops what has arrived already, and starts sending. False as for marks_drop_arrived. */
bool sender_resume(Sender *sender, const HighWaterMark marks[PRIORITY_LEVELS]);

#define OWN_STORE_RESTORED                                                                         \
    "this bridge's store was replaced or restored since they last spoke; nothing is dropped, so "  \
    "the foreign bus may get some messages twice"
