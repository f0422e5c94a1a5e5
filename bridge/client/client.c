#include "bridge/client/client.h"
#include "bridge/base/log.h"
#include "busmodel/routing/destination.h"

#define SOLE_CONNECTION "sole-connection-for-container"

static const Dialect STANDARD = {0};
static const Dialect MQLIGHT = {.topics_by_default = true,
                                .takes_over = true,
                                .stores_unsettled = true,
                                .refusal = "amqp:not-allowed"};

void terminus_read(const Connection *connection, bool source, Terminus *terminus)
{
    const WireValue *value = &connection->frame->fields[source ? ATTACH_SOURCE : ATTACH_TARGET];
    wire_fields(value, terminus->fields, TERMINUS_FIELDS);
    terminus->descriptor = value->descriptor;
    terminus->capabilities = &terminus->fields[source ? SOURCE_CAPABILITIES : TARGET_CAPABILITIES];
    terminus->type = TYPE_TEMPORARY_TOPIC;
    while (terminus->type != TYPE_OPEN &&
           !wire_has_symbol(terminus->capabilities, destination_type_name(terminus->type)))
        terminus->type--;
}

Destination *terminus_create(Client *client, const Terminus *terminus, pn_terminus_t *reply,
                             GError **error)
{
    Connection *connection = client->connection;
    bool topic = terminus->type == TYPE_TOPIC || terminus->type == TYPE_TEMPORARY_TOPIC;
    if (!access_check(connection->bus, &connection->identity, ROLE_CREATE_TEMPORARY, NULL, 0, NULL,
                      error))
        return NULL;
    Destination *temporary = temporary_create(
        connection->bus, topic ? DEFINITION_TOPIC_SPACE : DEFINITION_QUEUE, client, error);
    if (temporary != NULL)
        pn_terminus_set_address(reply, temporary->name);
    return temporary;
}

static void refuse(Client *client, const char *condition, const char *description)
{
    pn_connection_t *amqp = client->connection->driver.connection;
    log_connection(G_LOG_LEVEL_WARNING, client->connection->id, NULL, "refused: %s", description);
    pn_data_fill(pn_connection_properties(amqp), "{so}", "amqp:connection-establishment-failed",
                 true);
    connection_close(client->connection, condition, description);
}

/* False if the client was refused, and so is gone. */
static bool claim_id(Client *client)
{
    Connection *connection = client->connection;
    g_autofree char *key = g_strconcat(connection->bus->name, "\n", client->id, NULL);
    Client *holder = g_hash_table_lookup(client->ids, key);
    if (holder != NULL && holder->dialect->takes_over && client->dialect->takes_over &&
        g_strcmp0(holder->connection->identity.user, connection->identity.user) == 0) {
        connection_close(holder->connection, "amqp:link:stolen",
                         "a newer connection took over its client id");
    } else if (holder != NULL && (holder->sole || client->sole)) {
        g_autofree char *why =
            g_strdup_printf("client id '%s' is in use by another connection", client->id);
        pn_data_fill(pn_condition_info(pn_connection_condition(connection->driver.connection)),
                     "{ss}", "invalid-field", "container-id");
        refuse(client, client->dialect->refusal ? client->dialect->refusal : "amqp:invalid-field",
               why);
        return false;
    } else if (holder != NULL) {
        return true;
    }
    client->key = g_steal_pointer(&key);
    g_hash_table_insert(client->ids, client->key, client);
    return true;
}

static bool may_connect(const Client *client, GError **error)
{
    const Connection *connection = client->connection;
    if (connection->identity.user == NULL && !connection->may_be_anonymous &&
        access_enforced(connection->bus->broker))
        return bus_fail(error, BUS_ERROR_UNAUTHORIZED, "anonymous access is off: log in");
    return access_check(connection->bus, &connection->identity, ROLE_CONNECT, NULL, 0, NULL, error);
}

static void answer_open(Client *client)
{
    Connection *connection = client->connection;
    pn_connection_t *amqp = connection->driver.connection;
    client->id = pn_connection_remote_container(amqp) ? pn_connection_remote_container(amqp) : "";
    client->sole = client->dialect->takes_over ||
                   wire_has_symbol(&connection->frame->fields[OPEN_DESIRED], SOLE_CONNECTION);
    g_autoptr(GError) error = NULL;
    if (!may_connect(client, &error)) {
        refuse(client, condition_of(error), error->message);
        return;
    }
    if (!claim_id(client))
        return;
    connection->refusal = client->dialect->refusal;
    pn_data_fill(pn_connection_offered_capabilities(amqp), "@T[ssss]", PN_SYMBOL, "ANONYMOUS-RELAY",
                 "SHARED-SUBS", "DELAYED_DELIVERY", SOLE_CONNECTION);
    pn_data_fill(pn_connection_properties(amqp), "{sSsSsS}", "product", "busbridge", "version",
                 BUSBRIDGE_VERSION, "topic-prefix", "topic://");
    pn_connection_open(amqp);
    log_connection(
        G_LOG_LEVEL_MESSAGE, connection->id, NULL, "opened from %s by client '%s'%s%s on bus '%s'",
        stream_peer(connection->stream), client->id, connection->identity.user ? ", user " : "",
        connection->identity.user ? connection->identity.user : "", connection->bus->name);
}

static bool client_attached(Connection *connection, pn_link_t *proton, GError **error)
{
    Client *client = connection->owner;
    if (pn_link_is_sender(proton))
        return client_consumer_attach(client, proton, error);
    Terminus target;
    terminus_read(connection, false, &target);
    pn_terminus_copy(pn_link_target(proton), pn_link_remote_target(proton));
    if (target.descriptor != AMQP_COORDINATOR)
        return producer_attach(client, proton, &target, error);
    coordinator_attach(client, proton);
    return true;
}

static void client_closed(Connection *connection, const char *why)
{
    Client *client = connection->owner;
    log_connection(G_LOG_LEVEL_MESSAGE, connection->id, NULL, "ended: %s", why);
    if (client->key != NULL)
        g_hash_table_remove(client->ids, client->key);
    g_clear_pointer(&client->transactions, g_hash_table_unref);
    g_free(client->key);
    g_free(client);
}

static const ConnectionCalls CALLS = {.attached = client_attached, .closed = client_closed};

void client_adopt(Connection *connection, GHashTable *ids, bool mqlight)
{
    Client *client = g_new(Client, 1);
    *client =
        (Client){.ids = ids, .connection = connection, .dialect = mqlight ? &MQLIGHT : &STANDARD};
    connection->calls = &CALLS;
    connection->owner = client;
    answer_open(client);
}

void clients_review(Network *network)
{
    for (GList *node = network->connections.head, *next; node != NULL; node = next) {
        Connection *connection = node->data;
        next = node->next;
        g_autoptr(GError) error = NULL;
        if (connection->calls != &CALLS)
            continue;
        if (may_connect(connection->owner, &error))
            client_consumers_review(connection->owner);
        else
            connection_close(connection, condition_of(error), error->message);
    }
}
