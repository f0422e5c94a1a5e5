#include "bridge/link/proxy.h"
#include "bridge/link/protocol.h"
#include "bridge/link/sender.h"
#include "busmodel/attributes.h"
#include "busmodel/interest.h"

enum { PROXY_WINDOW = 16384 };

static void on_verdict(Outlet *outlet, Entry *entry, const Verdict *verdict)
{
    sender_verdict_once_only(OWNER_OF(outlet, Sender, outlet), entry, verdict);
}

/* The subscription stays, however the link ends: only the peer's interest removes it. */
static void on_ended(Outlet *outlet, Ending ending, const pn_condition_t *why, GError **error)
{
    Sender *sender = OWNER_OF(outlet, Sender, outlet);
    sender_clear(sender);
    g_free(sender);
}

static const OutletCalls PROXY_CALLS = {
    .prepare = sender_prepare_once_only, .verdict = on_verdict, .ended = on_ended};

bool proxy_serve(Peer *peer, pn_link_t *link, GError **error)
{
    Connection *connection = peer->connection;
    g_autofree char *remote = property_text(connection, KEY_REMOTE);
    g_autofree char *local = property_text(connection, KEY_LOCAL);
    Mark marks[PRIORITY_LEVELS];

    if (remote == NULL || local == NULL || !property_marks(connection, marks))
        return bus_fail(error, BUS_ERROR_INVALID,
                        "a mapping's attach needs " KEY_REMOTE ", " KEY_LOCAL " and " KEY_MARKS);
    if (!name_check(DEFINITION_TOPIC_SPACE, local, error))
        return false;
    Subscription *proxy = interest_open_proxy(connection->bus, &connection->identity, peer->name,
                                              remote, local, error);
    if (proxy == NULL)
        return false;

    Sender *sender = g_new(Sender, 1);
    g_autoptr(GError) failure = NULL;
    sender_bind(sender, &PROXY_CALLS, connection, link, PROXY_WINDOW);
    sender->outlet.consumer.label = peer->name;
    if (!outlet_start(&sender->outlet, proxy->queue, NULL, &failure)) {
        endpoint_end(&sender->outlet.endpoint, false, condition_of(failure), failure->message);
        return true;
    }
    peer_echo_termini(link);
    property_put_text(pn_link_properties(link), KEY_RUN, connection->bus->broker->run);
    pn_link_open(link);
    if (!sender_resume(sender, marks))
        g_warning("mapping from '%s' to '%s': " OWN_STORE_RESTORED, connection->bus->name,
                  peer->name);
    return true;
}
