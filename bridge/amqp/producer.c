/* A link that a client sends on. */
#include "bridge/amqp/client.h"
#include "bridge/amqp/inlet.h"
#include "bridge/log.h"

typedef struct {
    Inlet inlet;
    Client *client;
    Clues clues; /* Its address is Proton's. */
    RouteCache cache;
    Destination *temporary; /* Made by this link, and ends with it. */
    bool warned;
} Producer;

static Route *route_for(Producer *producer, const Message *message, GError **error)
{
    Connection *connection = producer->client->connection;
    Route *route = route_cached(&producer->cache, connection->bus, &connection->identity,
                                &producer->clues, message, error);
    if (route != NULL && route->warning != NULL && !producer->warned) {
        producer->warned = true;
        log_connection(G_LOG_LEVEL_WARNING, connection->id,
                       pn_link_name(producer->inlet.endpoint.link), "%s", route->warning);
    }
    return route;
}

static bool check_user_id(const Connection *connection, const Message *message, GError **error)
{
    if (message->properties[PROPERTY_USER_ID] == 0 || !access_enforced(connection->network->broker))
        return true;
    Bytes claimed = message_property(message, PROPERTY_USER_ID).content;
    return claimed.size == 0 || bytes_equal(claimed, bytes_of(connection->identity.user)) ||
           bus_fail(error, BUS_ERROR_UNAUTHORIZED,
                    "the message's user-id is not that of the user who logged in");
}

static void producer_message(Inlet *inlet, Message *message, pn_delivery_t *delivery)
{
    Producer *producer = OWNER_OF(inlet, Producer, inlet);
    Client *client = producer->client;
    Transaction *transaction =
        inlet->transaction ? client_transaction(client, inlet->transaction) : NULL;
    if (inlet->transaction != 0 && transaction == NULL) {
        inlet->transaction = 0;
        inlet_reject(inlet, delivery, "amqp:transaction:unknown-id",
                     "the message names no open transaction");
        return;
    }
    if (client->dialect->stores_unsettled && !pn_delivery_settled(delivery))
        message->durable = true;

    g_autoptr(GError) error = NULL;
    Publication publication = {.client = client->id};
    Route *route = check_user_id(client->connection, message, &error)
                       ? route_for(producer, message, &error)
                       : NULL;
    if (route != NULL &&
        (transaction ? transaction_send(transaction, &producer->clues, message, &error)
                     : publish(route, message, &publication, &error))) {
        inlet_accept(inlet, delivery, publication.awaits_commit);
        return;
    }
    if (transaction != NULL)
        transaction_doom(transaction, error);
    inlet_reject(inlet, delivery, condition_of(error), error->message);
}

static void producer_malformed(Inlet *inlet, Bytes bytes, pn_delivery_t *delivery,
                               const GError *error)
{
    Transaction *transaction =
        client_transaction(OWNER_OF(inlet, Producer, inlet)->client, inlet->transaction);
    if (transaction != NULL)
        transaction_doom(transaction, error);
    inlet_reject(inlet, delivery, condition_of(error), error->message);
}

static void producer_ended(Inlet *inlet, Ending ending, const pn_condition_t *why)
{
    Producer *producer = OWNER_OF(inlet, Producer, inlet);
    route_cache_clear(&producer->cache);
    g_clear_pointer(&producer->temporary, temporary_delete);
    g_free(producer);
}

bool producer_attach(Client *client, pn_link_t *link, const Terminus *target, GError **error)
{
    static const InletCalls CALLS = {
        .message = producer_message, .malformed = producer_malformed, .ended = producer_ended};
    Producer *producer = g_new0(Producer, 1);
    producer->client = client;
    inlet_bind(&producer->inlet, &CALLS, client->connection, link);

    pn_terminus_t *reply = pn_link_target(link);
    pn_terminus_set_type(reply, PN_TARGET);
    if (wire_is_true(&target->fields[TERMINUS_DYNAMIC]) &&
        (producer->temporary = terminus_create(client, target, reply, error)) == NULL)
        return false;
    producer->clues = (Clues){.role = ROLE_SEND,
                              .capability = target->type,
                              .address = pn_terminus_get_address(reply),
                              .mqlight = client->dialect->topics_by_default};
    if (clues_settled(&producer->clues) && route_for(producer, NULL, error) == NULL)
        return false;
    inlet_open(&producer->inlet);
    return true;
}
