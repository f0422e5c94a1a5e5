/* After a byte of flags, the input is what a peer sends before AMQP: a client to a listener, or a
 * server to a link. The listener has one user, and must admit nobody else. */
#include "bridge/base/log.h"
#include "bridge/listener/handshake.h"
#include "bridge/net/sasl_client.h"
#include "busmodel/broker/broker.h"
#include "busmodel/security/users.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/fuzz_stream.h"

enum { AS_CLIENT = 1, HAS_PASSWORD = 2 };

#define URL "amqp://127.0.0.1"
#define USER "user"
#define PASSWORD "password"

static Stream *stream;
static const ConnectCalls *connect_calls;

/* NOLINTBEGIN(*-reserved-identifier,cert-dcl*): the linker's names. */
Connecting *__wrap_connect_start(struct event_base *base, const ConnectRequest *request,
                                 GError *refusal, const ConnectCalls *calls, void *context)
{
    g_assert_no_error(refusal);
    connect_calls = calls;
    return NULL;
}

void __wrap_connect_free(Connecting *connecting)
{
}

/* Argon2 would take nearly all of the time. */
bool __wrap_password_matches(const char *hash, const char *password)
{
    return hash && strcmp(password, PASSWORD) == 0;
}
/* NOLINTEND(*-reserved-identifier,cert-dcl*) */

static void on_accepted(void *input, const AcceptedClient *accepted)
{
    static const char CREDENTIALS[] = "\0" USER "\0" PASSWORD;
    const Bytes *sent = input;

    g_assert_cmpstr(accepted->who->user, ==, USER);
    g_assert_nonnull(memmem(sent->data, sent->size, CREDENTIALS, sizeof CREDENTIALS - 1));
    stream_free(accepted->stream);
}

static size_t count_connections(void *input, const char *user)
{
    return 0;
}

static void run_listener(struct event_base *base, Bytes input)
{
    g_autoptr(Broker) broker = broker_new(&LIMITS_DEFAULT, (Clock){1, 1});
    g_autoptr(GPtrArray) listeners = g_ptr_array_new();
    ListenerSettings listener = {.url = URL, .address.host = "127.0.0.1"};
    PendingLogins pending = {.base = base,
                             .broker = broker,
                             .logins = logins_new(base, broker),
                             .calls = {on_accepted, count_connections, &input}};

    broker_put_record(broker, RECORD_USER, USER, json_pack("{ss}", "hash", "any"));
    handshake_start(&pending, stream, listeners, &listener);
    while (pending.handshakes.length > 0)
        event_base_loop(base, EVLOOP_ONCE);
    logins_free(pending.logins);
}

static void on_logged_in(void *done, Stream *opened, const char *failure)
{
    g_assert_true((opened == NULL) != (failure == NULL));
    stream_free(opened);
    *(bool *)done = true;
}

static void run_client(struct event_base *base, bool has_password)
{
    SaslClientRequest request = {.url = URL,
                                 .user = has_password ? USER : NULL,
                                 .password_file = has_password ? "/proc/self/comm" : NULL};
    bool done = false;
    SaslClient *client = sasl_client_start(base, &request, on_logged_in, &done);

    connect_calls->connected(client, stream);
    while (!done)
        event_base_loop(base, EVLOOP_ONCE);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 1 || size > STREAM_INPUT_MAX)
        return 0;
    Bytes input = {data + 1, size - 1};
    struct event_base *base = event_base_new();
    int peer;

    log_configure(G_LOG_LEVEL_CRITICAL, false);
    stream = fuzz_stream(base, input, &peer);
    if (data[0] & AS_CLIENT)
        run_client(base, data[0] & HAS_PASSWORD);
    else
        run_listener(base, input);
    event_base_free(base);
    close(peer);
    return 0;
}
