#include "bridge/client/client.h"
#include "bridge/base/log.h"
#include "busmodel/routing/destination.h"

#define SOLE_CONNECTION "sole-connection-for-container"
#define SHARED_CLIENT_ID "busbridge:shared-client-id"

DestinationType terminus_type(const Terminus *terminus)
{
    DestinationType type = TYPE_TEMPORARY_TOPIC;
    while (type != TYPE_OPEN &&
           !wire_has_symbol(&terminus->capabilities, destination_type_name(type)))
        type--;
    return type;
}

bool terminus_create(Client *client, Terminus *terminus, bool source, Destination **temporary,
                     GError **error)
{
    Bus *bus = client->connection->bus;
    DestinationType type = terminus_type(terminus);
    g_auto(Address) address = {0};
    if (!terminus->dynamic &&
        (!source || type != TYPE_TEMPORARY_QUEUE ||
         !address_parse(terminus->address, true, &address, NULL) ||
         address_is_temporary(&address) || temporary_named(bus, address.name) != NULL))
        return true;
    if (!access_check(bus, &client->connection->identity, ROLE_CREATE_TEMPORARY, NULL, 0, NULL,
                      error))
        return false;
    if (!terminus->dynamic)
        return (*temporary = temporary_create_named(bus, address.name, client, error)) != NULL;
    bool topic = type == TYPE_TOPIC || type == TYPE_TEMPORARY_TOPIC;
    *temporary =
        temporary_create(bus, topic ? DEFINITION_TOPIC_SPACE : DEFINITION_QUEUE, client, error);
    if (*temporary != NULL)
        terminus->address = (*temporary)->name;
    return *temporary != NULL;
}

static void refuse(Client *client, const char *condition, const char *description,
                   const char *invalid_field)
{
    log_connection(G_LOG_LEVEL_WARNING, client->connection->id, NULL, "refused: %s", description);
    connection_refuse(client->connection, condition, description, invalid_field);
}

/* False if the client was refused, and so is gone. */
static bool claim_id(Client *client)
{
    Connection *connection = client->connection;
    ClientIdHolder *replaced;
    g_autoptr(GError) error = NULL;
    if (!client_id_claim(client->ids, connection->bus->name, connection->remote_container,
                         &client->holder, &replaced, &error)) {
        refuse(client, client->dialect->refusal ? client->dialect->refusal : "amqp:invalid-field",
               error->message, "container-id");
        return false;
    }
    if (replaced != NULL)
        connection_close(OWNER_OF(replaced, Client, holder)->connection, "amqp:link:stolen",
                         "a newer connection took over its client id");
    return true;
}

static bool may_connect(const Client *client, GError **error)
{
    const Connection *connection = client->connection;
    return access_check_login(connection->bus->broker, &connection->identity,
                              connection->may_be_anonymous, error) &&
           access_check(connection->bus, &connection->identity, ROLE_CONNECT, NULL, 0, NULL, error);
}

static void answer_open(Client *client, const Open *open)
{
    Connection *connection = client->connection;
    connection->container = g_strconcat("busbridge-", connection->bus->name, NULL);
    WireValue shared;
    wire_map_find(&open->properties, bytes_of(SHARED_CLIENT_ID), &shared);
    client->shares_id = wire_is_text(&shared);
    client->id = client->shares_id ? field_text(&shared) : g_strdup(connection->remote_container);
    client->xa =
        (XaClient){.bus = connection->bus, .who = &connection->identity, .client = client->id};
    WireValue product;
    wire_map_find(&open->properties, bytes_of("product"), &product);
    client->settles_all_seen = bytes_equal(product.content, bytes_of("QpidJMS"));
    client->holder = (ClientIdHolder){.user = connection->identity.user,
                                      .sole = wire_has_symbol(&open->desired, SOLE_CONNECTION),
                                      .takes_over = client->dialect->takes_over};
    g_autoptr(GError) error = NULL;
    if (!may_connect(client, &error)) {
        refuse(client, condition_of(error), error->message, NULL);
        return;
    }
    if (!claim_id(client))
        return;
    connection->refusal = client->dialect->refusal;
    wire_put_string(wire_map_add(&connection->properties, "product"), "busbridge");
    wire_put_string(wire_map_add(&connection->properties, "version"), BUSBRIDGE_VERSION);
    wire_put_string(wire_map_add(&connection->properties, "topic-prefix"), "topic://");
    connection_open(connection, NULL,
                    "ANONYMOUS-RELAY SHARED-SUBS DELAYED_DELIVERY " SOLE_CONNECTION);
    log_connection(
        G_LOG_LEVEL_MESSAGE, connection->id, NULL, "opened from %s by client '%s'%s%s on bus '%s'",
        stream_peer(connection->stream), client->id, connection->identity.user ? ", user " : "",
        connection->identity.user ? connection->identity.user : "", connection->bus->name);
}

static bool client_attached(Connection *connection, const Attach *attach, GError **error)
{
    Client *client = connection->owner;
    if (g_strcmp0((attach->sends ? &attach->source : &attach->target)->address, XA_ADDRESS) == 0)
        return xa_attach(client, attach, error);
    if (attach->sends)
        return client_consumer_attach(client, attach, error);
    if (!attach->target.coordinator)
        return producer_attach(client, attach, error);
    coordinator_attach(client, attach);
    return true;
}

static void client_closed(Connection *connection, const char *why)
{
    Client *client = connection->owner;
    log_connection(G_LOG_LEVEL_MESSAGE, connection->id, NULL, "ended: %s", why);
    client_id_release(client->ids, &client->holder);
    g_clear_pointer(&client->transactions, g_hash_table_unref);
    xa_client_clear(&client->xa);
    application_clear(&client->application);
    g_free(client->id);

    g_free(client);
}

static void client_acknowledged_late(Connection *connection, uint64_t id)
{
    Transaction *transaction = client_transaction(connection->owner, id);
    g_autoptr(GError) error = NULL;
    bus_fail(&error, BUS_ERROR_NOT_FOUND,
             "it acknowledges a message that had gone back to its queue, as its link had ended");
    if (transaction != NULL)
        transaction_set_rollback_only(transaction, error);
}

static const ConnectionCalls CALLS = {.attached = client_attached, .closed = client_closed};

void client_adopt(Connection *connection, const Open *open, GHashTable *ids,
                  const ListenerDialect *dialect)
{
    Client *client = g_new(Client, 1);
    *client = (Client){.ids = ids, .connection = connection, .dialect = dialect};
    connection->calls = &CALLS;
    connection->owner = client;
    connection->acknowledged_late = client_acknowledged_late;
    application_init(&client->application, connection->bus->broker);
    answer_open(client, open);
}

void clients_review(Network *network)
{
    for (GList *node = network->connections.head, *next; node != NULL; node = next) {
        Connection *connection = node->data;
        next = node->next;
        g_autoptr(GError) error = NULL;
        if (connection->calls != &CALLS)
            continue;
        if (may_connect(connection->owner, &error)) {
            client_consumers_review(connection->owner);
            producers_review(connection->owner);
        } else {
            connection_close(connection, condition_of(error), error->message);
        }
    }
}
