/* busmodel/foreign/reply_address.h: maps a request's reply-to across the link to a third-party
 * broker, so that the responder can use it on its own side. */
#pragma once
#include "busmodel/bus/bus.h"
#include "busmodel/message/message.h"

/* For a pulled request: a reference to it whose reply-to leads back over the link. */
Message *reply_through_link(const ForeignBus *foreign, Message *message);

typedef enum {
    REPLY_UNCHANGED, /* It has none, or one that means nothing here. */
    REPLY_TO_REMOTE, /* `address` is the broker's: the destination is there, or a pull feeds it. */
    REPLY_TO_TEMPORARY, /* `address` is ours. Replies need a temporary queue on the broker. */
} ReplyWay;

/* How replies to a request that goes to the broker can come back. It remembers the last answer.
 * Zeroed is empty. */
typedef struct {
    ReplyWay way;
    char *address;
    bool topic;

    char *reply_to;
    uint64_t generation;
} ReplyRoute;

ReplyWay reply_route_find(ReplyRoute *route, const ForeignBus *foreign, const Message *request);
void reply_route_clear(ReplyRoute *route);

/* The values of x-opt-jms-reply-to. */
typedef enum { REPLY_QUEUE, REPLY_TOPIC, REPLY_TEMPORARY_QUEUE, REPLY_TEMPORARY_TOPIC } ReplyType;

/* A copy with another reply-to. */
Message *reply_readdress(const Message *request, const char *address, ReplyType type);
