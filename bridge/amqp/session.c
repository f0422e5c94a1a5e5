/* Sessions: answers the peer's, and begins our own. */
#include "bridge/amqp/connection_io.h"

static Session *session_new(Connection *connection, pn_session_t *proton)
{
    Session *session = g_new(Session, 1);
    *session = (Session){.connection = connection,
                         .proton = proton,
                         .handles = g_hash_table_new(NULL, NULL),
                         .handle_max = UINT32_MAX};
    pn_session_set_context(proton, session);
    list_join(&connection->io->sessions, &session->node, session);
    pn_session_open(proton);
    return session;
}

static void session_free(Session *session)
{
    payloads_free(session);
    g_hash_table_unref(session->handles);
    g_free(session);
}

void sessions_free(Connection *connection)
{
    for (GList *node; (node = g_queue_pop_head_link(&connection->io->sessions)) != NULL;)
        session_free(node->data);
    g_hash_table_unref(connection->io->channels);
}

bool connection_lost_its_sessions(const Connection *connection)
{
    return connection->io->began && connection->io->sessions.length == 0;
}

Session *session_at(const Connection *connection, uint16_t channel)
{
    return g_hash_table_lookup(connection->io->channels, GUINT_TO_POINTER(channel));
}

Session *session_choose(Connection *connection, unsigned most)
{
    ConnectionIo *io = connection->io;
    Session *best = NULL;
    for (GList *node = io->sessions.head; node != NULL; node = node->next) {
        Session *session = node->data;
        if (best == NULL || session->links.length < best->links.length)
            best = session;
    }
    if (best != NULL) {
        bool full = best->links.length > best->handle_max;
        bool wanted = most > 1 && (full || (best->links.length > 0 && io->sessions.length < most));
        if (!wanted || io->sessions.length > pn_transport_remote_channel_max(io->driver.transport))
            return best;
    }
    io->began = true;
    connection_touch(connection);
    return session_new(connection, pn_session(io->driver.connection));
}

/* Without its handle-max, which Proton 0.37 ignores, and past which 0.40 silently sends no attach.
 */
void session_feed_begin(Connection *connection, const Frame *frame)
{
    Frame edited = *frame;
    edited.field_count = BEGIN_HANDLE_MAX;
    connection_feed_edited(connection, &edited);
}

void session_begun(Connection *connection, pn_session_t *proton, const Frame *frame)
{
    Session *session = pn_session_get_context(proton);
    g_autoptr(GError) error = NULL;
    if (session == NULL && !footprint_admits(connection, &error)) {
        connection_close(connection, condition_of(error), error->message);
        return;
    }
    if (session == NULL)
        session = session_new(connection, proton);
    /* Proton lets two begins answer one of ours, and then ends the session twice. */
    if (session->begun) {
        connection_close(connection, FRAMING_ERROR,
                         "a begin frame answers a session that has begun already");
        return;
    }
    const WireValue *handle_max = &frame->fields[BEGIN_HANDLE_MAX];
    session->begun = true;
    session->channel = frame->channel;
    session->incoming_window = (uint32_t)frame->fields[BEGIN_INCOMING_WINDOW].natural;
    if (handle_max->type != WIRE_NULL)
        session->handle_max = (uint32_t)handle_max->natural;
    g_hash_table_insert(connection->io->channels, GUINT_TO_POINTER(frame->channel), session);
    amqp_links_open_unsent(session);
}

void session_ended(Session *session)
{
    ConnectionIo *io = session->connection->io;
    pn_session_t *proton = session->proton;
    Condition error;
    const Condition *why = condition_get(pn_session_condition(proton), &error);
    if (why == NULL)
        why = condition_get(pn_session_remote_condition(proton), &error);
    list_leave(&io->sessions, &session->node);
    g_hash_table_remove(io->channels, GUINT_TO_POINTER(session->channel));
    amqp_links_end(&session->links, why ? DETACH_LOST : DETACH_ORDERLY, why);

    for (guint i = io->awaiting_commit ? io->awaiting_commit->len : 0; i > 0; i--)
        if (pn_link_session(io->awaiting_commit->pdata[i - 1]) == proton)
            g_ptr_array_remove_index(io->awaiting_commit, i - 1);
    pn_session_close(proton);
    connection_frame(session->connection);
    pn_session_free(proton);
    session_free(session);
}
