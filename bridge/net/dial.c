#include "bridge/net/dial.h"
#include "bridge/base/secret.h"
#include "bridge/net/sasl.h"

typedef enum { STEP_HEADER, STEP_MECHANISMS, STEP_OUTCOME } DialStep;

struct Dial {
    DialDone *done;
    void *context;
    HostPort address;
    char *user;
    Secret *password;
    bool has_certificate, by_proxy;
    Connecting *connecting;

    DialStep step;
    const char *mechanism;
    SaslIo sasl;
};

void dial_cancel(Dial *dial)
{
    connect_free(dial->connecting);
    sasl_clear(&dial->sasl);
    secret_free(dial->password);
    g_free(dial->user);
    host_port_clear(&dial->address);
    g_free(dial);
}

static void finish(Dial *dial, Stream *stream, const char *failure)
{
    DialDone *done = dial->done;
    void *context = dial->context;

    dial_cancel(dial);
    done(context, stream, failure);
}

G_GNUC_PRINTF(2, 3) static void fail(Dial *dial, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *failure = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    finish(dial, NULL, failure);
}

/* The mechanism to use, or NULL with `why` set. */
static const char *choose_mechanism(const Dial *dial, const WireValue *offered, const char **why)
{
    if (dial->password) {
        *why = "the peer does not offer SASL PLAIN, so the password cannot be used";
        return wire_has_symbol(offered, "PLAIN") ? "PLAIN" : NULL;
    }
    if (dial->has_certificate && wire_has_symbol(offered, "EXTERNAL"))
        return "EXTERNAL";
    *why = dial->has_certificate
               ? "the peer needs login, and does not take our certificate as one of its users"
               : "the peer needs login: give a user and a password file, or a certificate";
    return wire_has_symbol(offered, "ANONYMOUS") ? "ANONYMOUS" : NULL;
}

static void put_init(Dial *dial)
{
    GByteArray *out = dial->sasl.output;
    g_autoptr(GString) response = g_string_sized_new(SASL_FRAME_MAX);

    if (dial->password)
        g_string_printf(response, "%c%s%c%s", 0, dial->user, 0, dial->password);
    FrameStart start = sasl_begin(&dial->sasl, AMQP_SASL_INIT);
    wire_put_symbol(out, dial->mechanism);
    wire_put_bytes(out, WIRE_BINARY, (Bytes){(uint8_t *)response->str, response->len});
    wire_put_string(out, dial->address.host);
    sasl_end(&dial->sasl, start, 3);
    explicit_bzero(response->str, response->len);
}

static void take_outcome(Dial *dial, const WireValue *code)
{
    if (code->type == WIRE_UNSIGNED && code->natural == SASL_OK)
        finish(dial, sasl_take_stream(&dial->sasl), NULL);
    else if (code->natural == SASL_SYS_TEMP)
        fail(dial, "the peer is refusing logins for now, perhaps after too many failures");
    else if (dial->password)
        fail(dial, "the peer refused the login of user '%s'", dial->user);
    else
        fail(dial, "the peer refused the %s login", dial->mechanism);
}

static void advance(void *context, bool readable, bool writable)
{
    Dial *dial = context;
    SaslIo *sasl = &dial->sasl;
    WireValue fields[SASL_FIELDS];
    Bytes header;
    const char *why = NULL;

    if (dial->step == STEP_HEADER && sasl_flush(sasl) && sasl_read_header(sasl, &header)) {
        if (!bytes_equal(header, PROTOCOL_SASL)) {
            fail(dial, "the peer does not speak AMQP 1.0 with SASL on this port");
            return;
        }
        dial->step = STEP_MECHANISMS;
    }
    if (dial->step == STEP_MECHANISMS && sasl_read_frame(sasl, AMQP_SASL_MECHANISMS, fields)) {
        dial->mechanism = choose_mechanism(dial, &fields[0], &why);
        if (dial->mechanism == NULL) {
            fail(dial, "%s", why);
            return;
        }
        put_init(dial);
        dial->step = STEP_OUTCOME;
    }
    if (dial->step == STEP_OUTCOME && sasl_flush(sasl) &&
        sasl_read_frame(sasl, AMQP_SASL_OUTCOME, fields))
        take_outcome(dial, &fields[0]);
    else if (sasl->failure && dial->step == STEP_HEADER && !dial->address.tls &&
             !dial->address.websocket && !dial->by_proxy)
        fail(dial, "%s before answering (does it expect amqps://?)", sasl->failure);
    else if (sasl->failure)
        fail(dial, "%s", sasl->failure);
}

static void on_connected(void *context, Stream *stream)
{
    Dial *dial = context;

    sasl_init(&dial->sasl, stream, SASL_FRAME_MAX);
    stream_set_callback(stream, advance, dial);
    wire_put_raw(dial->sasl.output, PROTOCOL_SASL);
    advance(dial, false, false);
}

static void on_failed(void *dial, const char *why)
{
    finish(dial, NULL, why);
}

static bool read_password(Dial *dial, const char *path, GError **error)
{
    if (dial->user == NULL)
        return bus_fail(error, BUS_ERROR_INVALID, "a password file needs a user");
    if (!host_port_is_private(&dial->address))
        return bus_fail(error, BUS_ERROR_NOT_ALLOWED,
                        "a password is sent only over TLS or loopback: use amqps:// or wss://");
    return (dial->password = secret_read(path, error)) != NULL;
}

static bool prepare(Dial *dial, const DialRequest *request, GError **error)
{
    if (!host_port_parse_url(request->url, &dial->address, error))
        return false;
    if (request->password_file && !read_password(dial, request->password_file, error))
        return false;
    dial->has_certificate = dial->address.tls && request->tls.certificate_file;
    if (dial->user && !dial->password && !dial->has_certificate)
        return bus_fail(error, BUS_ERROR_INVALID, "user '%s' needs a password file", dial->user);
    return true;
}

Dial *dial_start(struct event_base *base, const DialRequest *request, DialDone *done, void *context)
{
    static const ConnectCalls CALLS = {on_connected, on_failed};
    Dial *dial = g_new(Dial, 1);
    GError *refusal = NULL;

    *dial = (Dial){.done = done,
                   .context = context,
                   .user = g_strdup(request->user),
                   .by_proxy = request->proxy.url != NULL};
    prepare(dial, request, &refusal);
    ConnectRequest target = {.address = &dial->address,
                             .proxy = request->proxy,
                             .tls = request->tls,
                             .timeout_seconds = request->timeout_seconds};
    dial->connecting = connect_start(base, &target, refusal, &CALLS, dial);
    return dial;
}
