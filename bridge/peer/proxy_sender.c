#include "bridge/peer/proxy_sender.h"
#include "bridge/peer/protocol.h"
#include "bridge/peer/sender.h"
#include "busmodel/mapping/proxy.h"
#include "busmodel/topology/attributes.h"

static void on_disposition(OutgoingLink *outgoing, Entry *entry, const Disposition *disposition)
{
    sender_disposition_once_only(OWNER_OF(outgoing, Sender, outgoing), entry, disposition);
}

/* The subscription stays, however the link ends: only the peer's interest removes it. */
static void on_ended(OutgoingLink *outgoing, DetachCause cause, const Condition *why,
                     GError **error)
{
    Sender *sender = OWNER_OF(outgoing, Sender, outgoing);
    sender_clear(sender);
    g_free(sender);
}

static const OutgoingLinkCalls PROXY_CALLS = {
    .prepare = sender_prepare_once_only, .disposition = on_disposition, .ended = on_ended};

bool proxy_serve(Peer *peer, const Attach *attach, GError **error)
{
    Connection *connection = peer->connection;
    g_autofree char *remote = property_text(&attach->properties, KEY_REMOTE);
    g_autofree char *local = property_text(&attach->properties, KEY_LOCAL);
    HighWaterMark marks[PRIORITY_LEVELS];

    if (remote == NULL || local == NULL || !property_marks(&attach->properties, marks))
        return bus_fail(error, BUS_ERROR_INVALID,
                        "a mapping's attach needs " KEY_REMOTE ", " KEY_LOCAL " and " KEY_MARKS);
    if (!name_check(DEFINITION_TOPIC_SPACE, local, error))
        return false;
    Subscription *proxy =
        proxy_open(connection->bus, &connection->identity, peer->name, remote, local, error);
    if (proxy == NULL)
        return false;

    Sender *sender = g_new(Sender, 1);
    g_autoptr(GError) failure = NULL;
    sender_bind(sender, &PROXY_CALLS, connection, attach);
    sender->outgoing.consumer.label = peer->name;
    if (!outgoing_link_start(&sender->outgoing, proxy->queue, NULL, &failure)) {
        amqp_link_end(&sender->outgoing.link, false, condition_of(failure), failure->message);
        return true;
    }
    property_put_text(&sender->outgoing.link.properties, KEY_INCARNATION,
                      broker_incarnation(connection->bus->broker));
    amqp_link_open(&sender->outgoing.link);
    if (!sender_resume(sender, marks))
        g_warning("mapping from '%s' to '%s': " OWN_STORE_RESTORED, connection->bus->name,
                  peer->name);
    return true;
}
