/* Two connections talk to the frame screen, Proton, the client and link handlers and the model,
 * over socket pairs and with commits that are instant.
 *
 * The input is steps separated by SEPARATOR. Each is a byte of flags and the body of one frame. */
#include "bridge/amqp/frame_validator.h"
#include "bridge/amqp/incoming_link.h"
#include "bridge/base/clock.h"
#include "bridge/base/log.h"
#include "bridge/client/client.h"
#include "bridge/foreign/foreign_links.h"
#include "bridge/net/sasl.h"
#include "bridge/net/stream.h"
#include "bridge/server/accept.h"
#include "busmodel/broker/restore.h"
#include "tests/fuzz/fuzz.h"
#include <netinet/in.h>
#include <unistd.h>

#define SEPARATOR "\xfe\xfe"

enum {
    FLAG_SECOND_CONNECTION = 1,
    FLAG_SECOND_CHANNEL = 2,
    FLAG_NO_COMMIT = 4,
    FLAG_NO_TURN = 8, /* The next step arrives in the same read. */
    FLAG_UNFRAMED = 16,
    FLAG_HANG_UP = 32,
};

static const char CONFIGURATION[] =
    "limits: {links: 12, subscriptions: 6, unsettled: 3, transaction_messages: 4,\n"
    "         message_size: 2KiB}\n"
    "listeners:\n"
    "  - {url: 'amqp://127.0.0.1:1', bus: A}\n"
    "  - {url: 'amqp://127.0.0.1:2', bus: A, dialect: mqlight}\n"
    "buses:\n"
    "  - name: A\n"
    "    queues: [{name: Q, max_failed_deliveries: 2}, {name: R, max_depth: 1}]\n"
    "    aliases: [{name: L, target: Q}]\n"
    "    foreign_buses: [{name: B}, {name: C, inbound: true}]\n"
    "  - {name: B, queues: [{name: Q}]}\n";

/* Stands in for the store: each stored message's bytes, by a pointer to its entry id. */
static GHashTable *stored;

static bool page(void *context, uint64_t segment, Message *messages[SEGMENT_SLOTS], GError **error)
{
    for (unsigned slot = 0; slot < SEGMENT_SLOTS; slot++) {
        const GByteArray *bytes = g_hash_table_lookup(stored, &(uint64_t){ENTRY_ID(segment, slot)});
        messages[slot] = bytes ? message_from_stored((Bytes){bytes->data, bytes->len}) : NULL;
    }
    return true;
}

static void store_segment(gpointer item, gpointer unused)
{
    const Segment *segment = item;

    for (unsigned slot = 0; slot < segment->count; slot++) {
        if (segment->messages[slot] == NULL)
            continue;
        uint64_t id = ENTRY_ID(segment->id, slot);
        GByteArray *bytes = g_byte_array_new();
        message_put_envelope(segment->messages[slot], bytes);
        wire_put_raw(bytes, message_tail(segment->messages[slot]));
        g_hash_table_insert(stored, g_memdup2(&id, sizeof id), bytes);
    }
}

static void on_xmitq_added(void *server, TransmissionQueue *xmitq)
{
    foreign_links_xmitq_added(((Server *)server)->runtime.foreign_links, xmitq);
}

static void commit(Broker *broker)
{
    if (!commit_is_needed(broker_commits(broker)))
        return;
    Batch *batch = commit_seal(broker_commits(broker));
    g_ptr_array_foreach(batch->segments, store_segment, NULL);
    commit_complete(broker_commits(broker), batch);
}

static void iterate(Server *server, bool commits)
{
    event_base_loop(server->runtime.base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
    if (commits)
        commit(server->runtime.broker);
    broker_work(server->runtime.broker);
    incoming_links_replenish(&server->runtime.network);
    network_flush(&server->runtime.network);
}

static void set_up(Server *server)
{
    static Settings *settings;
    if (settings == NULL) {
        settings = settings_parse("/fuzz/bus.yaml", bytes_of(CONFIGURATION), NULL);
        log_configure(G_LOG_LEVEL_CRITICAL, false);
    }
    stored = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free,
                                   (GDestroyNotify)g_byte_array_unref);
    Broker *broker = broker_new(&settings->limits, clock_now());
    broker_start(broker);
    broker_apply(broker, topology_copy(settings->topology));
    commit(broker);

    *server =
        (Server){.runtime = {.base = event_base_new(), .settings = settings, .broker = broker},
                 .clients = name_table_new(NULL, NULL)};
    server->runtime.network =
        (Network){.base = server->runtime.base, .limits = broker_limits(broker), .broker = broker};
    server->runtime.foreign_links = foreign_links_new(&server->runtime.network);
    broker_set_store(broker, (StoreHooks){.page = page});
    broker_set_hooks(broker, (BrokerHooks){.xmitq_added = on_xmitq_added, .context = server});
}

static void tear_down(Server *server)
{
    broker_set_hooks(server->runtime.broker, (BrokerHooks){0});
    foreign_links_free(server->runtime.foreign_links);
    network_clear(&server->runtime.network);
    commit(server->runtime.broker);
    g_assert_cmpuint(broker_budget(server->runtime.broker)->arriving, ==, 0);
    broker_free(server->runtime.broker);
    g_assert_cmpuint(message_memory(), ==, 0);
    g_hash_table_unref(server->clients);
    g_hash_table_unref(stored);
    event_base_free(server->runtime.base);
}

/* Returns the client's end. */
static int connect_client(Server *server, int listener)
{
    int ends[2];
    struct sockaddr_in peer = {.sin_family = AF_INET};

    g_assert_cmpint(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), ==, 0);
    server_accept(server, &(AcceptedClient){
                              .stream = stream_new(server->runtime.base, ends[0], (void *)&peer),
                              .listener = server->runtime.settings->listeners->pdata[listener],
                              .unread = PROTOCOL_AMQP,
                          });
    return ends[1];
}

static Bytes take_step(Bytes *input)
{
    const uint8_t *end = memmem(input->data, input->size, SEPARATOR, strlen(SEPARATOR));
    Bytes step = {input->data, end ? (size_t)(end - input->data) : input->size};
    size_t used = end ? step.size + strlen(SEPARATOR) : step.size;

    *input = (Bytes){input->data + used, input->size - used};
    return step;
}

static void send_step(int socket, uint8_t flags, Bytes body)
{
    size_t size = FRAME_HEADER_SIZE + body.size;
    uint8_t header[] = {0, size >> 16, size >> 8, size, 2, 0, 0, !!(flags & FLAG_SECOND_CHANNEL)};

    if (!(flags & FLAG_UNFRAMED))
        send(socket, header, sizeof header, MSG_NOSIGNAL);
    send(socket, body.data, body.size, MSG_NOSIGNAL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Server server;
    int sockets[2] = {-1, -1};

    set_up(&server);
    for (Bytes input = {data, size}; input.size > 0;) {
        Bytes step = take_step(&input);
        if (step.size == 0)
            continue;
        uint8_t flags = step.data[0];
        int which = flags & FLAG_SECOND_CONNECTION;
        if (sockets[which] < 0)
            sockets[which] = connect_client(&server, which);
        send_step(sockets[which], flags, (Bytes){step.data + 1, step.size - 1});
        if (flags & FLAG_HANG_UP) {
            close(sockets[which]);
            sockets[which] = -1;
        }
        if (!(flags & FLAG_NO_TURN))
            iterate(&server, !(flags & FLAG_NO_COMMIT));
    }
    iterate(&server, true);
    tear_down(&server);
    for (int i = 0; i < 2; i++)
        if (sockets[i] >= 0)
            close(sockets[i]);
    return 0;
}

#ifdef BUSBRIDGE_FUZZ
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);

/* Most faults lie in the order of valid frames, which changes to bytes seldom reach. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    g_autoptr(GArray) steps = g_array_new(FALSE, FALSE, sizeof(Bytes));
    for (Bytes input = {data, size}; input.size > 0;) {
        Bytes step = take_step(&input);
        g_array_append_val(steps, step);
    }
    if (steps->len < 2 || seed % 2)
        return LLVMFuzzerMutate(data, size, most);

    enum { COPY, MOVE, DROP, EDITS };
    unsigned edit = seed / 2 % EDITS;
    guint from = (seed >> 8) % steps->len;
    Bytes chosen = g_array_index(steps, Bytes, from);
    if (edit != COPY)
        g_array_remove_index(steps, from);
    if (edit != DROP)
        g_array_insert_val(steps, (seed >> 20) % (steps->len + 1), chosen);

    g_autoptr(GByteArray) out = g_byte_array_new();
    for (guint i = 0; i < steps->len; i++) {
        wire_put_raw(out, g_array_index(steps, Bytes, i));
        wire_put_raw(out, bytes_of(SEPARATOR));
    }
    memcpy(data, out->data, MIN(out->len, most));
    return MIN(out->len, most);
}
#endif
