/* busmodel/topology/profile.h: what differs between the kinds of foreign bus, as rows of one
 * table. A new kind of broker is a new row in profile.c. */
#pragma once
#include "busmodel/topology/topology.h"

typedef enum {
    SUBSCRIBE_DURABLE_SOURCE, /* A durable terminus, known by container id and link name. */
    SUBSCRIBE_MQLIGHT,        /* private:PATTERN, with the longest time to live. */
    SUBSCRIBE_ENTITY,         /* TOPIC/subscriptions/NAME, which an administrator made. */
    SUBSCRIBE_NEVER,          /* Only queues can be read. */
} SubscribeStyle;

typedef struct {
    const char *name;
    bool link_protocol; /* It speaks docs/link-protocol.md. */
    bool connector;     /* It is the JMS connector. */

    /* Addresses: see remote_address.h. */
    const char *queue_prefix, *topic_prefix; /* Before a name, to make its address. */
    const char *whole_address_prefix;        /* A name that starts so is an address already. */
    const char *host_prefix;                 /* Before virtual_host, in the open. */
    bool escapes_names;                      /* Names are percent-encoded. */
    bool queue_managers; /* A name may be QUEUE@QMGR, and virtual_host is the queue manager. */
    bool capabilities;   /* A terminus says `queue` or `topic`. */
    bool topic_names_link;
    bool temporary_queues; /* It makes a queue for a receiver with a dynamic source. */
    SubscribeStyle subscribe;

    /* Messages: see foreign/adapt.h. */
    const char *duplicate_property; /* Carries the stable id; NULL for message-id. */
    bool honours_delay;             /* It holds a message until its x-opt-delivery-time. */
    bool keeps_annotations;         /* They are still there when the message is pulled again. */
    bool refuses_annotations;
    bool refuses_numeric_ids;  /* A message-id or correlation-id that is a uuid or a ulong. */
    bool refuses_foreign_user; /* A user-id other than the login. */
    bool needs_body;

    /* Outcomes: see foreign/send_policy.h. */
    bool bare_rejection_is_full; /* `rejected` with no error means that the queue is full. */
    bool releases_unroutable;    /* `released` on a topic means that nothing is bound to it. */
    const char
        *address_refusal; /* A condition that it also rejects with if the queue is missing. */

    unsigned sessions;    /* The most on one connection. Links are spread over them. */
    bool begins_once;     /* A session that ends takes a new connection. */
    uint32_t max_window;  /* The most unsettled deliveries that we send on one link. */
    uint32_t pull_window; /* The most credit that a pull gives. */
} BrokerProfile;

/* The values of the attribute `kind`, ended by NULL. */
extern const char *PROFILE_NAMES[];

const BrokerProfile *profile_of(const Definition *foreign_bus);

/* Whether it is another bridge: one that routes, and has topic spaces to map. */
static inline bool profile_is_busbridge(const BrokerProfile *profile)
{
    return profile->link_protocol && !profile->connector;
}

/* How messages for a foreign bus leave. */
typedef enum {
    FOREIGN_OUTBOUND,   /* Over a connection that this side makes. */
    FOREIGN_INBOUND,    /* Over a connection that the foreign side makes. */
    FOREIGN_IN_PROCESS, /* In memory, to another bus of this process. */
    FOREIGN_INDIRECT,   /* Over the link of its next hop. */
} ForeignMode;

ForeignMode foreign_mode_of(const Topology *topology, const Definition *foreign_bus);
