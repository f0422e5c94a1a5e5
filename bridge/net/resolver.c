#include "bridge/net/resolver.h"

typedef struct {
    char *host, *port;
    struct addrinfo *addresses;
    int failure;
} Host;

struct HostTable {
    GHashTable *hosts; /* By HOST:PORT. */
    HostsResolved *done;
};

static void host_free(void *pointer)
{
    Host *host = pointer;

    g_clear_pointer(&host->addresses, freeaddrinfo);
    g_free(host->host);
    g_free(host->port);
    g_free(host);
}

HostTable *host_table_new(void)
{
    HostTable *table = g_rc_box_new0(HostTable);

    table->hosts = name_table_new(g_free, host_free);
    return table;
}

void host_table_add(HostTable *table, const HostPort *address)
{
    Host host = {.host = g_strdup(address->host), .port = g_strdup_printf("%d", address->port)};

    g_hash_table_insert(table->hosts, host_port_format(address), g_memdup2(&host, sizeof host));
}

HostTable *host_table_ref(HostTable *table)
{
    return g_rc_box_acquire(table);
}

static void table_clear(void *table)
{
    g_hash_table_unref(((HostTable *)table)->hosts);
}

void host_table_unref(HostTable *table)
{
    g_rc_box_release_full(table, table_clear);
}

bool host_table_has_names(const HostTable *table)
{
    EACH_VALUE (Host, host, table->hosts)
        if (!g_hostname_is_ip_address(host->host))
            return true;
    return false;
}

void host_table_resolve_now(HostTable *table)
{
    EACH_VALUE (Host, host, table->hosts)
        host->failure =
            getaddrinfo(host->host, host->port, &(struct addrinfo){.ai_socktype = SOCK_STREAM},
                        &host->addresses);
}

static void resolve(void *table)
{
    host_table_resolve_now(table);
}

static void on_resolved(void *context, void *table)
{
    ((HostTable *)table)->done(context, table);
}

Worker *host_table_resolve(struct event_base *base, HostTable *table, HostsResolved *done,
                           void *context)
{
    static const WorkerCalls CALLS = {resolve, on_resolved, (GDestroyNotify)host_table_unref};

    table->done = done;
    return worker_start(base, &CALLS, table, context);
}

const struct addrinfo *host_table_find(const HostTable *table, const HostPort *address,
                                       GError **error)
{
    g_autofree char *key = host_port_format(address);
    const Host *host = g_hash_table_lookup(table->hosts, key);

    if (host->addresses == NULL)
        bus_fail(error, BUS_ERROR_SYSTEM, "cannot find host '%s': %s", host->host,
                 gai_strerror(host->failure));
    return host->addresses;
}
