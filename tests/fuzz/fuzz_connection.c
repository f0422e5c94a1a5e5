/* Two connections talk to a real server, with its own loop and a store in a temporary folder, over
 * socket pairs.
 *
 * The input is steps separated by SEPARATOR. Each is a byte of flags and the body of one frame. */
#include "bridge/amqp/frame_validator.h"
#include "bridge/base/log.h"
#include "bridge/net/sasl.h"
#include "bridge/net/stream.h"
#include "bridge/server/accept.h"
#include "bridge/server/loop.h"
#include "tests/fuzz/fuzz.h"
#include <errno.h>
#include <ftw.h>
#include <netinet/in.h>
#include <unistd.h>

#define SEPARATOR "\xfe\xfe"

enum {
    FLAG_SECOND_CONNECTION = 1,
    FLAG_SECOND_CHANNEL = 2,
    FLAG_NO_COMMIT = 4,    /* The next step does not wait for the store. */
    FLAG_NO_ITERATION = 8, /* The next step arrives in the same read. */
    FLAG_UNFRAMED = 16,
    FLAG_HANG_UP = 32,
    FLAG_PADDED = 64, /* Zeros follow, enough for a large message. */
};

enum { PADDING = 300 << 10, SETTLING_ITERATIONS = 64 };

static const char CONFIGURATION[] =
    "limits: {links: 12, subscriptions: 6, unsettled: 3, transaction_messages: 4,\n"
    "         message_size: 400KiB, frame_size: 512KiB, free_disk: 1MiB}\n"
    "listeners:\n"
    "  - {url: 'amqp://127.0.0.1:1', bus: A}\n"
    "  - {url: 'amqp://127.0.0.1:2', bus: A, dialect: mqlight}\n"
    "buses:\n"
    "  - name: A\n"
    "    queues: [{name: Q, max_failed_deliveries: 2}, {name: R, max_depth: 1},\n"
    "             {name: M, mediations: [{to_text: declared, set: {k: 1}, copy_to: Q}]}]\n"
    "    aliases: [{name: L, target: Q}]\n"
    "    foreign_buses: [{name: B}, {name: C, inbound: true},\n"
    "                    {name: J, kind: jms, pull: [{from: P, to: Q}]}]\n"
    "  - {name: B, queues: [{name: Q}]}\n";

static unsigned uuids;

/* The links that the bridge attaches have such names, which an input must know to answer them. */
char *__wrap_g_uuid_string_random(void) /* NOLINT(*-reserved-identifier,cert-dcl*) */
{
    return g_strdup_printf("00000000-0000-4000-8000-%012u", ++uuids);
}

static void iterate(Server *server, bool waits)
{
    server->loop->busy = !waits;
    g_assert(server_iterate(server, NULL));
}

/* Until the store has answered and nothing is left to do at once. */
static void settle(Server *server)
{
    iterate(server, false);
    for (int i = 0; i < SETTLING_ITERATIONS && (server->loop->busy || server->loop->committing);
         i++)
        iterate(server, !server->loop->busy);
}

static Server *start_server(const char *folder)
{
    log_configure(G_LOG_LEVEL_CRITICAL, false);
    uuids = 0;
    g_autofree char *path = g_build_filename(folder, "busbridge.yaml", NULL);
    Server *server = server_open_offline(settings_parse(path, bytes_of(CONFIGURATION), NULL),
                                         SERVER_SERVING, NULL);
    g_assert(server != NULL);
    server_start_links(server);
    return server;
}

static int remove_file(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    return remove(path);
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
                              .who = &(Identity){0},
                              .unread = PROTOCOL_AMQP,
                          });
    return ends[1];
}

static void send_all(Server *server, int socket, Bytes bytes)
{
    for (int tries = 0; bytes.size > 0 && tries < SETTLING_ITERATIONS; tries++) {
        ssize_t sent = send(socket, bytes.data, bytes.size, MSG_NOSIGNAL);
        if (sent > 0)
            bytes = (Bytes){bytes.data + sent, bytes.size - (size_t)sent};
        else if (errno == EAGAIN)
            settle(server);
        else
            return;
    }
}

static void send_step(Server *server, int socket, uint8_t flags, Bytes body)
{
    static const uint8_t ZEROS[PADDING];
    Bytes padding = {ZEROS, flags & FLAG_PADDED ? PADDING : 0};
    size_t size = FRAME_HEADER_SIZE + body.size + padding.size;
    uint8_t header[] = {0, size >> 16, size >> 8, size, 2, 0, 0, !!(flags & FLAG_SECOND_CHANNEL)};

    if (!(flags & FLAG_UNFRAMED))
        send_all(server, socket, (Bytes){header, sizeof header});
    send_all(server, socket, body);
    send_all(server, socket, padding);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *folder = g_dir_make_tmp("fuzz-XXXXXX", NULL);
    Server *server = start_server(folder);
    int sockets[2] = {-1, -1};

    for (Bytes input = {data, size}; input.size > 0;) {
        Bytes step = fuzz_take(&input, SEPARATOR);
        if (step.size == 0)
            continue;
        uint8_t flags = step.data[0];
        int which = flags & FLAG_SECOND_CONNECTION;
        if (sockets[which] < 0)
            sockets[which] = connect_client(server, which);
        send_step(server, sockets[which], flags, (Bytes){step.data + 1, step.size - 1});
        if (flags & FLAG_HANG_UP) {
            close(sockets[which]);
            sockets[which] = -1;
        }
        if (flags & FLAG_NO_ITERATION)
            continue;
        if (flags & FLAG_NO_COMMIT)
            iterate(server, false);
        else
            settle(server);
    }
    settle(server);
    g_assert(server_close(server, NULL));
    g_assert_cmpuint(message_memory(), ==, 0);
    nftw(folder, remove_file, 4, FTW_DEPTH | FTW_PHYS);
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
        Bytes step = fuzz_take(&input, SEPARATOR);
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
