/* tests/bench/loadgen/receiver.c: a receiving link, and the checks on what it gets. Its plan:
 *
 *   address, capability, selector
 *   settled false, credit 1000
 *   copy 0: which of each message's copies it gets
 *   key: the only key that it may get
 *   resume false: streams need not start at their first message */
#include "tests/bench/loadgen/load.h"
#include <inttypes.h>

enum { STREAMS_MAX = 1 << 20, ANY_KEY = -1 };

typedef struct {
    Link base;
    int settled, credit, copy, key, resume;
    GByteArray *message;
} Receiver;

/* Finds the body, and the priority in the header. */
static Bytes scan_sections(Bytes rest, uint64_t *priority)
{
    Bytes body = {0};
    *priority = 4;
    for (WireValue section, fields[2]; rest.size;) {
        if (!wire_read(&rest, &section))
            load_fail("a message is not valid AMQP");
        if (section.descriptor == AMQP_DATA)
            body = section.content;
        else if (section.descriptor == AMQP_HEADER && wire_fields(&section, fields, 2) &&
                 fields[1].type == WIRE_UNSIGNED)
            *priority = fields[1].natural;
    }
    return body;
}

static Stamp check_content(Bytes message)
{
    uint64_t priority;
    Bytes body = scan_sections(message, &priority);
    Stamp stamp;
    if (body.size < sizeof stamp)
        load_fail("a message has lost its body");
    size_t content = body.size - sizeof stamp;
    memcpy(&stamp, body.data + content, sizeof stamp);
    if (stamp.size != body.size || stamp.stream >= STREAMS_MAX ||
        memcmp(body.data, content_of(&stamp, content), content) != 0)
        load_fail("a body was changed");
    if (priority != stamp.priority)
        load_fail("priority %u arrived as %" PRIu64, stamp.priority, priority);
    return stamp;
}

static void check_order(const Receiver *receiver, const Stamp *stamp)
{
    Load *load = receiver->base.socket->load;
    guint index = stamp->stream * load->copies + receiver->copy;
    if (index >= load->next_sequences->len)
        g_array_set_size(load->next_sequences, index + 1);
    uint64_t *next = &g_array_index(load->next_sequences, uint64_t, index);
    if (stamp->sequence != *next && !(receiver->resume && *next == 0))
        load_fail("message %" PRIu64 " of stream %u arrived where %" PRIu64 " was due",
                  stamp->sequence, stamp->stream, *next);
    *next = stamp->sequence + 1;
    if (receiver->key != ANY_KEY && stamp->key != (uint32_t)receiver->key)
        load_fail("key %u reached the receiver for key %d", stamp->key, receiver->key);
}

static void renew_credit(Receiver *receiver)
{
    Load *load = receiver->base.socket->load;
    int left = pn_link_credit(receiver->base.link);
    int more = (int)MIN(receiver->credit - left, load->receive_max - load->credit_given);
    if (left <= receiver->credit / 2 && more > 0) {
        pn_link_flow(receiver->base.link, more);
        load->credit_given += more;
    }
}

static void on_transfer(Link *link, pn_delivery_t *delivery)
{
    Receiver *receiver = (Receiver *)link;
    Load *load = link->socket->load;
    if (!pn_delivery_readable(delivery))
        return;
    GByteArray *message = receiver->message;
    size_t had = message->len, pending = pn_delivery_pending(delivery);
    g_byte_array_set_size(message, had + pending);
    pn_link_recv(link->link, (char *)message->data + had, pending);
    if (pn_delivery_partial(delivery))
        return;

    Stamp stamp = check_content((Bytes){message->data, message->len});
    check_order(receiver, &stamp);
    g_byte_array_set_size(message, 0);
    if (load->received++ == 0)
        load->first_delivery = load_now();
    if (stamp.sent) {
        int64_t latency = load_now() - stamp.sent;
        g_array_append_val(load->latencies, latency);
    }
    if (!pn_delivery_settled(delivery))
        pn_delivery_update(delivery, PN_ACCEPTED);
    pn_delivery_settle(delivery);
    renew_credit(receiver);
}

Link *receiver_new(Socket *socket, json_t *plan)
{
    Receiver *receiver = g_new(Receiver, 1);
    *receiver = (Receiver){.base.on_delivery = on_transfer,
                           .credit = 1000,
                           .key = ANY_KEY,
                           .message = g_byte_array_new()};
    const char *address, *capability = NULL, *selector = NULL;
    load_unpack(plan, "{ss s?s s?s s?b s?i s?i s?i s?b}", "address", &address, "capability",
                &capability, "selector", &selector, "settled", &receiver->settled, "credit",
                &receiver->credit, "copy", &receiver->copy, "key", &receiver->key, "resume",
                &receiver->resume);

    pn_terminus_t *source = socket_add_link(socket, &receiver->base, false, address, capability);
    if (selector)
        pn_data_fill(pn_terminus_filter(source), "{sDLS}", "jms-selector", AMQP_SELECTOR_FILTER,
                     selector);
    pn_link_set_snd_settle_mode(receiver->base.link,
                                receiver->settled ? PN_SND_SETTLED : PN_SND_UNSETTLED);
    pn_link_open(receiver->base.link);
    renew_credit(receiver);
    return &receiver->base;
}

void receiver_free(void *data)
{
    Receiver *receiver = data;
    g_byte_array_unref(receiver->message);
    g_free(receiver);
}
