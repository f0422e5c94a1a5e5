/* tests/bench/loadgen/sender.c: a sending link. Its plan, with the defaults:
 *
 *   address, capability
 *   size 1024, durable true, settled false
 *   priority 4, priorities 1: it mixes that many levels, from `priority` upwards
 *   keys 0: it cycles the property `key` through that many numbers
 *   correlation: a prefix for correlation ids, which end in a count of ten digits. Without it,
 *     they are like the message ids: 50 bytes, and unique
 *   burst 1: sends in a row, and so in one write, before the next sender has its turn
 *   window: its own bound on sends without an outcome
 *   rate: messages a second. Such messages are timed, and exempt from the plan's bounds
 *   transaction: sends in each transaction */
#include "tests/bench/loadgen/load.h"
#include <limits.h>

enum { COUNTER_DIGITS = 10, ID_BYTES = 50, BYTES_PER_TURN = 256 << 10 };

static void put_fixed32(GByteArray *out, uint8_t code, uint32_t value)
{
    uint32_t big_endian = GUINT32_TO_BE(value);
    g_byte_array_append(out, &code, 1);
    g_byte_array_append(out, (const uint8_t *)&big_endian, sizeof big_endian);
}

/* Returns where it ends. */
static size_t put_id(GByteArray *out)
{
    g_autofree char *random = g_uuid_string_random();
    g_autofree char *id = g_strdup_printf("ID:%0*d-%s", COUNTER_DIGITS, 0, random);
    wire_put_string(out, id);
    return out->len;
}

/* The digits that change fastest come first, so that ids in a row share next to nothing. */
static void number_id(uint8_t *id, int64_t number)
{
    for (int digit = 0; digit < COUNTER_DIGITS; digit++, number /= 10)
        id[strlen("ID:") + digit] = '0' + number % 10;
}

/* A field's place is counted from the end of its section, once that is closed. */
static void encode_head(Sender *sender, const char *correlation)
{
    GByteArray *out = sender->head = g_byte_array_new();
    wire_put_descriptor(out, AMQP_HEADER);
    size_t start = wire_open(out, WIRE_LIST);
    wire_put_bool(out, sender->durable);
    wire_put_ubyte(out, 0);
    wire_close(out, start, 2);
    sender->priority_at = out->len - 1;

    wire_put_descriptor(out, AMQP_PROPERTIES);
    start = wire_open(out, WIRE_LIST);
    size_t after_first = put_id(out);
    for (int field = 1; field < 5; field++)
        wire_put_null(out);
    if (correlation) {
        g_autofree char *id = g_strdup_printf("%s%0*d", correlation, COUNTER_DIGITS, 0);
        wire_put_string(out, id);
    } else {
        put_id(out);
    }
    after_first = out->len - after_first;
    wire_close(out, start, 6);
    sender->id_at = out->len - after_first - ID_BYTES;
    if (correlation)
        sender->counter_at = out->len - COUNTER_DIGITS;
    else
        sender->correlation_at = out->len - ID_BYTES;
    if (sender->keys) {
        wire_put_descriptor(out, AMQP_APPLICATION_PROPERTIES);
        start = wire_open(out, WIRE_MAP);
        wire_put_string(out, "key");
        put_fixed32(out, 0x71 /* int */, 0);
        wire_close(out, start, 2);
        sender->key_at = out->len - sizeof(uint32_t);
    }
    wire_put_descriptor(out, AMQP_DATA);
    put_fixed32(out, 0xb0 /* binary */, sender->size);
    g_byte_array_set_size(out, out->len + sizeof(Stamp));
}

static Stamp next_stamp(Sender *sender)
{
    uint32_t level = (sender->sent * UINT64_C(0x9E3779B97F4A7C15) >> 40) % sender->priorities;
    uint32_t key = sender->keys ? sender->sent % sender->keys : 0;
    uint32_t stream = key * sender->priorities + level;
    return (Stamp){.sequence = sender->sequences[stream]++,
                   .sent = sender->rate ? load_now() : 0,
                   .stream = sender->first_stream + stream,
                   .size = sender->size,
                   .key = key,
                   .priority = sender->priority + level};
}

static void patch_head(Sender *sender, const Stamp *stamp)
{
    uint8_t *head = sender->head->data;
    memcpy(head + sender->head->len - sizeof *stamp, stamp, sizeof *stamp);
    head[sender->priority_at] = stamp->priority;
    number_id(head + sender->id_at, sender->sent);
    if (sender->correlation_at)
        number_id(head + sender->correlation_at, sender->sent);
    if (sender->key_at)
        memcpy(head + sender->key_at, &(uint32_t){GUINT32_TO_BE(stamp->key)}, sizeof(uint32_t));
    if (sender->counter_at)
        for (int64_t digit = COUNTER_DIGITS, rest = sender->sent; digit-- > 0; rest /= 10)
            head[sender->counter_at + digit] = '0' + rest % 10;
}

static void send_one(Sender *sender)
{
    Load *load = sender->base.socket->load;

    Stamp stamp = next_stamp(sender);
    patch_head(sender, &stamp);

    size_t content = sender->size - sizeof stamp;
    link_send(&sender->base,
              &(Transfer){.head = {sender->head->data, sender->head->len},
                          .content = {content_of(&stamp, content), content},
                          .settled = sender->settled,
                          .state = sender->coordinator ? coordinator_enlist(sender->coordinator)
                                                       : (Bytes){0}});
    if (sender->coordinator)
        coordinator_sent(sender->coordinator);

    if (!sender->settled) {
        sender->in_flight++;
        load->in_flight++;
    }
    sender->sent++;
    load->sent++;
}

static bool can_send(const Sender *sender)
{
    return link_can_send(&sender->base, sender->head->len + sender->size) &&
           sender->in_flight < sender->window &&
           (!sender->coordinator || coordinator_has_room(sender->coordinator));
}

void sender_wake(Sender *sender)
{
    if (sender->is_ready || sender->rate || !can_send(sender))
        return;
    sender->is_ready = true;
    g_queue_push_tail_link(&sender->base.socket->load->ready, &sender->ready);
}

bool senders_send(Load *load)
{
    int64_t arrived = load->copies ? load->received / load->copies : load->sent;
    int64_t last = MIN(load->send_max, arrived + load->lead_max);
    for (int64_t bytes = 0; bytes < BYTES_PER_TURN;) {
        if (!load->sending || !load->ready.length || load->sent >= last ||
            load->in_flight >= load->in_flight_max)
            return load->sending && !load->copies && load->sent == last;
        Sender *sender = g_queue_pop_head_link(&load->ready)->data;
        sender->is_ready = false;
        for (int64_t left =
                 MIN(sender->burst, MIN(last - load->sent, load->in_flight_max - load->in_flight));
             left > 0 && can_send(sender); left--) {
            send_one(sender);
            bytes += sender->size;
        }
        sender_wake(sender);
    }
    return true;
}

static void send_what_is_due(evutil_socket_t fd, short what, void *data)
{
    Sender *sender = data;
    int64_t due = (load_now() - sender->paced_from) * sender->rate / NANOSECONDS;
    while (sender->base.socket->load->sending && sender->paced_sent < due && can_send(sender)) {
        send_one(sender);
        sender->paced_sent++;
    }
}

void senders_start(Load *load)
{
    load->sending = true;
    for (guint i = 0; i < load->senders->len; i++) {
        Sender *sender = load->senders->pdata[i];
        if (sender->rate) {
            sender->paced_from = load_now();
            sender->paced_sent = 0;
            event_add(sender->pacer, &(struct timeval){0, 1000000 / sender->rate});
        }
    }
}

static void on_credit(Link *link)
{
    sender_wake((Sender *)link);
}

static void on_outcome(Link *link, const WireValue *outcome)
{
    Sender *sender = (Sender *)link;
    expect_accepted(outcome, "a send was not accepted");
    sender->in_flight--;
    link->socket->load->in_flight--;
    sender_wake(sender);
}

Sender *sender_new(Socket *socket, json_t *plan)
{
    Sender *sender = g_new(Sender, 1);
    *sender = (Sender){.base = {.on_outcome = on_outcome, .on_credit = on_credit},
                       .size = 1024,
                       .durable = true,
                       .priority = 4,
                       .priorities = 1,
                       .burst = 1,
                       .window = INT_MAX,
                       .ready.data = sender};
    Terminus target = {0};
    const char *correlation = NULL;
    load_unpack(plan, "{ss s?s s?s s?i s?b s?b s?i s?i s?i s?i s?i s?i s?i}", "address",
                &target.address, "capability", &target.own_capabilities, "correlation",
                &correlation, "size", &sender->size, "durable", &sender->durable, "settled",
                &sender->settled, "priority", &sender->priority, "priorities", &sender->priorities,
                "keys", &sender->keys, "burst", &sender->burst, "window", &sender->window, "rate",
                &sender->rate, "transaction", &sender->transaction);
    if (sender->size < (int)sizeof(Stamp) || sender->priorities < 1 || sender->keys < 0)
        load_fail("bad plan: size must be at least %zu, and priorities 1", sizeof(Stamp));
    encode_head(sender, correlation);

    Load *load = socket->load;
    uint32_t streams = MAX(sender->keys, 1) * sender->priorities;
    sender->sequences = g_new0(uint64_t, streams);
    sender->first_stream = load->stream_count;
    load->stream_count += streams;
    sender->pacer = event_new(load->base, -1, EV_PERSIST, send_what_is_due, sender);

    link_attach(&sender->base, socket, &target, sender->settled);
    if (sender->transaction)
        sender->coordinator = coordinator_new(sender);
    return sender;
}

void sender_free(void *data)
{
    Sender *sender = data;
    g_clear_pointer(&sender->coordinator, coordinator_free);
    event_free(sender->pacer);
    g_byte_array_unref(sender->head);
    g_free(sender->sequences);
    g_free(sender);
}
