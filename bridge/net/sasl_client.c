#include "bridge/net/sasl_client.h"
#include "bridge/base/secret.h"
#include "bridge/net/sasl.h"

typedef enum { STEP_HEADER, STEP_MECHANISMS, STEP_OUTCOME } SaslClientStep;

struct SaslClient {
    SaslClientDone *done;
    void *context;
    HostPort address;
    char *user;
    Secret *password;
    bool has_certificate, by_proxy;
    Connecting *connecting;

    SaslClientStep step;
    const char *mechanism;
    SaslIo sasl;
};

void sasl_client_cancel(SaslClient *client)
{
    connect_free(client->connecting);
    sasl_clear(&client->sasl);
    secret_free(client->password);
    g_free(client->user);
    host_port_clear(&client->address);
    g_free(client);
}

static void finish(SaslClient *client, Stream *stream, const char *failure)
{
    SaslClientDone *done = client->done;
    void *context = client->context;

    sasl_client_cancel(client);
    done(context, stream, failure);
}

G_GNUC_PRINTF(2, 3) static void fail(SaslClient *client, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *failure = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    finish(client, NULL, failure);
}

/* The mechanism to use, or NULL with `why` set. */
static const char *choose_mechanism(const SaslClient *client, const WireValue *offered,
                                    const char **why)
{
    if (client->password) {
        *why = "the peer does not offer SASL PLAIN, so the password cannot be used";
        return wire_has_symbol(offered, "PLAIN") ? "PLAIN" : NULL;
    }
    if (client->has_certificate && wire_has_symbol(offered, "EXTERNAL"))
        return "EXTERNAL";
    *why = client->has_certificate
               ? "the peer needs login, and does not take our certificate as one of its users"
               : "the peer needs login: give a user and a password file, or a certificate";
    return wire_has_symbol(offered, "ANONYMOUS") ? "ANONYMOUS" : NULL;
}

static void put_init(SaslClient *client)
{
    GByteArray *out = client->sasl.output;
    g_autoptr(GString) response = g_string_sized_new(SASL_FRAME_MAX);

    if (client->password)
        g_string_printf(response, "%c%s%c%s", 0, client->user, 0, client->password);
    FrameStart start = sasl_begin(&client->sasl, AMQP_SASL_INIT);
    wire_put_symbol(out, client->mechanism);
    wire_put_bytes(out, WIRE_BINARY, (Bytes){(uint8_t *)response->str, response->len});
    wire_put_string(out, client->address.host);
    sasl_end(&client->sasl, start, 3);
    explicit_bzero(response->str, response->len);
}

static void take_outcome(SaslClient *client, const WireValue *code)
{
    if (code->type == WIRE_UNSIGNED && code->natural == SASL_OK)
        finish(client, sasl_take_stream(&client->sasl), NULL);
    else if (code->natural == SASL_SYS_TEMP)
        fail(client, "the peer is refusing logins for now, perhaps after too many failures");
    else if (client->password)
        fail(client, "the peer refused the login of user '%s'", client->user);
    else
        fail(client, "the peer refused the %s login", client->mechanism);
}

static void advance(void *context, bool readable, bool writable)
{
    SaslClient *client = context;
    SaslIo *sasl = &client->sasl;
    WireValue fields[SASL_FIELDS];
    Bytes header;
    const char *why = NULL;

    if (client->step == STEP_HEADER && sasl_flush(sasl) && sasl_read_header(sasl, &header)) {
        if (!bytes_equal(header, PROTOCOL_SASL)) {
            fail(client, "the peer does not speak AMQP 1.0 with SASL on this port");
            return;
        }
        client->step = STEP_MECHANISMS;
    }
    if (client->step == STEP_MECHANISMS && sasl_read_frame(sasl, AMQP_SASL_MECHANISMS, fields)) {
        client->mechanism = choose_mechanism(client, &fields[0], &why);
        if (client->mechanism == NULL) {
            fail(client, "%s", why);
            return;
        }
        put_init(client);
        client->step = STEP_OUTCOME;
    }
    if (client->step == STEP_OUTCOME && sasl_flush(sasl) &&
        sasl_read_frame(sasl, AMQP_SASL_OUTCOME, fields))
        take_outcome(client, &fields[0]);
    else if (sasl->failure && client->step == STEP_HEADER && !client->address.tls &&
             !client->address.websocket && !client->by_proxy)
        fail(client, "%s before answering (does it expect amqps://?)", sasl->failure);
    else if (sasl->failure)
        fail(client, "%s", sasl->failure);
}

static void on_connected(void *context, Stream *stream)
{
    SaslClient *client = context;

    sasl_init(&client->sasl, stream, SASL_FRAME_MAX);
    stream_set_callback(stream, advance, client);
    wire_put_raw(client->sasl.output, PROTOCOL_SASL);
    advance(client, false, false);
}

static void on_failed(void *client, const char *why)
{
    finish(client, NULL, why);
}

static bool read_password(SaslClient *client, const char *path, GError **error)
{
    if (client->user == NULL)
        return bus_fail(error, BUS_ERROR_INVALID, "a password file needs a user");
    if (!host_port_is_private(&client->address))
        return bus_fail(error, BUS_ERROR_NOT_ALLOWED,
                        "a password is sent only over TLS or loopback: use amqps:// or wss://");
    return (client->password = secret_read(path, error)) != NULL;
}

static bool prepare(SaslClient *client, const SaslClientRequest *request, GError **error)
{
    if (!host_port_parse_url(request->url, &client->address, error))
        return false;
    if (request->password_file && !read_password(client, request->password_file, error))
        return false;
    client->has_certificate = client->address.tls && request->tls.certificate_file;
    if (client->user && !client->password && !client->has_certificate)
        return bus_fail(error, BUS_ERROR_INVALID, "user '%s' needs a password file", client->user);
    return true;
}

SaslClient *sasl_client_start(struct event_base *base, const SaslClientRequest *request,
                              SaslClientDone *done, void *context)
{
    static const ConnectCalls CALLS = {on_connected, on_failed};
    SaslClient *client = g_new(SaslClient, 1);
    GError *refusal = NULL;

    *client = (SaslClient){.done = done,
                           .context = context,
                           .user = g_strdup(request->user),
                           .by_proxy = request->proxy.url != NULL};
    prepare(client, request, &refusal);
    ConnectRequest target = {.address = &client->address,
                             .proxy = request->proxy,
                             .tls = request->tls,
                             .timeout_seconds = request->timeout_seconds};
    client->connecting = connect_start(base, &target, refusal, &CALLS, client);
    return client;
}
