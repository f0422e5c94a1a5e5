/* Credit, and the flow frames that Proton leaves out: it ignores `echo`, answers a drain only while
 * credit is left, and misreads a window that has shrunk. */
#include "bridge/amqp/connection_io.h"

static WireValue uint_field(uint32_t number)
{
    return (WireValue){.type = WIRE_UNSIGNED, .natural = number};
}

uint32_t amqp_link_credit(const AmqpLink *link)
{
    /* Proton's is an int. It reads as negative from 2^31, and when credit was taken back. */
    uint32_t credit = (uint32_t)pn_link_credit(link->proton);
    return link->open && (credit <= INT32_MAX || credit <= link->granted) ? credit : 0;
}

void amqp_link_grant(AmqpLink *link, uint32_t credit)
{
    pn_link_flow(link->proton, (int)credit);
    connection_touch(link->connection);
}

void amqp_link_drained(AmqpLink *link)
{
    link->drained = true;
    connection_touch(link->connection);
}

/* Proton states the flow of a receiver that drains. */
static GByteArray *take_receiver_flow(Connection *connection, pn_link_t *receiver, Frame *flow)
{
    pn_link_set_drain(receiver, true);
    GByteArray *taken = connection_take_frame(connection, AMQP_FLOW, flow);
    pn_link_set_drain(receiver, false);
    flow->fields[FLOW_DRAIN] = (WireValue){0};
    return taken;
}

/* Proton shows a session's counters nowhere else, so it is given a link that the peer never sees.
 */
static GByteArray *take_session_flow(const Session *session, Frame *flow)
{
    connection_frame(session->connection);
    pn_link_t *unseen = pn_receiver(session->proton, "");
    pn_link_open(unseen);
    GByteArray *taken = take_receiver_flow(session->connection, unseen, flow);
    connection_discard_link(session->connection, unseen);
    pn_link_free(unseen);
    for (size_t i = FLOW_HANDLE; i < FRAME_FIELDS; i++)
        flow->fields[i] = (WireValue){0};
    return taken;
}

/* `link` is NULL for the session's state alone. */
static void send_flow(const Session *session, const AmqpLink *link)
{
    Frame flow;
    connection_frame(session->connection);
    G_GNUC_UNUSED g_autoptr(GByteArray) taken =
        link != NULL && !link->sends ? take_receiver_flow(session->connection, link->proton, &flow)
                                     : take_session_flow(session, &flow);
    if (link != NULL && link->sends) {
        uint32_t unsent = (uint32_t)pn_link_queued(link->proton);
        uint32_t unused = (uint32_t)pn_link_credit(link->proton);
        flow.fields[FLOW_HANDLE] = uint_field(link->handle);
        flow.fields[FLOW_DELIVERY_COUNT] = uint_field(link->delivery_limit - unused - unsent);
        flow.fields[FLOW_CREDIT] = uint_field(amqp_link_credit(link) + unsent);
        flow.fields[FLOW_DRAIN] = (WireValue){.type = WIRE_BOOL, .natural = link->draining};
    }
    if (flow.code != 0)
        connection_send_edited(session->connection, &flow);
}

/* Proton takes a window that ends before what it has sent for a huge one. */
static uint32_t usable_window(Session *session, const Frame *frame)
{
    uint32_t next = (uint32_t)frame->fields[FLOW_NEXT_INCOMING].natural;
    uint32_t window = (uint32_t)frame->fields[FLOW_INCOMING_WINDOW].natural;
    bool shrunk = (uint64_t)(next - session->next_incoming) + window < session->incoming_window;
    session->next_incoming = next;
    session->incoming_window = window;
    if (!shrunk)
        return window;
    Frame ours;
    G_GNUC_UNUSED g_autoptr(GByteArray) taken = take_session_flow(session, &ours);
    return session->incoming_window =
               MAX(window, (uint32_t)ours.fields[FLOW_NEXT_OUTGOING].natural - next);
}

/* A drain adds its credit to a serial number, to which no more than 2^31 - 1 can be added. */
static uint32_t usable_credit(const Frame *frame)
{
    uint32_t credit = (uint32_t)frame->fields[FLOW_CREDIT].natural;
    return wire_is_true(&frame->fields[FLOW_DRAIN]) ? MIN(credit, INT32_MAX) : credit;
}

static void note_flow(AmqpLink *link, const Frame *frame)
{
    static const Condition ACQUISITION = {"amqp:not-implemented",
                                          "transactional acquisition (a flow with txn-id) is not "
                                          "supported; acknowledge in the transaction instead"};
    WireValue transaction;
    wire_map_find(&frame->fields[FLOW_PROPERTIES], bytes_of("txn-id"), &transaction);
    if (link->sends && transaction.type != WIRE_NULL)
        amqp_link_close_soon(link, &ACQUISITION);
    if (link->sends) {
        link->granted = usable_credit(frame);
        link->delivery_limit = (uint32_t)frame->fields[FLOW_DELIVERY_COUNT].natural + link->granted;
        link->draining = wire_is_true(&frame->fields[FLOW_DRAIN]);
        link->drained = false;
    }
    link->echoing |= wire_is_true(&frame->fields[FLOW_ECHO]);
    if (link->draining || link->echoing)
        list_join(&link->connection->io->owing, &link->owing_node, link);
}

void flow_feed(Connection *connection, const Frame *frame)
{
    Session *session = session_at(connection, frame->channel);
    uint32_t window = usable_window(session, frame), credit = usable_credit(frame);
    if (window == frame->fields[FLOW_INCOMING_WINDOW].natural &&
        credit == frame->fields[FLOW_CREDIT].natural) {
        connection_feed(connection, frame->channel, frame->performative);
    } else {
        Frame edited = *frame;
        edited.fields[FLOW_INCOMING_WINDOW] = uint_field(window);
        edited.fields[FLOW_CREDIT] = uint_field(credit);
        connection_feed_edited(connection, &edited);
    }
    const WireValue *handle = &frame->fields[FLOW_HANDLE];
    AmqpLink *link = g_hash_table_lookup(session->handles, GUINT_TO_POINTER(handle->natural));
    if (handle->type == WIRE_NULL && wire_is_true(&frame->fields[FLOW_ECHO]))
        send_flow(session, NULL);
    else if (handle->type != WIRE_NULL && link != NULL)
        note_flow(link, frame);
}

/* The answer to a drain follows the last message, and serves for an echo too. */
static bool may_answer(const AmqpLink *link)
{
    return link->open && (!link->draining || ((link->drained || amqp_link_credit(link) == 0) &&
                                              pn_link_queued(link->proton) == 0 &&
                                              pn_link_current(link->proton) == NULL));
}

void flows_answer(Connection *connection)
{
    GQueue *owing = &connection->io->owing;
    for (GList *node = owing->head, *next; node != NULL; node = next) {
        AmqpLink *link = node->data;
        next = node->next;
        if (!may_answer(link))
            continue;
        list_leave(owing, node);
        bool by_proton = link->draining && pn_link_drained(link->proton) > 0;
        if (!by_proton && (link->draining || link->echoing))
            send_flow(link->session, link);
        link->draining = link->echoing = false;
        if (by_proton && link->calls->flow != NULL)
            link->calls->flow(link);
    }
    connection_frame(connection);
}
