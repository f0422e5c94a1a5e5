/* tests/bench/loadgen/receiver.c: a receiving link, and the checks on what it gets. Its plan:
 *
 *   address, capability, selector
 *   settled false, credit 1000
 *   copy 0: which of each message's copies it gets
 *   key: the only key that it may get
 *   resume false: streams need not start at their first message */
#include "tests/bench/loadgen/load.h"
#include <inttypes.h>

enum { STREAMS_MAX = 1 << 20, ANY_KEY = -1, HEAD_MAX = 1024, HEAD_STEP = 256 };

typedef struct {
    Link base;
    int settled, credit, copy, key, resume;

    /* Of the message that is arriving. */
    uint8_t head[HEAD_MAX];
    size_t head_size;
    bool has_stamp;
    Stamp stamp;
    Bytes expected; /* The rest of its body. */
} Receiver;

/* Reads the stamp, and sets `rest` to what follows it. False if it has not all come. */
static bool read_stamp(Receiver *receiver, Bytes *rest)
{
    uint64_t priority = 4;
    WireStart start;
    WireValue section, fields[2];
    for (;;) {
        if (!wire_read_start(*rest, -1, &start))
            return false;
        if (start.value.descriptor == AMQP_DATA)
            break;
        if (!wire_read(rest, &section))
            return false;
        if (section.descriptor == AMQP_HEADER && wire_fields(&section, fields, 2) &&
            fields[1].type == WIRE_UNSIGNED)
            priority = fields[1].natural;
    }
    Stamp *stamp = &receiver->stamp;
    size_t size = start.size + sizeof *stamp;
    if (rest->size < size)
        return false;
    memcpy(stamp, rest->data + start.size, sizeof *stamp);
    *rest = (Bytes){rest->data + size, rest->size - size};
    if (stamp->size != start.rest || stamp->size < sizeof *stamp || stamp->stream >= STREAMS_MAX)
        load_fail("a body was changed");
    if (priority != stamp->priority)
        load_fail("priority %u arrived as %" PRIu64, stamp->priority, priority);
    size = stamp->size - sizeof *stamp;
    receiver->expected = (Bytes){content_of(stamp, size), size};
    return true;
}

static void check_content(Receiver *receiver, Bytes content)
{
    Bytes *expected = &receiver->expected;
    if (content.size > expected->size || memcmp(content.data, expected->data, content.size) != 0)
        load_fail("a body was changed");
    *expected = (Bytes){expected->data + content.size, expected->size - content.size};
}

static void on_payload(Link *link, Bytes payload)
{
    Receiver *receiver = (Receiver *)link;
    while (!receiver->has_stamp && payload.size > 0) {
        size_t size = MIN(payload.size, HEAD_STEP);
        if (receiver->head_size + size > HEAD_MAX)
            load_fail("a message has lost its body");
        memcpy(receiver->head + receiver->head_size, payload.data, size);
        payload = (Bytes){payload.data + size, payload.size - size};
        Bytes rest = {receiver->head, receiver->head_size += size};
        if ((receiver->has_stamp = read_stamp(receiver, &rest)))
            check_content(receiver, rest);
    }
    if (payload.size > 0)
        check_content(receiver, payload);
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

static void renew_credit(Link *link)
{
    const Receiver *receiver = (Receiver *)link;
    Load *load = link->socket->load;
    int more = (int)MIN(receiver->credit - link->credit, load->receive_max - load->credit_given);
    if (link->credit <= receiver->credit / 2 && more > 0) {
        link_grant(link, more);
        load->credit_given += more;
    }
}

static void on_delivery(Link *link)
{
    Receiver *receiver = (Receiver *)link;
    Load *load = link->socket->load;
    if (!receiver->has_stamp || receiver->expected.size > 0)
        load_fail("a message has lost some of its body");
    receiver->has_stamp = false;
    receiver->head_size = 0;
    check_order(receiver, &receiver->stamp);
    if (load->received++ == 0)
        load->first_delivery = load_now();
    if (receiver->stamp.sent) {
        int64_t latency = load_now() - receiver->stamp.sent;
        g_array_append_val(load->latencies, latency);
    }
    renew_credit(link);
}

Link *receiver_new(Socket *socket, json_t *plan)
{
    Receiver *receiver = g_new(Receiver, 1);
    *receiver = (Receiver){
        .base = {.on_credit = renew_credit, .on_payload = on_payload, .on_delivery = on_delivery},
        .credit = 1000,
        .key = ANY_KEY};
    Terminus source = {0};
    const char *selector = NULL;
    load_unpack(plan, "{ss s?s s?s s?b s?i s?i s?i s?b}", "address", &source.address, "capability",
                &source.own_capabilities, "selector", &selector, "settled", &receiver->settled,
                "credit", &receiver->credit, "copy", &receiver->copy, "key", &receiver->key,
                "resume", &receiver->resume);
    g_auto(WireMap) filters = {0};
    if (selector)
        filter_put_selector(&filters, selector);
    source.filter = wire_map_value(&filters);
    link_attach(&receiver->base, socket, &source, receiver->settled);
    return &receiver->base;
}
