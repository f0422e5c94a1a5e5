/* The link on which a client declares and discharges local transactions. */
#include "bridge/amqp/client.h"
#include "bridge/amqp/inlet.h"

typedef struct {
    Inlet inlet;
    Client *client;
    GQueue open;
} Coordinator;

typedef struct {
    uint64_t id;
    Transaction *transaction;
    Coordinator *coordinator;
    GList link;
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

static Transaction *forget(Declared *declared)
{
    Transaction *transaction = declared->transaction;
    g_hash_table_remove(declared->coordinator->client->transactions, &declared->id);
    list_leave(&declared->coordinator->open, &declared->link);
    g_free(declared);
    return transaction;
}

static void declare(Coordinator *coordinator, const WireValue *global_id, pn_delivery_t *delivery)
{
    Client *client = coordinator->client;
    Connection *connection = client->connection;
    if (client->transactions == NULL)
        client->transactions = g_hash_table_new(g_int64_hash, g_int64_equal);
    if (global_id->type != WIRE_NULL) {
        inlet_reject(&coordinator->inlet, delivery, "amqp:not-implemented",
                     "only local transactions are supported, not XA");
        return;
    }
    if (g_hash_table_size(client->transactions) >= connection->network->limits->links) {
        inlet_reject(&coordinator->inlet, delivery, "amqp:resource-limit-exceeded",
                     "the connection has too many open transactions (limits.links)");
        return;
    }

    Declared *declared = g_new(Declared, 1);
    *declared = (Declared){.id = ++client->last_transaction,
                           .transaction = transaction_new(connection->bus, &connection->identity,
                                                          client->id, &client->transaction_bytes),
                           .coordinator = coordinator};
    g_hash_table_insert(client->transactions, &declared->id, declared);
    list_join(&coordinator->open, &declared->link, declared);
    pn_data_fill(pn_disposition_data(pn_delivery_local(delivery)), "[z]", sizeof declared->id,
                 (const char *)&declared->id);
    pn_delivery_update(delivery, AMQP_DECLARED);
    pn_delivery_settle(delivery);
}

static void discharge(Coordinator *coordinator, const WireValue *id, bool fail,
                      pn_delivery_t *delivery)
{
    Declared *declared = find(coordinator->client, transaction_of_id(id));
    g_autoptr(GError) error = NULL;
    if (declared == NULL) {
        inlet_reject(&coordinator->inlet, delivery, "amqp:transaction:unknown-id",
                     "there is no such transaction");
    } else if (fail) {
        transaction_rollback(forget(declared));
        inlet_accept(&coordinator->inlet, delivery, true);
    } else if (transaction_commit(forget(declared), &error)) {
        inlet_accept(&coordinator->inlet, delivery, true);
    } else {
        g_prefix_error(&error, "rolled back: ");
        inlet_reject(&coordinator->inlet, delivery, "amqp:transaction:rollback", error->message);
    }
}

static void coordinator_message(Inlet *inlet, Message *message, pn_delivery_t *delivery)
{
    Coordinator *coordinator = OWNER_OF(inlet, Coordinator, inlet);
    inlet->transaction = 0;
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
    else if (request.descriptor == AMQP_DISCHARGE)
        discharge(coordinator, &fields[0], wire_is_true(&fields[1]), delivery);
    else
        inlet_reject(inlet, delivery, "amqp:decode-error",
                     "a coordinator takes only declare and discharge");
}

static void coordinator_ended(Inlet *inlet, Ending ending, const pn_condition_t *why)
{
    Coordinator *coordinator = OWNER_OF(inlet, Coordinator, inlet);
    while (coordinator->open.head != NULL)
        transaction_rollback(forget(coordinator->open.head->data));
    g_free(coordinator);
}

void coordinator_attach(Client *client, pn_link_t *link)
{
    static const InletCalls CALLS = {.message = coordinator_message, .ended = coordinator_ended};
    Coordinator *coordinator = g_new0(Coordinator, 1);
    coordinator->client = client;
    inlet_bind(&coordinator->inlet, &CALLS, client->connection, link);
    coordinator->inlet.control = true;
    pn_data_t *capabilities = pn_terminus_capabilities(pn_link_target(link));
    pn_data_clear(capabilities);
    pn_data_fill(capabilities, "@T[sss]", PN_SYMBOL, "amqp:local-transactions",
                 "amqp:multi-txns-per-ssn", "amqp:multi-ssns-per-txn");
    inlet_open(&coordinator->inlet);
}
