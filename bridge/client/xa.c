/* The links of two-phase transactions: one that takes requests, and one that lists the branches. */
#include "bridge/amqp/incoming_link.h"
#include "bridge/amqp/outgoing_link.h"
#include "bridge/client/client.h"
#include "busmodel/routing/destination.h"

typedef struct {
    IncomingLink incoming;
    Client *client;
} RequestLink;

typedef struct {
    OutgoingLink outgoing;
    Destination *temporary; /* Holds the list. */
} RecoveryLink;

/* The transaction must not go on to commit as a local one. */
static void refuse(IncomingLink *incoming, Delivery *delivery, const GError *error)
{
    Transaction *transaction = client_transaction(OWNER_OF(incoming, RequestLink, incoming)->client,
                                                  incoming->transaction);
    if (transaction != NULL)
        transaction_set_rollback_only(transaction, error);
    else
        incoming->transaction = 0;
    incoming_link_reject(incoming, delivery, condition_of(error), error->message);
}

/* NULL if the request names no transaction. */
static char *transaction_name(const Message *request)
{
    WireValue name = message_lookup(request, SECTION_APPLICATION, "transaction");
    return name.type == WIRE_NULL ? NULL : bytes_dup_text(name.content);
}

/* It gives the transaction a name, or waits for its discharge. */
static bool add_to_transaction(Client *client, uint64_t id, Message *request, GError **error)
{
    if (client_transaction(client, id) == NULL)
        return bus_fail(error, BUS_ERROR_INVALID, "an XA request's transaction must be open");
    if (!bytes_equal(message_property(request, PROPERTY_SUBJECT).content, bytes_of("name")))
        return client_set_xa_request(client, id, request) ||
               bus_fail(error, BUS_ERROR_INVALID, "a transaction may hold one XA request");
    g_autofree char *name = transaction_name(request);
    return (name != NULL && client_name_transaction(client, id, name)) ||
           bus_fail(error, BUS_ERROR_INVALID,
                    "a transaction takes one name, in the property 'transaction', that no other "
                    "one of its connection has");
}

static bool execute_now(Client *client, const Message *request, GError **error)
{
    g_autofree char *name = transaction_name(request);
    Transaction *work = name ? client_take_work(client, name) : client_new_transaction(client);
    if (work != NULL)
        return xa_execute(&client->xa, request, work, error);
    return bus_fail(error, BUS_ERROR_INVALID,
                    "XA_RBROLLBACK: this connection has no open transaction with that name");
}

static void request_arrived(IncomingLink *incoming, Message *message, Delivery *delivery)
{
    Client *client = OWNER_OF(incoming, RequestLink, incoming)->client;
    g_autoptr(GError) error = NULL;
    if (message->size > XA_REQUEST_BYTES) {
        bus_fail(&error, BUS_ERROR_LIMIT, "an XA request may have %d bytes", XA_REQUEST_BYTES);
        refuse(incoming, delivery, error);
    } else if (incoming->transaction != 0) {
        if (add_to_transaction(client, incoming->transaction, message, &error))
            incoming_link_accept(incoming, delivery, false);
        else
            refuse(incoming, delivery, error);
    } else if (execute_now(client, message, &error)) {
        incoming_link_accept(incoming, delivery, true);
    } else {
        incoming_link_reject(incoming, delivery, "amqp:transaction:rollback", error->message);
    }
}

static void request_malformed(IncomingLink *incoming, Message *wrapped, Delivery *delivery,
                              const GError *error)
{
    refuse(incoming, delivery, error);
}

static void request_link_ended(IncomingLink *incoming, DetachCause cause, const Condition *why)
{
    g_free(OWNER_OF(incoming, RequestLink, incoming));
}

static void attach_for_requests(Client *client, const Attach *attach)
{
    static const IncomingLinkCalls CALLS = {
        .message = request_arrived, .malformed = request_malformed, .ended = request_link_ended};
    RequestLink *link = g_new0(RequestLink, 1);
    link->client = client;
    incoming_link_bind(&link->incoming, &CALLS, client->connection, attach);
    link->incoming.control = true;
    amqp_link_set_terminus(&link->incoming.link, &attach->target);
    incoming_link_open(&link->incoming);
}

static void recovery_link_ended(OutgoingLink *outgoing, DetachCause cause, const Condition *why,
                                GError **error)
{
    RecoveryLink *link = OWNER_OF(outgoing, RecoveryLink, outgoing);
    g_clear_pointer(&link->temporary, temporary_delete);
    g_free(link);
}

static bool attach_for_recovery(Client *client, const Attach *attach, GError **error)
{
    static const OutgoingLinkCalls CALLS = {.ended = recovery_link_ended};
    RecoveryLink *link = g_new0(RecoveryLink, 1);
    outgoing_link_bind(&link->outgoing, &CALLS, client->connection, attach);
    link->outgoing.presettled = attach->settle_mode == SEND_SETTLED;
    link->temporary = temporary_create(client->connection->bus, DEFINITION_QUEUE, client, error);
    if (link->temporary == NULL)
        return false;
    /* Held back until the next sync, so that no branch that it leaves out can return. */
    g_autoptr(Message) list = xa_recover(&client->xa);
    queue_add(&link->temporary->queue, 1, list, true);
    amqp_link_set_terminus(&link->outgoing.link, &attach->source);
    if (!outgoing_link_start(&link->outgoing, link->temporary->queue, NULL, error))
        return false;
    amqp_link_open(&link->outgoing.link);
    return true;
}

bool xa_attach(Client *client, const Attach *attach, GError **error)
{
    if (attach->sends)
        return attach_for_recovery(client, attach, error);
    attach_for_requests(client, attach);
    return true;
}
