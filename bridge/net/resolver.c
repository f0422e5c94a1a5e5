#include "bridge/net/resolver.h"
#include <event2/dns.h>

struct Lookup {
    LookupDone *done; /* NULL once cancelled. */
    void *context;
    struct evdns_base *resolver; /* Its own, so that changes to resolv.conf and hosts count. */
    struct evdns_getaddrinfo_request *request;
    struct evutil_addrinfo *addresses;
    int failure;
    struct event *finish;
};

static void lookup_free(Lookup *lookup)
{
    if (lookup->resolver)
        evdns_base_free(lookup->resolver, 0);
    if (lookup->addresses)
        evutil_freeaddrinfo(lookup->addresses);
    event_free(lookup->finish);
    g_free(lookup);
}

static void on_finish(evutil_socket_t unused, short what, void *context)
{
    Lookup *lookup = context;

    if (lookup->done)
        lookup->done(lookup->context, g_steal_pointer(&lookup->addresses),
                     evutil_gai_strerror(lookup->failure));
    lookup_free(lookup);
}

/* The resolver is still on the stack, and may have more callbacks queued for this turn. */
static void on_answer(int failure, struct evutil_addrinfo *addresses, void *context)
{
    Lookup *lookup = context;

    lookup->request = NULL;
    lookup->failure = failure;
    lookup->addresses = addresses;
    evtimer_add(lookup->finish, &(struct timeval){0});
}

Lookup *lookup_start(struct event_base *base, const HostPort *address, LookupDone *done,
                     void *context)
{
    g_autofree char *port = g_strdup_printf("%d", address->port);
    struct evutil_addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_protocol = IPPROTO_TCP};
    Lookup *lookup = g_new(Lookup, 1);

    *lookup =
        (Lookup){.done = done, .context = context, .finish = evtimer_new(base, on_finish, lookup)};
    if (g_hostname_is_ip_address(address->host)) {
        struct evutil_addrinfo *addresses = NULL;
        hints.ai_flags = EVUTIL_AI_NUMERICHOST;
        int failure = evutil_getaddrinfo(address->host, port, &hints, &addresses);
        on_answer(failure, addresses, lookup);
        return lookup;
    }
    lookup->resolver = evdns_base_new(base, 0);
    /* Some resolvers do not echo the case of a name, and their answers would be ignored. */
    evdns_base_set_option(lookup->resolver, "randomize-case", "0");
    evdns_base_resolv_conf_parse(lookup->resolver, DNS_OPTIONS_ALL, "/etc/resolv.conf");
    lookup->request =
        evdns_getaddrinfo(lookup->resolver, address->host, port, &hints, on_answer, lookup);
    return lookup;
}

void lookup_cancel(Lookup *lookup)
{
    lookup->done = NULL;
    if (lookup->request)
        evdns_getaddrinfo_cancel(lookup->request);
    else if (lookup->resolver == NULL)
        lookup_free(lookup);
}
