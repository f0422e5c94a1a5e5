#include "bridge/net/dial.h"
#include "bridge/net/resolver.h"
#include "bridge/net/sasl.h"
#include "bridge/net/stream_setup.h"
#include "bridge/net/tls.h"
#include <errno.h>
#include <openssl/ssl.h>
#include <unistd.h>

typedef enum { STEP_HEADER, STEP_MECHANISMS, STEP_OUTCOME } Step;

struct Dial {
    struct event_base *base;
    DialDone *done;
    void *context;
    HostPort address;
    char *user, *password;
    bool has_certificate;
    SSL *tls; /* Until the stream has it. */
    int timeout_seconds;
    struct event *deadline;
    GError *refusal; /* A request that is bad in itself, reported by the deadline. */

    Lookup *lookup;
    struct evutil_addrinfo *addresses, *trying;
    int socket;
    struct event *connected;

    Step step;
    const char *mechanism;
    SaslIo sasl;
};

static void abandon_socket(Dial *dial)
{
    g_clear_pointer(&dial->connected, event_free);
    if (dial->socket >= 0)
        close(dial->socket);
    dial->socket = -1;
}

void dial_cancel(Dial *dial)
{
    g_clear_pointer(&dial->lookup, lookup_cancel);
    g_clear_pointer(&dial->addresses, evutil_freeaddrinfo);
    abandon_socket(dial);
    sasl_clear(&dial->sasl);
    event_free(dial->deadline);
    SSL_free(dial->tls);
    if (dial->password)
        explicit_bzero(dial->password, strlen(dial->password));
    g_free(dial->password);
    g_free(dial->user);
    g_clear_error(&dial->refusal);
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
    else if (sasl->failure && dial->step == STEP_HEADER && !dial->address.tls)
        fail(dial, "%s before answering (does it expect amqps://?)", sasl->failure);
    else if (sasl->failure)
        fail(dial, "%s", sasl->failure);
}

static void connect_next(Dial *dial, int last_failure);

static void on_connected(evutil_socket_t socket, short what, void *context)
{
    Dial *dial = context;
    int failure = ETIMEDOUT;

    if (what & EV_WRITE)
        getsockopt(socket, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    if (failure) {
        dial->trying = dial->trying->ai_next;
        connect_next(dial, failure);
        return;
    }
    Stream *stream =
        stream_new(dial->base, socket, dial->trying->ai_addr, g_steal_pointer(&dial->tls));
    dial->socket = -1;
    sasl_init(&dial->sasl, stream);
    stream_set_callback(stream, advance, dial);
    wire_put_raw(dial->sasl.output, PROTOCOL_SASL);
    advance(dial, false, false);
}

static void connect_next(Dial *dial, int last_failure)
{
    for (; dial->trying; dial->trying = dial->trying->ai_next) {
        const struct evutil_addrinfo *address = dial->trying;
        abandon_socket(dial);
        dial->socket = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (dial->socket >= 0 &&
            (connect(dial->socket, address->ai_addr, address->ai_addrlen) == 0 ||
             errno == EINPROGRESS)) {
            /* A silent address must leave time for the next. */
            struct timeval share = {.tv_sec = MAX(1, dial->timeout_seconds / 3)};
            dial->connected = event_new(dial->base, dial->socket, EV_WRITE, on_connected, dial);
            event_add(dial->connected, address->ai_next ? &share : NULL);
            return;
        }
        last_failure = errno;
    }
    fail(dial, "%s", g_strerror(last_failure));
}

static void on_found(void *context, struct evutil_addrinfo *addresses, const char *failure)
{
    Dial *dial = context;

    dial->lookup = NULL;
    dial->addresses = dial->trying = addresses;
    if (addresses)
        connect_next(dial, 0);
    else
        fail(dial, "cannot find host '%s': %s", dial->address.host, failure);
}

static void on_deadline(evutil_socket_t unused, short what, void *context)
{
    Dial *dial = context;

    if (dial->refusal)
        fail(dial, "%s", dial->refusal->message);
    else
        fail(dial, "no answer from %s within %d s", dial->lookup ? "DNS" : "the peer",
             dial->timeout_seconds);
}

/* The password is the file's first line. */
static bool read_password(Dial *dial, const char *path, GError **error)
{
    if (dial->user == NULL)
        return bus_fail(error, BUS_ERROR_INVALID, "a password file needs a user");
    if (!dial->address.tls && !host_port_is_loopback(&dial->address))
        return bus_fail(error, BUS_ERROR_NOT_ALLOWED,
                        "a password is sent only over TLS or loopback: use amqps://");
    if (!g_file_get_contents(path, &dial->password, NULL, error))
        return false;
    dial->password[strcspn(dial->password, "\r\n")] = '\0';
    return *dial->password ||
           bus_fail(error, BUS_ERROR_INVALID, "password file '%s' is empty", path);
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
    return !dial->address.tls ||
           (dial->tls = tls_client_session(&request->tls, dial->address.host, error));
}

Dial *dial_start(struct event_base *base, const DialRequest *request, DialDone *done, void *context)
{
    Dial *dial = g_new(Dial, 1);

    *dial = (Dial){
        .base = base,
        .done = done,
        .context = context,
        .user = g_strdup(request->user),
        .timeout_seconds = request->timeout_seconds,
        .deadline = evtimer_new(base, on_deadline, dial),
        .socket = -1,
    };
    if (prepare(dial, request, &dial->refusal))
        dial->lookup = lookup_start(base, &dial->address, on_found, dial);
    evtimer_add(dial->deadline,
                &(struct timeval){.tv_sec = dial->refusal ? 0 : dial->timeout_seconds});
    return dial;
}
