/* Sessions and links: answers the peer's, and tells each endpoint what concerns it. */
#include "bridge/amqp/connection_io.h"
#include "bridge/log.h"

static char accept_later; /* Its address marks a delivery. */

const char *condition_of(const GError *error)
{
    static const char *const CONDITIONS[] = {
        [BUS_ERROR_INVALID] = "amqp:invalid-field",
        [BUS_ERROR_MALFORMED] = "amqp:decode-error",
        [BUS_ERROR_NOT_FOUND] = "amqp:not-found",
        [BUS_ERROR_NOT_ALLOWED] = "amqp:not-allowed",
        [BUS_ERROR_UNAUTHORIZED] = "amqp:unauthorized-access",
        [BUS_ERROR_IN_USE] = "amqp:resource-locked",
        [BUS_ERROR_FULL] = "amqp:resource-limit-exceeded",
        [BUS_ERROR_LIMIT] = "amqp:resource-limit-exceeded",
        [BUS_ERROR_SYSTEM] = "amqp:internal-error",
    };
    return CONDITIONS[error->domain == BUS_ERROR ? error->code : BUS_ERROR_SYSTEM];
}

const char *connection_condition(const Connection *connection, const GError *error)
{
    return connection->refusal != NULL && error->code != BUS_ERROR_UNAUTHORIZED
               ? connection->refusal
               : condition_of(error);
}

/* Short enough for the smallest frame that a peer may ask for. The middle goes, because the cause
 * follows the name that makes a description long. */
static char *shortened(const char *description)
{
    enum { KEPT = 180 };
    size_t size = strlen(description);
    g_autofree char *text = size <= 2 * KEPT ? g_strdup(description)
                                             : g_strdup_printf("%.*s...%s", KEPT, description,
                                                               description + size - KEPT);
    return g_utf8_make_valid(text, -1);
}

void condition_set(pn_condition_t *condition, const char *name, const char *description)
{
    if (name == NULL)
        return;
    g_autofree char *text = description ? shortened(description) : NULL;
    pn_condition_set_name(condition, name);
    pn_condition_set_description(condition, text);
}

uint64_t transaction_of_id(const WireValue *id)
{
    uint64_t number = 0;
    if (id->type == WIRE_BINARY && id->content.size == sizeof number)
        memcpy(&number, id->content.data, sizeof number);
    return number ? number : UINT64_MAX;
}

uint64_t transaction_of_state(const WireValue *state, WireValue *outcome)
{
    *outcome = *state;
    if (state->descriptor != AMQP_TRANSACTIONAL_STATE)
        return 0;
    WireValue fields[2];
    wire_fields(state, fields, 2);
    *outcome = fields[1];
    return transaction_of_id(&fields[0]);
}

void endpoint_bind(Endpoint *endpoint, const EndpointCalls *calls, Connection *connection,
                   pn_link_t *link)
{
    *endpoint = (Endpoint){.calls = calls, .connection = connection, .link = link};
    pn_link_set_context(link, endpoint);
    list_join(&connection->endpoints, &endpoint->connection_link, endpoint);
    connection_touch(connection);
}

static void unbind(Endpoint *endpoint, Ending ending, const pn_condition_t *why, GError **error)
{
    Connection *connection = endpoint->connection;
    g_autoptr(GError) unheard = NULL;
    pn_link_set_context(endpoint->link, NULL);
    list_leave(&connection->endpoints, &endpoint->connection_link);
    list_leave(&connection->io->blocked, &endpoint->blocked_link);
    endpoint->calls->ended(endpoint, ending, why, error ? error : &unheard);
    connection_touch(connection);
}

/* A link that was never opened is answered with a null terminus, which is how AMQP refuses. */
static void detach(pn_link_t *link, bool closed)
{
    if (pn_link_state(link) & PN_LOCAL_UNINIT) {
        pn_terminus_set_type(pn_link_is_sender(link) ? pn_link_source(link) : pn_link_target(link),
                             PN_UNSPECIFIED);
        pn_link_open(link);
    }
    if (closed)
        pn_link_close(link);
    else
        pn_link_detach(link);
}

void endpoint_end(Endpoint *endpoint, bool closed, const char *condition, const char *description)
{
    pn_link_t *link = endpoint->link;
    if (pn_link_get_context(link) != endpoint)
        return; /* It is ending already. */
    condition_set(pn_link_condition(link), condition, description);
    unbind(endpoint, ENDING_ORDERLY, NULL, NULL);
    detach(link, closed);
}

void endpoint_close(Endpoint *endpoint, GLogLevelFlags level, const char *condition,
                    const char *description)
{
    log_connection(level, endpoint->connection->id, pn_link_name(endpoint->link), "closed: %s",
                   description);
    endpoint_end(endpoint, true, condition, description);
}

void endpoints_end(Connection *connection, const pn_session_t *session, Ending ending,
                   const pn_condition_t *why)
{
    /* Ending one endpoint can end others, so gather links, which outlive them. Newest first, so
     * that consumers go before the temporary destinations that they use. */
    g_autoptr(GPtrArray) links = g_ptr_array_new();
    for (GList *item = connection->endpoints.tail; item != NULL; item = item->prev) {
        pn_link_t *link = ((Endpoint *)item->data)->link;
        if (session == NULL || pn_link_session(link) == session)
            g_ptr_array_add(links, link);
    }
    for (guint i = 0; i < links->len; i++) {
        Endpoint *endpoint = pn_link_get_context(links->pdata[i]);
        if (endpoint != NULL)
            unbind(endpoint, ending, why, NULL);
    }
}

void delivery_settle(pn_delivery_t *delivery, uint64_t state)
{
    if (!pn_delivery_settled(delivery))
        pn_delivery_update(delivery, state);
    pn_delivery_settle(delivery);
}

void endpoints_settle_accepted(Connection *connection)
{
    Network *network = connection->network;
    for (size_t i = 0; i < network->accepted_count; i++)
        delivery_settle(network->accepted[i], PN_ACCEPTED);
    network->accepted_count = 0;
}

void endpoint_accept_soon(Endpoint *endpoint, pn_delivery_t *delivery)
{
    Network *network = endpoint->connection->network;
    network->accepted[network->accepted_count++] = delivery;
    if (network->accepted_count == G_N_ELEMENTS(network->accepted) ||
        endpoint->connection->frame == NULL)
        endpoints_settle_accepted(endpoint->connection);
}

void endpoint_accept_later(Endpoint *endpoint, pn_delivery_t *delivery)
{
    ConnectionIo *io = endpoint->connection->io;
    if (io->lingering == NULL)
        io->lingering = g_ptr_array_new();
    if (io->lingering->len == 0 || io->lingering->pdata[io->lingering->len - 1] != endpoint->link)
        g_ptr_array_add(io->lingering, endpoint->link);
    pn_delivery_set_context(delivery, &accept_later);
    broker_after_commit(endpoint->connection->network->broker, &io->commit);
}

/* Freeing a link settles its deliveries without an outcome, which some senders take for success. */
static void answer_leftovers(pn_link_t *link, bool committed)
{
    for (pn_delivery_t *delivery;
         pn_link_is_receiver(link) && (delivery = pn_unsettled_head(link)) != NULL;) {
        if (pn_delivery_local_state(delivery) == 0)
            pn_delivery_update(delivery,
                               committed && pn_delivery_get_context(delivery) == &accept_later
                                   ? PN_ACCEPTED
                                   : PN_RELEASED);
        pn_delivery_settle(delivery);
    }
}

PN_HANDLE(PEER_DETACHED)

void endpoints_finish_lingering(Connection *connection)
{
    g_autoptr(GPtrArray) links = g_steal_pointer(&connection->io->lingering);
    for (guint i = 0; links != NULL && i < links->len; i++) {
        pn_link_t *link = links->pdata[i];
        answer_leftovers(link, true);
        if (pn_record_has(pn_link_attachments(link), PEER_DETACHED))
            pn_link_free(link);
    }
}

static void peer_attached(Connection *connection, pn_link_t *link)
{
    Endpoint *endpoint = pn_link_get_context(link);
    if (endpoint != NULL) {
        bool refused =
            connection->frame->fields[pn_link_is_sender(link) ? ATTACH_TARGET : ATTACH_SOURCE]
                .type == WIRE_NULL;
        if (!refused && endpoint->calls->opened != NULL)
            endpoint->calls->opened(endpoint);
        return;
    }
    if (!(pn_link_state(link) & PN_LOCAL_UNINIT))
        return;

    pn_link_set_snd_settle_mode(link, pn_link_remote_snd_settle_mode(link));
    pn_link_set_rcv_settle_mode(link, pn_link_remote_rcv_settle_mode(link));
    if (pn_link_is_sender(link))
        pn_terminus_copy(pn_link_target(link), pn_link_remote_target(link));
    else
        pn_terminus_copy(pn_link_source(link), pn_link_remote_source(link));
    g_autoptr(GError) error = NULL;
    const ConnectionCalls *calls = connection->calls;
    if (calls->attached == NULL)
        bus_fail(&error, BUS_ERROR_NOT_ALLOWED, "this end accepts no links");
    else if (calls->attached(connection, link, &error))
        return;

    log_connection(G_LOG_LEVEL_WARNING, connection->id, pn_link_name(link), "refused: %s",
                   error->message);
    condition_set(pn_link_condition(link), connection_condition(connection, error), error->message);
    if ((endpoint = pn_link_get_context(link)) != NULL)
        unbind(endpoint, ENDING_ORDERLY, NULL, NULL);
    detach(link, true);
}

static void peer_detached(Connection *connection, pn_link_t *link, bool closed)
{
    Endpoint *endpoint = pn_link_get_context(link);
    if (endpoint != NULL) {
        g_autoptr(GError) error = NULL;
        pn_condition_t *why = pn_link_remote_condition(link);
        unbind(endpoint, closed ? ENDING_CLOSED : ENDING_DETACHED,
               pn_condition_is_set(why) ? why : NULL, &error);
        if (error != NULL)
            condition_set(pn_link_condition(link), condition_of(error), error->message);
    }
    detach(link, closed);
    /* At once, or Proton would answer a new attach of the same name first. */
    connection_frame(connection);

    GPtrArray *lingering = connection->io->lingering;
    if (lingering != NULL && g_ptr_array_find(lingering, link, NULL)) {
        pn_record_def(pn_link_attachments(link), PEER_DETACHED, PN_VOID);
    } else {
        answer_leftovers(link, false);
        pn_link_free(link);
    }
}

/* Proton lets two begins answer one of ours, and then ends the session twice. */
static void peer_began_session(Connection *connection, pn_session_t *session)
{
    if (pn_session_get_context(session) != NULL) {
        connection_close(connection, "amqp:connection:framing-error",
                         "a begin frame answers a session that has begun already");
        return;
    }
    pn_session_set_context(session, connection);
    if (pn_session_state(session) & PN_LOCAL_UNINIT)
        pn_session_open(session);
}

static void peer_ended_session(Connection *connection, pn_session_t *session)
{
    pn_condition_t *why = pn_session_remote_condition(session);
    bool failed = pn_condition_is_set(why);
    endpoints_end(connection, session, failed ? ENDING_LOST : ENDING_ORDERLY, failed ? why : NULL);
    GPtrArray *lingering = connection->io->lingering;
    for (guint i = lingering ? lingering->len : 0; i > 0; i--)
        if (pn_link_session(lingering->pdata[i - 1]) == session)
            g_ptr_array_remove_index(lingering, i - 1);
    pn_session_close(session);
    connection_frame(connection);
    pn_session_free(session);
}

static void delivery_changed(pn_delivery_t *delivery)
{
    pn_link_t *link = pn_delivery_link(delivery);
    Endpoint *endpoint = pn_link_get_context(link);
    if (endpoint != NULL && endpoint->calls->delivery != NULL) {
        endpoint->calls->delivery(endpoint, delivery);
    } else if (pn_link_is_receiver(link) && pn_delivery_current(delivery) &&
               !pn_delivery_partial(delivery)) {
        pn_delivery_update(delivery, PN_RELEASED); /* It crossed our detach. */
        pn_delivery_settle(delivery);
    }
}

void endpoint_handle(Connection *connection, pn_event_t *event)
{
    switch (pn_event_type(event)) {
    case PN_DELIVERY:
        delivery_changed(pn_event_delivery(event));
        break;
    case PN_LINK_FLOW: {
        Endpoint *endpoint = pn_link_get_context(pn_event_link(event));
        if (endpoint != NULL && endpoint->calls->flow != NULL)
            endpoint->calls->flow(endpoint);
        break;
    }
    case PN_LINK_REMOTE_OPEN:
        peer_attached(connection, pn_event_link(event));
        break;
    case PN_LINK_REMOTE_DETACH:
    case PN_LINK_REMOTE_CLOSE:
        peer_detached(connection, pn_event_link(event),
                      pn_event_type(event) == PN_LINK_REMOTE_CLOSE);
        break;
    case PN_SESSION_REMOTE_OPEN:
        peer_began_session(connection, pn_event_session(event));
        break;
    case PN_SESSION_REMOTE_CLOSE:
        peer_ended_session(connection, pn_event_session(event));
        break;
    default:
        break;
    }
}
