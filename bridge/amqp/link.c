/* Sessions and links: answers the peer's, and tells each link what concerns it. */
#include "bridge/amqp/connection_io.h"
#include "bridge/base/log.h"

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

void amqp_link_bind(AmqpLink *link, const AmqpLinkCalls *calls, Connection *connection,
                    pn_link_t *proton)
{
    *link = (AmqpLink){.calls = calls, .connection = connection, .proton = proton};
    pn_link_set_context(proton, link);
    list_join(&connection->links, &link->connection_node, link);
    connection_touch(connection);
}

static void unbind(AmqpLink *link, DetachCause cause, const pn_condition_t *why, GError **error)
{
    Connection *connection = link->connection;
    g_autoptr(GError) unheard = NULL;
    pn_link_set_context(link->proton, NULL);
    list_leave(&connection->links, &link->connection_node);
    list_leave(&connection->io->blocked, &link->blocked_node);
    link->calls->ended(link, cause, why, error ? error : &unheard);
    connection_touch(connection);
}

/* A link that was never opened is answered with a null terminus, which is how AMQP refuses. */
static void detach(pn_link_t *proton, bool closed)
{
    if (pn_link_state(proton) & PN_LOCAL_UNINIT) {
        pn_terminus_set_type(pn_link_is_sender(proton) ? pn_link_source(proton)
                                                       : pn_link_target(proton),
                             PN_UNSPECIFIED);
        pn_link_open(proton);
    }
    if (closed)
        pn_link_close(proton);
    else
        pn_link_detach(proton);
}

void amqp_link_end(AmqpLink *link, bool closed, const char *condition, const char *description)
{
    pn_link_t *proton = link->proton;
    if (pn_link_get_context(proton) != link)
        return; /* It is ending already. */
    condition_set(pn_link_condition(proton), condition, description);
    unbind(link, DETACH_ORDERLY, NULL, NULL);
    detach(proton, closed);
}

void amqp_link_close(AmqpLink *link, GLogLevelFlags level, const char *condition,
                     const char *description)
{
    log_connection(level, link->connection->id, pn_link_name(link->proton), "closed: %s",
                   description);
    amqp_link_end(link, true, condition, description);
}

void amqp_links_end(Connection *connection, const pn_session_t *session, DetachCause cause,
                    const pn_condition_t *why)
{
    /* Ending one link can end others, so gather links, which outlive them. Newest first, so
     * that consumers go before the temporary destinations that they use. */
    g_autoptr(GPtrArray) links = g_ptr_array_new();
    for (GList *item = connection->links.tail; item != NULL; item = item->prev) {
        pn_link_t *proton = ((AmqpLink *)item->data)->proton;
        if (session == NULL || pn_link_session(proton) == session)
            g_ptr_array_add(links, proton);
    }
    for (guint i = 0; i < links->len; i++) {
        AmqpLink *link = pn_link_get_context(links->pdata[i]);
        if (link != NULL)
            unbind(link, cause, why, NULL);
    }
}

void delivery_settle(pn_delivery_t *delivery, uint64_t state)
{
    if (!pn_delivery_settled(delivery))
        pn_delivery_update(delivery, state);
    pn_delivery_settle(delivery);
}

void amqp_links_settle_accepted(Connection *connection)
{
    Network *network = connection->network;
    for (size_t i = 0; i < network->accepted_count; i++)
        delivery_settle(network->accepted[i], PN_ACCEPTED);
    network->accepted_count = 0;
}

void amqp_link_accept_soon(AmqpLink *link, pn_delivery_t *delivery)
{
    Network *network = link->connection->network;
    network->accepted[network->accepted_count++] = delivery;
    if (network->accepted_count == G_N_ELEMENTS(network->accepted) ||
        link->connection->frame == NULL)
        amqp_links_settle_accepted(link->connection);
}

void amqp_link_accept_later(AmqpLink *link, pn_delivery_t *delivery)
{
    ConnectionIo *io = link->connection->io;
    if (io->awaiting_commit == NULL)
        io->awaiting_commit = g_ptr_array_new();
    if (io->awaiting_commit->len == 0 ||
        io->awaiting_commit->pdata[io->awaiting_commit->len - 1] != link->proton)
        g_ptr_array_add(io->awaiting_commit, link->proton);
    pn_delivery_set_context(delivery, &accept_later);
    commit_after(broker_commits(link->connection->network->broker), &io->commit);
}

/* Freeing a link settles its deliveries without an outcome, which some senders take for success. */
static void answer_leftovers(pn_link_t *proton, bool committed)
{
    for (pn_delivery_t *delivery;
         pn_link_is_receiver(proton) && (delivery = pn_unsettled_head(proton)) != NULL;) {
        if (pn_delivery_local_state(delivery) == 0)
            pn_delivery_update(delivery,
                               committed && pn_delivery_get_context(delivery) == &accept_later
                                   ? PN_ACCEPTED
                                   : PN_RELEASED);
        pn_delivery_settle(delivery);
    }
}

PN_HANDLE(PEER_DETACHED)

void amqp_links_finish_after_commit(Connection *connection)
{
    g_autoptr(GPtrArray) links = g_steal_pointer(&connection->io->awaiting_commit);
    for (guint i = 0; links != NULL && i < links->len; i++) {
        pn_link_t *proton = links->pdata[i];
        answer_leftovers(proton, true);
        if (pn_record_has(pn_link_attachments(proton), PEER_DETACHED))
            pn_link_free(proton);
    }
}

static void peer_attached(Connection *connection, pn_link_t *proton)
{
    AmqpLink *link = pn_link_get_context(proton);
    if (link != NULL) {
        bool refused =
            connection->frame->fields[pn_link_is_sender(proton) ? ATTACH_TARGET : ATTACH_SOURCE]
                .type == WIRE_NULL;
        if (!refused && link->calls->opened != NULL)
            link->calls->opened(link);
        return;
    }
    if (!(pn_link_state(proton) & PN_LOCAL_UNINIT))
        return;

    pn_link_set_snd_settle_mode(proton, pn_link_remote_snd_settle_mode(proton));
    pn_link_set_rcv_settle_mode(proton, pn_link_remote_rcv_settle_mode(proton));
    if (pn_link_is_sender(proton))
        pn_terminus_copy(pn_link_target(proton), pn_link_remote_target(proton));
    else
        pn_terminus_copy(pn_link_source(proton), pn_link_remote_source(proton));
    g_autoptr(GError) error = NULL;
    const ConnectionCalls *calls = connection->calls;
    if (calls->attached == NULL)
        bus_fail(&error, BUS_ERROR_NOT_ALLOWED, "this end accepts no links");
    else if (calls->attached(connection, proton, &error))
        return;

    log_connection(G_LOG_LEVEL_WARNING, connection->id, pn_link_name(proton), "refused: %s",
                   error->message);
    condition_set(pn_link_condition(proton), connection_condition(connection, error),
                  error->message);
    if ((link = pn_link_get_context(proton)) != NULL)
        unbind(link, DETACH_ORDERLY, NULL, NULL);
    detach(proton, true);
}

static void peer_detached(Connection *connection, pn_link_t *proton, bool closed)
{
    AmqpLink *link = pn_link_get_context(proton);
    if (link != NULL) {
        g_autoptr(GError) error = NULL;
        pn_condition_t *why = pn_link_remote_condition(proton);
        unbind(link, closed ? DETACH_CLOSED : DETACH_SUSPENDED,
               pn_condition_is_set(why) ? why : NULL, &error);
        if (error != NULL)
            condition_set(pn_link_condition(proton), condition_of(error), error->message);
    }
    detach(proton, closed);
    /* At once, or Proton would answer a new attach of the same name first. */
    connection_frame(connection);

    GPtrArray *awaiting_commit = connection->io->awaiting_commit;
    if (awaiting_commit != NULL && g_ptr_array_find(awaiting_commit, proton, NULL)) {
        pn_record_def(pn_link_attachments(proton), PEER_DETACHED, PN_VOID);
    } else {
        answer_leftovers(proton, false);
        pn_link_free(proton);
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
    amqp_links_end(connection, session, failed ? DETACH_LOST : DETACH_ORDERLY, failed ? why : NULL);
    GPtrArray *awaiting_commit = connection->io->awaiting_commit;
    for (guint i = awaiting_commit ? awaiting_commit->len : 0; i > 0; i--)
        if (pn_link_session(awaiting_commit->pdata[i - 1]) == session)
            g_ptr_array_remove_index(awaiting_commit, i - 1);
    pn_session_close(session);
    connection_frame(connection);
    pn_session_free(session);
}

static void delivery_changed(pn_delivery_t *delivery)
{
    pn_link_t *proton = pn_delivery_link(delivery);
    AmqpLink *link = pn_link_get_context(proton);
    if (link != NULL && link->calls->delivery != NULL) {
        link->calls->delivery(link, delivery);
    } else if (pn_link_is_receiver(proton) && pn_delivery_current(delivery) &&
               !pn_delivery_partial(delivery)) {
        pn_delivery_update(delivery, PN_RELEASED); /* It crossed our detach. */
        pn_delivery_settle(delivery);
    }
}

void amqp_link_handle(Connection *connection, pn_event_t *event)
{
    switch (pn_event_type(event)) {
    case PN_DELIVERY:
        delivery_changed(pn_event_delivery(event));
        break;
    case PN_LINK_FLOW: {
        AmqpLink *link = pn_link_get_context(pn_event_link(event));
        if (link != NULL && link->calls->flow != NULL)
            link->calls->flow(link);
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
