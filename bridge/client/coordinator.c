/* The link on which a client declares and discharges local transactions. */
#include "bridge/amqp/incoming_link.h"
#include "bridge/client/client.h"

typedef struct {
    IncomingLink incoming;
    Client *client;
    GQueue open;
} Coordinator;

typedef struct {
    uint64_t id;
    Transaction *transaction;
    Message *xa_request; /* Or NULL. */
    char *name;          /* By which XA requests from outside take its work; or NULL. */
    Coordinator *coordinator;
    GList node;
} Declared;

static Declared *find(const Client *client, uint64_t id)
{
    return client->transactions ? g_hash_table_lookup(client->transactions, &id) : NULL;
}

Transaction *client_transaction(const Client *client, uint64_t id)
{
    const Declared *declared = find(client, id);
    return declared ? declared->transaction : NULL;
}

bool client_set_xa_request(Client *client, uint64_t transaction, Message *request)
{
    Declared *declared = find(client, transaction);
    if (declared->xa_request != NULL)
        return false;
    declared->xa_request = message_ref(request);
    return true;
}

Transaction *client_new_transaction(Client *client)
{
    Connection *connection = client->connection;
    return transaction_new(connection->bus, &connection->identity, client->id,
                           &client->transaction_bytes);
}

bool client_name_transaction(Client *client, uint64_t transaction, const char *name)
{
    Declared *declared = find(client, transaction);
    if (client->named_transactions == NULL)
        client->named_transactions = name_table_new(NULL, NULL);
    if (declared->name != NULL || g_hash_table_contains(client->named_transactions, name))
        return false;
    declared->name = g_strdup(name);
    g_hash_table_insert(client->named_transactions, declared->name, declared);
    return true;
}

Transaction *client_take_work(Client *client, const char *name)
{
    Declared *declared =
        client->named_transactions ? g_hash_table_lookup(client->named_transactions, name) : NULL;
    if (declared == NULL)
        return NULL;
    Transaction *work = declared->transaction;
    declared->transaction = client_new_transaction(client);
    return work;
}

static Transaction *forget(Declared *declared)
{
    Client *client = declared->coordinator->client;
    Transaction *transaction = declared->transaction;
    g_hash_table_remove(client->transactions, &declared->id);
    list_leave(&declared->coordinator->open, &declared->node);
    if (declared->name != NULL && g_hash_table_remove(client->named_transactions, declared->name) &&
        g_hash_table_size(client->named_transactions) == 0)
        g_clear_pointer(&client->named_transactions, g_hash_table_unref);
    g_free(declared->name);
    message_unref(declared->xa_request);
    g_free(declared);
    return transaction;
}

static void declare(Coordinator *coordinator, const WireValue *global_id, Delivery *delivery)
{
    Client *client = coordinator->client;
    Connection *connection = client->connection;
    if (client->transactions == NULL)
        client->transactions = g_hash_table_new(g_int64_hash, g_int64_equal);
    if (global_id->type != WIRE_NULL) {
        incoming_link_reject(
            &coordinator->incoming, delivery, "amqp:not-implemented",
            "a declare takes no global-id; two-phase requests go to the address " XA_ADDRESS);
        return;
    }
    if (g_hash_table_size(client->transactions) + xa_suspended_count(&client->xa) >=
        connection->network->limits->links) {
        incoming_link_reject(&coordinator->incoming, delivery, "amqp:resource-limit-exceeded",
                             "the connection has too many open transactions (limits.links)");
        return;
    }

    Declared *declared = g_new(Declared, 1);
    *declared = (Declared){.id = ++client->last_transaction,
                           .transaction = client_new_transaction(client),
                           .coordinator = coordinator};
    g_hash_table_insert(client->transactions, &declared->id, declared);
    list_join(&coordinator->open, &declared->node, declared);
    incoming_link_declared(delivery, declared->id);
}

static bool commit(Declared *declared, GError **error)
{
    XaClient *xa = &declared->coordinator->client->xa;
    g_autoptr(Message) request = g_steal_pointer(&declared->xa_request);
    if (request != NULL)
        return xa_execute(xa, request, forget(declared), error);
    if (transaction_commit(forget(declared), error))
        return true;
    g_prefix_error(error, "rolled back: ");
    return false;
}

static void discharge(Coordinator *coordinator, const WireValue *id, bool fail, Delivery *delivery)
{
    Declared *declared = find(coordinator->client, transaction_of_id(id));
    g_autoptr(GError) error = NULL;
    if (declared == NULL) {
        incoming_link_reject(&coordinator->incoming, delivery, "amqp:transaction:unknown-id",
                             "there is no such transaction");
    } else if (fail) {
        transaction_rollback(forget(declared));
        incoming_link_accept(&coordinator->incoming, delivery, true);
    } else if (commit(declared, &error)) {
        incoming_link_accept(&coordinator->incoming, delivery, true);
    } else {
        incoming_link_reject(&coordinator->incoming, delivery, "amqp:transaction:rollback",
                             error->message);
    }
}

static void coordinator_message(IncomingLink *incoming, Message *message, Delivery *delivery)
{
    Coordinator *coordinator = OWNER_OF(incoming, Coordinator, incoming);
    incoming->transaction = 0;
    /* The body is described twice: as amqp-value, then as the request. */
    Bytes body = message_section(message, SECTION_BODY);
    WireValue request = {0}, fields[2];
    if (body.size > 0) {
        body = (Bytes){body.data + 1, body.size - 1};
        if (wire_read(&body, &request))
            wire_read(&body, &request);
    }
    wire_fields(&request, fields, 2);
    if (request.descriptor == AMQP_DECLARE)
        declare(coordinator, &fields[0], delivery);
    else if (request.descriptor == AMQP_DISCHARGE && fields[0].type != WIRE_NULL)
        discharge(coordinator, &fields[0], wire_is_true(&fields[1]), delivery);
    else
        incoming_link_reject(incoming, delivery, "amqp:decode-error",
                             "a coordinator takes only declare, and discharge with a txn-id");
}

static void coordinator_ended(IncomingLink *incoming, DetachCause cause, const Condition *why)
{
    Coordinator *coordinator = OWNER_OF(incoming, Coordinator, incoming);
    while (coordinator->open.head != NULL)
        transaction_abandon(forget(coordinator->open.head->data),
                            cause == DETACH_LOST ? OUTCOME_LOST : OUTCOME_INTERRUPTED);
    g_free(coordinator);
}

void coordinator_attach(Client *client, const Attach *attach)
{
    static const IncomingLinkCalls CALLS = {.message = coordinator_message,
                                            .ended = coordinator_ended};
    Coordinator *coordinator = g_new0(Coordinator, 1);
    coordinator->client = client;
    incoming_link_bind(&coordinator->incoming, &CALLS, client->connection, attach);
    coordinator->incoming.control = true;
    amqp_link_set_terminus(
        &coordinator->incoming.link,
        &(Terminus){.coordinator = true,
                    .own_capabilities =
                        "amqp:local-transactions amqp:multi-txns-per-ssn amqp:multi-ssns-per-txn"});
    incoming_link_open(&coordinator->incoming);
}
