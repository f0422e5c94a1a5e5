/* bridge/foreign/profiles.h: what differs between the kinds of foreign bus, as rows of one table.
 */
#pragma once
#include "bridge/amqp/outgoing_link.h"
#include "busmodel/foreign/forward.h"

typedef enum {
    SUBSCRIBE_DURABLE_SOURCE, /* A durable terminus, known by container id and link name. */
    SUBSCRIBE_MQLIGHT,        /* private:PATTERN, with the longest time to live. */
    SUBSCRIBE_ENTITY,         /* TOPIC/subscriptions/NAME, which an administrator made. */
    SUBSCRIBE_NEVER,          /* Only queues can be read. */
} SubscribeStyle;

typedef struct {
    const char *name;
    bool link_protocol; /* It speaks the link protocol. */
    bool connector;     /* It is the JMS connector. */

    const char *queue_prefix, *topic_prefix; /* Before a name, to make its address. */
    const char *host_prefix;                 /* Before virtual_host, in the open. */
    bool path_addresses; /* Names are percent-encoded, unless they are a path already. */
    bool queue_managers; /* A name may be QUEUE@QMGR, and virtual_host is the queue manager. */
    bool capabilities;   /* A terminus says `queue` or `topic`. */
    bool topic_names_link;
    SubscribeStyle subscribe;

    const char *duplicate_property; /* Carries the stable id; NULL for message-id. */
    bool bare_rejection_is_full;    /* `rejected` with no error means that the queue is full. */
    bool releases_unroutable;       /* `released` on a topic means that nothing is bound to it. */

    unsigned sessions;   /* The most on one connection. Links are spread over them. */
    bool begins_once;    /* A session that ends takes a new connection. */
    uint32_t max_window; /* The most unsettled deliveries on one link. */
} BrokerProfile;

const BrokerProfile *profile_of(const Definition *foreign_bus);

/* How a third-party broker names something that a link sends to or receives from. */
typedef struct {
    char *address;
    char *link_name;        /* NULL where any will do. */
    const char *capability; /* Or NULL. */
    bool durable;           /* A subscription that outlives the link. */
    uint32_t timeout;       /* The same in MQ Light's terms, in seconds. */
} RemoteTerminus;

void remote_terminus_clear(RemoteTerminus *node);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(RemoteTerminus, remote_terminus_clear)

/* `foreign_bus` is the definition of the first hop. These fail for what the kind cannot reach. */
bool profile_target(const Definition *foreign_bus, const char *name, bool topic,
                    RemoteTerminus *node, GError **error);
bool profile_source(const Definition *foreign_bus, const char *from, RemoteTerminus *node,
                    GError **error);

/* The open's hostname; NULL for the host that was dialled. */
char *profile_hostname(const Definition *foreign_bus);

typedef enum { SEND_DELIVERED, SEND_RETRY, SEND_REFUSED } SendResult;
SendResult profile_classify(const BrokerProfile *profile, const Disposition *disposition,
                            bool topic);

/* A reference to `message` that carries an id which is the same each time that it is sent. */
Message *profile_identify(const BrokerProfile *profile, const Broker *broker, uint64_t entry,
                          Message *message);
