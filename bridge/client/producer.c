/* A link that a client sends on. */
#include "bridge/amqp/incoming_link.h"
#include "bridge/base/log.h"
#include "bridge/client/client.h"
#include "busmodel/routing/destination.h"

typedef struct {
    IncomingLink incoming;
    Client *client;
    RouteRequest route_request; /* Its address is the link's. */
    RouteCache cache;
    Destination *temporary; /* Made by this link, and ends with it. */
    bool warned;
    GList creator_node;
} Producer;

static Route *route_for(Producer *producer, const Message *message, GError **error)
{
    Connection *connection = producer->client->connection;
    Route *route = route_cached(&producer->cache, connection->bus, &connection->identity,
                                &producer->route_request, message, error);
    if (route != NULL && route->warning != NULL && !producer->warned) {
        producer->warned = true;
        log_connection(G_LOG_LEVEL_WARNING, connection->id, producer->incoming.link.name, "%s",
                       route->warning);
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

static void producer_message(IncomingLink *incoming, Message *message, Delivery *delivery)
{
    Producer *producer = OWNER_OF(incoming, Producer, incoming);
    Client *client = producer->client;
    Transaction *transaction =
        incoming->transaction ? client_transaction(client, incoming->transaction) : NULL;
    if (incoming->transaction != 0 && transaction == NULL) {
        incoming->transaction = 0;
        incoming_link_reject(incoming, delivery, "amqp:transaction:unknown-id",
                             "the message names no open transaction");
        return;
    }
    if (client->dialect->stores_unsettled && !delivery_is_settled(delivery))
        message->durable = true;

    g_autoptr(GError) error = NULL;
    Publication publication = {.client = client->id};
    Route *route = check_user_id(client->connection, message, &error)
                       ? route_for(producer, message, &error)
                       : NULL;
    if (route != NULL &&
        (transaction ? publish_prepare(route, message, &error) &&
                           transaction_send(transaction, &producer->route_request, message, &error)
                     : publish(route, message, &publication, &error))) {
        incoming_link_accept(incoming, delivery, publication.awaits_commit);
        return;
    }
    if (incoming_link_offer_again(incoming, message, delivery, error))
        return;
    if (transaction != NULL)
        transaction_set_rollback_only(transaction, error);
    incoming_link_reject(incoming, delivery, condition_of(error), error->message);
}

static void producer_malformed(IncomingLink *incoming, Message *wrapped, Delivery *delivery,
                               const GError *error)
{
    Transaction *transaction =
        client_transaction(OWNER_OF(incoming, Producer, incoming)->client, incoming->transaction);
    if (transaction != NULL)
        transaction_set_rollback_only(transaction, error);
    incoming_link_reject(incoming, delivery, condition_of(error), error->message);
}

static void producer_ended(IncomingLink *incoming, DetachCause cause, const Condition *why)
{
    Producer *producer = OWNER_OF(incoming, Producer, incoming);
    list_leave(&producer->client->creators, &producer->creator_node);
    route_cache_clear(&producer->cache);
    g_clear_pointer(&producer->temporary, temporary_delete);
    g_free(producer);
}

bool producer_attach(Client *client, const Attach *attach, GError **error)
{
    static const IncomingLinkCalls CALLS = {
        .message = producer_message, .malformed = producer_malformed, .ended = producer_ended};
    Producer *producer = g_new0(Producer, 1);
    producer->client = client;
    incoming_link_bind(&producer->incoming, &CALLS, client->connection, attach);

    amqp_link_take_name(&producer->incoming.link);
    Terminus target = attach->target;
    target.absent = false;
    if (!terminus_create(client, &target, false, &producer->temporary, error))
        return false;
    if (producer->temporary != NULL)
        list_join(&client->creators, &producer->creator_node, producer);
    amqp_link_set_terminus(&producer->incoming.link, &target);
    producer->route_request = (RouteRequest){.role = ROLE_SEND,
                                             .capability = terminus_type(&target),
                                             .address = producer->incoming.link.address,
                                             .dialect = client->dialect};
    if (route_request_is_fixed(&producer->route_request) &&
        route_for(producer, NULL, error) == NULL)
        return false;
    incoming_link_open(&producer->incoming);
    return true;
}

void producers_review(Client *client)
{
    Connection *connection = client->connection;
    g_autoptr(GError) error = NULL;
    if (client->creators.head == NULL || access_check(connection->bus, &connection->identity,
                                                      ROLE_CREATE_TEMPORARY, NULL, 0, NULL, &error))
        return;
    for (Producer *producer; (producer = g_queue_peek_head(&client->creators)) != NULL;)
        amqp_link_close(&producer->incoming.link, G_LOG_LEVEL_WARNING, condition_of(error),
                        error->message);
}
