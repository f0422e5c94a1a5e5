/* bridge/operations/connections.c: lists, shows and closes AMQP connections. */
#include "bridge/admin/lookup.h"
#include "bridge/admin/stats.h"
#include "bridge/amqp/outgoing_link.h"
#include "bridge/operations/operations.h"

static bool may_reach(const AdminCall *call, const Connection *connection, GError **error)
{
    return connection->bus ? call_may(call, connection->bus, ROLE_ADMINISTER, NULL, error)
                           : call_may_administer_all(call, error);
}

static json_t *connection_row(const AdminCall *call, const Connection *connection)
{
    json_t *row = json_object();
    row_put_number(row, "id", connection->id);
    row_put_text(row, "bus", connection->bus ? connection->bus->name : NULL);
    row_put_text(row, "role", connection->role);
    row_put_text(row, "user", connection->identity.user);
    row_put_text(row, "container", connection->remote_container);
    row_put_text(row, "peer", stream_peer(connection->stream));
    json_object_set_new(row, "tls", json_boolean(stream_is_tls(connection->stream)));
    row_put_number(row, "age_seconds", MAX(broker_now(call->broker) - connection->since, 0) / 1000);
    row_put_number(row, "links", connection->links.length);
    row_put_number(row, "received", connection->received);
    row_put_number(row, "sent", connection->sent);
    return row;
}

static bool list_connections(AdminCall *call, GError **error)
{
    const Bus *only = NULL;
    if (call_text(call, "bus") && !(only = call_bus(call, ROLE_ADMINISTER, error)))
        return false;
    json_t *rows = json_array();
    for (GList *node = call->runtime->network.connections.head; node; node = node->next) {
        const Connection *connection = OWNER_OF(node, Connection, network_node);
        if (only ? connection->bus == only : may_reach(call, connection, NULL))
            json_array_append_new(rows, connection_row(call, connection));
    }
    return call_answer(call, rows);
}

const Operation connection_list_operation = {
    .name = "connection list",
    .summary = "List the connections of clients and foreign buses",
    .traits = OPERATION_CONTENT | OPERATION_LIVE,
    .parameters = (const Parameter[]){PARAMETER_BUS_FILTER, {0}},
    .columns = (const Column[]){{"id", "ID"},
                                {"bus", "BUS"},
                                {"role", "ROLE"},
                                {"user", "USER"},
                                {"container", "CONTAINER"},
                                {"peer", "PEER"},
                                {"age_seconds", "AGE"},
                                {"links", "LINKS"},
                                {"received", "RECEIVED"},
                                {"sent", "SENT"},
                                {0}},
    .run = list_connections,
};

#define PARAMETER_CONNECTION                                                                       \
    {                                                                                              \
        .name = "id", .type = PARAMETER_NUMBER, .placeholder = "ID", .positional = true,           \
        .required = true, .help = "The id from 'connection list' or the log"                       \
    }

static Connection *named_connection(const AdminCall *call, GError **error)
{
    uint64_t id = call_number(call, "id", 0);
    for (GList *node = call->runtime->network.connections.head; node; node = node->next) {
        Connection *connection = OWNER_OF(node, Connection, network_node);
        if (connection->id == id)
            return may_reach(call, connection, error) ? connection : NULL;
    }
    bus_fail(error, BUS_ERROR_NOT_FOUND, "no connection %" PRIu64, id);
    return NULL;
}

static json_t *attached_row(const AmqpLink *link)
{
    json_t *row = json_object();
    row_put_text(row, "name", link->name);
    row_put_text(row, "peer_is", link->sends ? "receiver" : "sender");
    row_put_text(row, "address", link->address);
    row_put_number(row, "credit", amqp_link_credit(link));
    row_put_number(row, "unsettled", amqp_link_unsettled(link));
    return row;
}

static bool show_connection(AdminCall *call, GError **error)
{
    const Connection *connection = named_connection(call, error);
    if (!connection)
        return false;
    json_t *row = connection_row(call, connection), *attached = json_array();
    for (GList *node = connection->links.head; node; node = node->next)
        json_array_append_new(attached, attached_row(node->data));
    json_object_set_new(row, "attached", attached);
    return call_answer(call, row);
}

const Operation connection_show_operation = {
    .name = "connection show",
    .summary = "Show a connection, with each link's credit and unsettled messages",
    .traits = OPERATION_CONTENT | OPERATION_LIVE,
    .parameters = (const Parameter[]){PARAMETER_CONNECTION, {0}},
    .run = show_connection,
};

static void add_consumers(const AdminCall *call, const Queue *queue, json_t *rows)
{
    for (GList *node = queue->consumers.head; node; node = node->next) {
        const OutgoingLink *outgoing = outgoing_link_of(OWNER_OF(node, Consumer, queue_node));
        if (outgoing == NULL)
            continue;
        json_t *row = attached_row(&outgoing->link);
        json_object_update_new(row, connection_row(call, outgoing->link.connection));
        json_object_set_new(row, "browser", json_boolean(outgoing->consumer.browser));
        json_array_append_new(rows, row);
    }
}

static bool list_consumers(AdminCall *call, GError **error)
{
    const Bus *bus = call_bus(call, ROLE_ADMINISTER, error);
    const Destination *destination =
        bus ? lookup_destination(bus, call_text(call, "name"), error) : NULL;
    if (!destination)
        return false;
    json_t *rows = json_array();
    if (destination->queue)
        add_consumers(call, destination->queue, rows);
    for (GList *node = destination->subscriptions.head; node; node = node->next)
        add_consumers(call, OWNER_OF(node, Subscription, space_node)->queue, rows);
    return call_answer(call, rows);
}

const Operation destination_consumers_operation = {
    .name = "destination consumers",
    .summary = "List the consumers of a queue or topic space",
    .traits = OPERATION_CONTENT | OPERATION_LIVE,
    .parameters =
        (const Parameter[]){PARAMETER_WORD("name", "NAME", "The destination"), PARAMETER_BUS, {0}},
    .columns = (const Column[]){{"id", "CONNECTION"},
                                {"user", "USER"},
                                {"container", "CONTAINER"},
                                {"peer", "PEER"},
                                {"address", "ADDRESS"},
                                {"credit", "CREDIT"},
                                {"unsettled", "UNSETTLED"},
                                {"browser", NULL},
                                {0}},
    .run = list_consumers,
};

static bool close_connection(AdminCall *call, GError **error)
{
    Connection *connection = named_connection(call, error);
    if (!connection)
        return false;
    g_autofree char *what = g_strdup_printf("connection %" PRIu64 " from %s", connection->id,
                                            stream_peer(connection->stream));
    if (!call_flag(call, "force"))
        return call_ask(call, 0, "Close %s?", what);
    connection_close(connection, "amqp:connection:forced", "closed by an administrator");
    return call_answer_summary(call, "Closed %s", what);
}

const Operation connection_close_operation = {
    .name = "connection close",
    .summary = "Close a connection",
    .details = "Its unsettled messages return to their queues, and its temporary destinations go.",
    .traits = OPERATION_CHANGES | OPERATION_CONFIRMS | OPERATION_LIVE,
    .parameters = (const Parameter[]){PARAMETER_CONNECTION, PARAMETER_FORCE, {0}},
    .run = close_connection,
};
