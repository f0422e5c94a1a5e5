/* busmodel/routing/subscription_identity.h: which subscription a receiver on a topic means. */
#pragma once
#include "busmodel/routing/subscription.h"

/* What its link says, besides the address. */
typedef struct {
    const char *client, *link_name;
    DestinationType capability;
    bool durable;        /* Its source is durable and never expires. */
    bool shared, global; /* Its source has these capabilities. */
    uint32_t timeout;    /* Its source's, in seconds. */
} SubscriberLink;

/* Fills the kind, client, name and ttl of `request`. Returns the name, for the caller to free. */
char *subscription_identify(const Address *address, const SubscriberLink *link,
                            SubscriptionRequest *request);

/* The durable one that a link with no source names, as JMS does to unsubscribe; or NULL. */
Subscription *subscription_of_link_name(const Bus *bus, const char *client, const char *link_name);
