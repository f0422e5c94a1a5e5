/* Attaches and detaches links. */
#include "bridge/amqp/connection_io.h"
#include "bridge/amqp/user_usage.h"
#include "bridge/base/log.h"
#include <stdio.h>

static const Condition NO_HANDLE = {
    "amqp:resource-limit-exceeded",
    "the peer allows no more links in the session (its handle-max)"};
static const Condition NO_FIT = {"amqp:frame-size-too-small",
                                 "an attach frame would be larger than the peer's max-frame-size"};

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
        session_choose(connection, attach->sessions)->proton, unique ? unique : attach->name);
}

void amqp_link_bind(AmqpLink *link, const AmqpLinkCalls *calls, Connection *connection,
                    const Attach *attach)
{
    pn_link_t *proton = attach->handle ? attach->handle : create(connection, attach);
    *link = (AmqpLink){
        .calls = calls,
        .connection = connection,
        .name = g_strdup(attach->name ? attach->name : pn_link_name(proton)),
        .address = g_strdup(attach->sends ? attach->source.address : attach->target.address),
        .sends = attach->sends,
        .settle_mode = attach->settle_mode,
        .max_message_size = pn_link_remote_max_message_size(proton),
        .proton = proton,
        .session = pn_session_get_context(pn_link_session(proton)),
        .source = encode_terminus(&attach->source, true),
        .target = encode_terminus(&attach->target, false)};
    pn_link_set_snd_settle_mode(proton, (pn_snd_settle_mode_t)attach->settle_mode);
    if (attach->sends)
        pn_link_set_rcv_settle_mode(proton, pn_link_remote_rcv_settle_mode(proton));
    pn_link_set_context(proton, link);
    list_join(&connection->links, &link->connection_node, link);
    list_join(&link->session->links, &link->session_node, link);
    connection_touch(connection);
}

static void clear_attach(AmqpLink *link)
{
    g_clear_pointer(&link->source, g_byte_array_unref);
    g_clear_pointer(&link->target, g_byte_array_unref);
    wire_map_clear(&link->properties);
}

static WireValue field_of(const GByteArray *encoded)
{
    return (WireValue){.encoded = {encoded->data, encoded->len}};
}

/* Proton chooses the handle, and cannot write every field. Returns NULL, or why it was not sent. */
static const Condition *send_attach(AmqpLink *link)
{
    Frame frame;
    connection_frame(link->connection);
    pn_link_open(link->proton);
    G_GNUC_UNUSED g_autoptr(GByteArray) taken =
        connection_take_frame(link->connection, AMQP_ATTACH, &frame);
    link->handle = (uint32_t)frame.fields[ATTACH_HANDLE].natural;
    frame.fields[ATTACH_NAME] = (WireValue){.type = WIRE_STRING, .content = bytes_of(link->name)};
    frame.fields[ATTACH_SOURCE] = field_of(link->source);
    frame.fields[ATTACH_TARGET] = field_of(link->target);
    frame.fields[ATTACH_PROPERTIES] = wire_map_value(&link->properties);
    if (link->handle > link->session->handle_max)
        return &NO_HANDLE;
    return frame.code == 0 || connection_send_edited(link->connection, &frame) ? NULL : &NO_FIT;
}

static bool peer_has_attached(const AmqpLink *link)
{
    return !(pn_link_state(link->proton) & PN_REMOTE_UNINIT);
}

void amqp_link_open(AmqpLink *link)
{
    ConnectionIo *io = link->connection->io;
    connection_touch(link->connection);
    if (!link->session->begun) {
        list_join(&link->session->unsent, &link->unsent_node, link);
        return;
    }
    const Condition *failure = send_attach(link);
    link->open = failure == NULL;
    clear_attach(link);
    if (link->open)
        return;
    connection_discard_link(link->connection, link->proton);
    if (peer_has_attached(link))
        io->fault = failure; /* There is no other way to answer. */
    else
        amqp_link_close_soon(link, failure);
}

void amqp_links_open_unsent(Session *session)
{
    for (AmqpLink *link; (link = g_queue_peek_head(&session->unsent)) != NULL;) {
        list_leave(&session->unsent, &link->unsent_node);
        amqp_link_open(link);
        if (link->calls->flow != NULL)
            link->calls->flow(link);
    }
}

uint32_t amqp_link_unsettled(const AmqpLink *link)
{
    return (uint32_t)pn_link_unsettled(link->proton);
}

static void unbind(AmqpLink *link, DetachCause cause, const Condition *why, GError **error)
{
    Connection *connection = link->connection;
    g_autoptr(GError) unheard = NULL;
    G_GNUC_UNUSED g_autofree char *name = link->name;
    G_GNUC_UNUSED g_autofree char *address = link->address;
    amqp_link_forget_name(link);
    if (g_hash_table_lookup(link->session->handles, GUINT_TO_POINTER(link->remote_handle)) == link)
        g_hash_table_remove(link->session->handles, GUINT_TO_POINTER(link->remote_handle));
    clear_attach(link);
    pn_link_set_context(link->proton, NULL);
    list_leave(&connection->links, &link->connection_node);
    list_leave(&link->session->links, &link->session_node);
    list_leave(&link->session->unsent, &link->unsent_node);
    list_leave(&connection->io->failed, &link->failed_node);
    list_leave(&connection->io->owing, &link->owing_node);
    list_leave(&connection->io->blocked, &link->blocked_node);
    Actor before = connection_begin_acting(connection);
    if (link->calls->ended != NULL)
        link->calls->ended(link, cause, why, error ? error : &unheard);
    connection_end_acting(connection, before);
    connection_touch(connection);
}

/* AMQP refuses with an attach whose terminus is null. */
static void refuse_if_unanswered(AmqpLink *link)
{
    if (link->source == NULL || !peer_has_attached(link))
        return;
    g_autofree char *address = g_steal_pointer(&link->address);
    amqp_link_set_terminus(link, &(Terminus){.absent = true});
    link->address = g_steal_pointer(&address);
    wire_map_clear(&link->properties);
    amqp_link_open(link);
}

static void detach(pn_link_t *proton, bool closed)
{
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
    refuse_if_unanswered(link);
    bool known_to_peer = link->open || peer_has_attached(link);
    condition_set(pn_link_condition(proton), condition, description);
    unbind(link, DETACH_ORDERLY, NULL, NULL);
    if (known_to_peer)
        detach(proton, closed);
    else
        pn_link_free(proton);
}

void amqp_link_request_close(AmqpLink *link)
{
    pn_link_close(link->proton);
    connection_touch(link->connection);
}

void amqp_link_close(AmqpLink *link, GLogLevelFlags level, const char *condition,
                     const char *description)
{
    log_connection(level, link->connection->id, link->name, "closed: %s", description);
    amqp_link_end(link, true, condition, description);
}

void amqp_links_end(GQueue *links, DetachCause cause, const Condition *why)
{
    /* Newest first, so that consumers go before the temporary destinations that they use. */
    while (links->tail != NULL)
        unbind(links->tail->data, cause, why, NULL);
}

void amqp_link_close_soon(AmqpLink *link, const Condition *why)
{
    link->failure = why;
    list_join(&link->connection->io->failed, &link->failed_node, link);
    connection_touch(link->connection);
}

void amqp_links_end_failed(Connection *connection)
{
    for (AmqpLink *link; (link = g_queue_peek_head(&connection->io->failed)) != NULL;) {
        pn_link_t *proton = link->proton;
        if (link->open) {
            amqp_link_close(link, G_LOG_LEVEL_WARNING, link->failure->name,
                            link->failure->description);
            continue;
        }
        unbind(link, DETACH_SUSPENDED, link->failure, NULL); /* As if the peer had refused it. */
        if (pn_link_state(proton) & PN_REMOTE_UNINIT)
            pn_link_free(proton);
    }
}

void amqp_link_feed_attach(Connection *connection, const Frame *frame)
{
    /* Proton needs no termini, and would close the connection for a name that is in use. */
    char other_name[16];
    Frame edited = *frame;
    edited.fields[ATTACH_SOURCE] = edited.fields[ATTACH_TARGET] = (WireValue){0};
    edited.field_count = ATTACH_OFFERED;
    if (frame->name_in_use) {
        snprintf(other_name, sizeof other_name, "\xff%x",
                 (unsigned)frame->fields[ATTACH_HANDLE].natural);
        edited.fields[ATTACH_NAME] =
            (WireValue){.type = WIRE_STRING, .content = bytes_of(other_name)};
    }
    connection_feed_edited(connection, &edited);
}

static void set_remote_handle(AmqpLink *link, const Frame *attach)
{
    link->remote_handle = (uint32_t)attach->fields[ATTACH_HANDLE].natural;
    g_hash_table_insert(link->session->handles, GUINT_TO_POINTER(link->remote_handle), link);
}

void amqp_link_attached(Connection *connection, pn_link_t *proton, const Frame *frame)
{
    g_autofree char *name = field_text(&frame->fields[ATTACH_NAME]);
    Attach attach = {.name = name,
                     .sends = pn_link_is_sender(proton),
                     .settle_mode = (SettleMode)pn_link_remote_snd_settle_mode(proton),
                     .handle = proton,
                     .properties = frame->fields[ATTACH_PROPERTIES]};
    G_GNUC_UNUSED g_autofree char *source =
        terminus_read(&frame->fields[ATTACH_SOURCE], &attach.source);
    G_GNUC_UNUSED g_autofree char *target =
        terminus_read(&frame->fields[ATTACH_TARGET], &attach.target);
    AmqpLink *link = pn_link_get_context(proton);
    if (link != NULL) {
        set_remote_handle(link, frame);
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
    if (calls->attached == NULL) {
        bus_fail(&error, BUS_ERROR_NOT_ALLOWED, "this end accepts no links");
    } else if (user_may_attach(connection, &error) && footprint_admits(connection, &error) &&
               calls->attached(connection, &attach, &error)) {
        if ((link = pn_link_get_context(proton)) != NULL)
            set_remote_handle(link, frame);
        return;
    }

    log_connection(G_LOG_LEVEL_WARNING, connection->id, name, "refused: %s", error->message);
    static const AmqpLinkCalls NO_CALLS = {0};
    AmqpLink unowned;
    if (pn_link_get_context(proton) == NULL)
        amqp_link_bind(&unowned, &NO_CALLS, connection, &attach);
    amqp_link_end(pn_link_get_context(proton), true, connection_condition(connection, error),
                  error->message);
}

void amqp_link_detached(Connection *connection, pn_link_t *proton, bool closed)
{
    AmqpLink *link = pn_link_get_context(proton);
    if (link != NULL) {
        g_autoptr(GError) error = NULL;
        refuse_if_unanswered(link);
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
