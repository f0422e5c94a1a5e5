#include "bridge/listener/exposure.h"

bool exposure_check(const HostPort *address, bool login_is_on, const char *tls_hint, GError **error)
{
    if (host_port_is_loopback(address))
        return true;
    if (!address->tls)
        return bus_fail(error, BUS_ERROR_NOT_ALLOWED,
                        "a listener that is not on loopback needs login, and login needs TLS: %s, "
                        "or listen on 127.0.0.1",
                        tls_hint);
    return login_is_on ||
           bus_fail(error, BUS_ERROR_NOT_ALLOWED,
                    "a listener that is not on loopback needs login, and no user exists: run "
                    "'busbridge user add NAME', configure 'login', or listen on 127.0.0.1");
}

HostTable *listener_hosts(const Settings *settings)
{
    HostTable *hosts = host_table_new();

    for (guint i = 0; i < settings->listeners->len; i++)
        host_table_add(hosts, &((ListenerSettings *)settings->listeners->pdata[i])->address);
    if (settings->http.host)
        host_table_add(hosts, &settings->http);
    return hosts;
}
