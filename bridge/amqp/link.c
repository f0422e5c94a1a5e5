/* Attaches and detaches links. */
#include "bridge/amqp/connection_io.h"
#include "bridge/base/log.h"

static GByteArray *encode_terminus(const Terminus *terminus, bool source)
{
    GByteArray *encoded = g_byte_array_new();
    terminus_put(encoded, terminus, source);
    return encoded;
}

void amqp_link_set_terminus(AmqpLink *link, const Terminus *terminus)
{
    GByteArray **encoded = link->sends ? &link->source : &link->target;
    g_clear_pointer(encoded, g_byte_array_unref);
    *encoded = encode_terminus(terminus, link->sends);
    if (g_strcmp0(link->address, terminus->address) != 0) {
        g_free(link->address);
        link->address = g_strdup(terminus->address);
    }
}

static pn_link_t *create(Connection *connection, const Attach *attach)
{
    g_autofree char *unique = attach->name ? NULL : g_uuid_string_random();
    return (attach->sends ? pn_sender : pn_receiver)(
        session_choose(connection, MAX(attach->sessions, 1)), unique ? unique : attach->name);
}

void amqp_link_bind(AmqpLink *link, const AmqpLinkCalls *calls, Connection *connection,
                    const Attach *attach)
{
    pn_link_t *proton = attach->handle ? attach->handle : create(connection, attach);
    *link = (AmqpLink){
        .calls = calls,
        .connection = connection,
        .name = pn_link_name(proton),
        .address = g_strdup(attach->sends ? attach->source.address : attach->target.address),
        .sends = attach->sends,
        .settle_mode = attach->settle_mode,
        .max_message_size = pn_link_remote_max_message_size(proton),
        .proton = proton,
        .source = encode_terminus(&attach->source, true),
        .target = encode_terminus(&attach->target, false)};
    pn_link_set_snd_settle_mode(proton, (pn_snd_settle_mode_t)attach->settle_mode);
    if (attach->sends)
        pn_link_set_rcv_settle_mode(proton, pn_link_remote_rcv_settle_mode(proton));
    pn_link_set_context(proton, link);
    list_join(&connection->links, &link->connection_node, link);
    connection_touch(connection);
}

static void clear_attach(AmqpLink *link)
{
    g_clear_pointer(&link->source, g_byte_array_unref);
    g_clear_pointer(&link->target, g_byte_array_unref);
    wire_map_clear(&link->properties);
}

void amqp_link_open(AmqpLink *link)
{
    Bytes fields[FRAME_FIELDS] = {[ATTACH_SOURCE] = {link->source->data, link->source->len},
                                  [ATTACH_TARGET] = {link->target->data, link->target->len},
                                  [ATTACH_PROPERTIES] = wire_map_value(&link->properties).encoded};
    connection_frame(link->connection);
    pn_link_open(link->proton);
    connection_frame_with(link->connection, AMQP_ATTACH, fields);
    clear_attach(link);
    connection_touch(link->connection);
}

uint32_t amqp_link_credit(const AmqpLink *link)
{
    return (uint32_t)MAX(pn_link_credit(link->proton), 0);
}

uint32_t amqp_link_unsettled(const AmqpLink *link)
{
    return (uint32_t)pn_link_unsettled(link->proton);
}

void amqp_link_grant(AmqpLink *link, uint32_t credit)
{
    pn_link_flow(link->proton, (int)credit);
    connection_touch(link->connection);
}

void amqp_link_flowed(pn_link_t *proton, const Frame *frame)
{
    AmqpLink *link = pn_link_get_context(proton);
    if (link != NULL && link->calls->flow != NULL)
        link->calls->flow(link);
}

static void unbind(AmqpLink *link, DetachCause cause, const Condition *why, GError **error)
{
    Connection *connection = link->connection;
    g_autoptr(GError) unheard = NULL;
    g_autofree char *address = link->address;
    clear_attach(link);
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
        bool sends = pn_link_is_sender(proton);
        pn_terminus_copy(sends ? pn_link_target(proton) : pn_link_source(proton),
                         sends ? pn_link_remote_target(proton) : pn_link_remote_source(proton));
        pn_terminus_set_type(sends ? pn_link_source(proton) : pn_link_target(proton),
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
    if (pn_link_state(proton) == (PN_LOCAL_UNINIT | PN_REMOTE_UNINIT))
        amqp_link_open(link); /* Only an attach can be detached. */
    condition_set(pn_link_condition(proton), condition, description);
    unbind(link, DETACH_ORDERLY, NULL, NULL);
    detach(proton, closed);
}

void amqp_link_close(AmqpLink *link, GLogLevelFlags level, const char *condition,
                     const char *description)
{
    log_connection(level, link->connection->id, link->name, "closed: %s", description);
    amqp_link_end(link, true, condition, description);
}

void amqp_links_end(Connection *connection, const pn_session_t *session, DetachCause cause,
                    const Condition *why)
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

void amqp_link_attached(Connection *connection, pn_link_t *proton, const Frame *frame)
{
    Attach attach = {.name = pn_link_name(proton),
                     .sends = pn_link_is_sender(proton),
                     .settle_mode = (SettleMode)pn_link_remote_snd_settle_mode(proton),
                     .handle = proton,
                     .properties = frame->fields[ATTACH_PROPERTIES]};
    g_autofree char *source = terminus_read(&frame->fields[ATTACH_SOURCE], &attach.source);
    g_autofree char *target = terminus_read(&frame->fields[ATTACH_TARGET], &attach.target);
    AmqpLink *link = pn_link_get_context(proton);
    if (link != NULL) {
        bool refused = attach.sends ? attach.target.absent : attach.source.absent;
        link->max_message_size = pn_link_remote_max_message_size(proton);
        if (!refused && link->calls->opened != NULL)
            link->calls->opened(link, &attach);
        return;
    }
    if (!(pn_link_state(proton) & PN_LOCAL_UNINIT))
        return;

    g_autoptr(GError) error = NULL;
    const ConnectionCalls *calls = connection->calls;
    if (calls->attached == NULL)
        bus_fail(&error, BUS_ERROR_NOT_ALLOWED, "this end accepts no links");
    else if (calls->attached(connection, &attach, &error))
        return;

    log_connection(G_LOG_LEVEL_WARNING, connection->id, pn_link_name(proton), "refused: %s",
                   error->message);
    condition_set(pn_link_condition(proton), connection_condition(connection, error),
                  error->message);
    if ((link = pn_link_get_context(proton)) != NULL)
        unbind(link, DETACH_ORDERLY, NULL, NULL);
    detach(proton, true);
}

void amqp_link_detached(Connection *connection, pn_link_t *proton, bool closed)
{
    AmqpLink *link = pn_link_get_context(proton);
    if (link != NULL) {
        g_autoptr(GError) error = NULL;

        unbind(link, closed ? DETACH_CLOSED : DETACH_SUSPENDED,
               condition_get(pn_link_remote_condition(proton), &(Condition){0}), &error);
        if (error != NULL)
            condition_set(pn_link_condition(proton), condition_of(error), error->message);
    }
    detach(proton, closed);
    /* At once, or Proton would answer a new attach of the same name first. */
    connection_frame(connection);

    deliveries_release_link(connection, proton);
}
