/* Sessions: answers the peer's, and begins our own. */
#include "bridge/amqp/connection_io.h"

static pn_session_t *next_session(const Connection *connection, pn_session_t *after)
{
    pn_session_t *session =
        after ? pn_session_next(after, PN_LOCAL_ACTIVE)
              : pn_session_head(connection->io->driver.connection, PN_LOCAL_ACTIVE);
    while (session != NULL && pn_session_state(session) & PN_REMOTE_CLOSED)
        session = pn_session_next(session, PN_LOCAL_ACTIVE);
    return session;
}

bool connection_lost_its_sessions(const Connection *connection)
{
    return connection->io->began && next_session(connection, NULL) == NULL;
}

static size_t count_links(const Connection *connection, const pn_session_t *session)
{
    size_t count = 0;
    for (GList *at = connection->links.head; at != NULL; at = at->next)
        count += pn_link_session(OWNER_OF(at, AmqpLink, connection_node)->proton) == session;
    return count;
}

pn_session_t *session_choose(Connection *connection, unsigned most)
{
    pn_session_t *best = next_session(connection, NULL);
    if (best != NULL && most == 1)
        return best;

    unsigned count = 0;
    size_t least = SIZE_MAX;
    for (pn_session_t *session = best; session != NULL;
         session = next_session(connection, session)) {
        size_t links = count_links(connection, session);
        if (links < least) {
            least = links;
            best = session;
        }
        count++;
    }
    unsigned channels = pn_transport_remote_channel_max(connection->io->driver.transport) + 1U;
    if (best != NULL && (least == 0 || count >= MIN(most, channels)))
        return best;

    pn_session_t *session = pn_session(connection->io->driver.connection);
    pn_session_open(session);
    connection->io->began = true;
    return session;
}

/* Proton lets two begins answer one of ours, and then ends the session twice. */
void session_begun(Connection *connection, pn_session_t *session)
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

void session_ended(Connection *connection, pn_session_t *session)
{
    const Condition *why = condition_get(pn_session_remote_condition(session), &(Condition){0});
    amqp_links_end(connection, session, why ? DETACH_LOST : DETACH_ORDERLY, why);
    GPtrArray *awaiting_commit = connection->io->awaiting_commit;
    for (guint i = awaiting_commit ? awaiting_commit->len : 0; i > 0; i--)
        if (pn_link_session(awaiting_commit->pdata[i - 1]) == session)
            g_ptr_array_remove_index(awaiting_commit, i - 1);
    pn_session_close(session);
    connection_frame(connection);
    pn_session_free(session);
}
