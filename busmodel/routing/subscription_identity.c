#include "busmodel/routing/subscription_identity.h"

/* The links of a shared subscription add to its name after a bar. */
static char *shared_name(const char *link_name)
{
    return g_strndup(link_name, strcspn(link_name, "|"));
}

static char *identify_mqlight(const Address *address, const SubscriberLink *link,
                              SubscriptionRequest *request)
{
    request->ttl = link->timeout;
    request->kind = address->share ? SUBSCRIPTION_MQLIGHT_SHARED : SUBSCRIPTION_MQLIGHT_PRIVATE;
    request->client = address->share ? "" : link->client;
    return address->share ? g_strconcat(address->share, ":", address->name, NULL)
                          : g_strdup(address->name);
}

static char *identify(const Address *address, const SubscriberLink *link,
                      SubscriptionRequest *request)
{
    /* As on Solace, a capability overrules the prefix. */
    if (address->prefix == PREFIX_DSUB && link->capability == TYPE_OPEN) {
        request->kind = SUBSCRIPTION_DSUB;
        request->client = "";
        return g_strdup(link->link_name);
    }
    bool durable = link->durable && link->capability != TYPE_TEMPORARY_TOPIC;
    if (link->shared) {
        request->kind = durable ? SUBSCRIPTION_SHARED_DURABLE : SUBSCRIPTION_SHARED_VOLATILE;
        request->client = link->global ? "" : link->client;
        return shared_name(link->link_name);
    }
    request->kind = durable ? SUBSCRIPTION_DURABLE : SUBSCRIPTION_TEMPORARY;
    request->client = link->client;
    return g_strdup(link->link_name);
}

char *subscription_identify(const Address *address, const SubscriberLink *link,
                            SubscriptionRequest *request)
{
    char *name =
        (address_is_mqlight(address) ? identify_mqlight : identify)(address, link, request);
    request->name = name;
    return name;
}

Subscription *subscription_of_link_name(const Bus *bus, const char *client, const char *link_name)
{
    g_autofree char *shared = shared_name(link_name);
    bool global = g_str_has_prefix(link_name + strlen(shared), "|global");
    const char *name = global ? shared : link_name;
    Subscription *found = subscription_find(bus, SUBSCRIPTION_DURABLE, global ? "" : client, name);
    return found ? found : subscription_find(bus, SUBSCRIPTION_DSUB, "", name);
}
