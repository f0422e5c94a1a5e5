#include "bridge/listener/handshake.h"
#include "bridge/net/sasl.h"
#include "bridge/net/tls_layer.h"
#include "busmodel/security/access.h"
#include "busmodel/security/login_settings.h"
#include "busmodel/security/users.h"

enum { TLS_HANDSHAKE_RECORD = 0x16 };

typedef enum {
    STEP_HEADER,
    STEP_INIT,
    STEP_RESPONSE, /* PLAIN came without its credentials, and was asked for them. */
    STEP_CHECKING,
    STEP_ACCEPT,
    STEP_REFUSED, /* The refusal is written, then the peer's close is awaited. */
    STEP_DRAINING,
} HandshakeStep;

typedef struct {
    PendingLogins *pending;
    GPtrArray *listeners;
    const ListenerSettings *listener;
    HandshakeStep step;
    bool skipped_sasl;
    Identity who;
    Login *login;
    int64_t began;
    struct event *deadline;
    GList node;
    SaslIo sasl;
} Handshake;

static void handshake_free(Handshake *handshake)
{
    g_queue_unlink(&handshake->pending->handshakes, &handshake->node);
    g_clear_pointer(&handshake->login, login_cancel);
    event_free(handshake->deadline);
    sasl_clear(&handshake->sasl);
    g_ptr_array_unref(handshake->listeners);
    identity_clear(&handshake->who);
    g_free(handshake);
}

static void refuse(Handshake *handshake, const char *why)
{
    /* Without the port, so that the log can count repeats. */
    g_warning("refused %s on %s: %s", stream_host(handshake->sasl.stream), handshake->listener->url,
              why);
    handshake->step = STEP_REFUSED;
}

static void drop(Handshake *handshake, const char *why)
{
    if (handshake->step < STEP_REFUSED)
        refuse(handshake, why);
    handshake_free(handshake);
}

/* Opens only to close, as nothing earlier in the protocol can carry a reason. */
static void refuse_in_amqp(Handshake *handshake, const char *condition, const char *why)
{
    SaslIo *sasl = &handshake->sasl;
    GByteArray *out = sasl->output;

    wire_put_raw(out, PROTOCOL_AMQP);
    FrameStart open = sasl_begin(sasl, AMQP_OPEN);
    wire_put_string(out, "busbridge");
    for (int absent = 0; absent < 8; absent++)
        wire_put_null(out);
    size_t properties = wire_open(out, WIRE_MAP);
    wire_put_symbol(out, "amqp:connection-establishment-failed");
    wire_put_bool(out, true);
    wire_close(out, properties, 2);
    sasl_end(sasl, open, 10);

    FrameStart close = sasl_begin(sasl, AMQP_CLOSE);
    wire_put_descriptor(out, AMQP_ERROR);
    size_t error = wire_open(out, WIRE_LIST);
    wire_put_symbol(out, condition);
    wire_put_string(out, why);
    wire_close(out, error, 2);
    sasl_end(sasl, close, 1);
    refuse(handshake, why);
}

static bool on_loopback(const Handshake *handshake)
{
    return host_port_is_loopback(&handshake->listener->address);
}

static bool allows_anonymous(const Handshake *handshake)
{
    return on_loopback(handshake) &&
           (handshake->listener->anonymous || !access_enforced(handshake->pending->broker));
}

static bool allows_plain(const Handshake *handshake)
{
    return on_loopback(handshake) || stream_is_tls(handshake->sasl.stream);
}

/* The user that the client's certificate names, for the caller to free; or NULL. */
static char *certified_user(const Handshake *handshake)
{
    g_autofree char *name = stream_certified_name(handshake->sasl.stream);

    return name && user_exists(handshake->pending->broker, name) ? g_steal_pointer(&name) : NULL;
}

static void offer_mechanisms(Handshake *handshake)
{
    SaslIo *sasl = &handshake->sasl;
    g_autofree char *certified = certified_user(handshake);
    const char *offered[3];
    size_t count = 0;

    if (certified)
        offered[count++] = "EXTERNAL";
    if (allows_plain(handshake))
        offered[count++] = "PLAIN";
    if (allows_anonymous(handshake))
        offered[count++] = "ANONYMOUS";

    wire_put_raw(sasl->output, PROTOCOL_SASL);
    FrameStart start = sasl_begin(sasl, AMQP_SASL_MECHANISMS);
    size_t array = sasl->output->len;
    wire_put_raw(sasl->output, (Bytes){(uint8_t[]){0xe0, 0, count, 0xa3}, 4}); /* Of sym8. */
    for (size_t i = 0; i < count; i++) {
        g_byte_array_append(sasl->output, &(uint8_t){strlen(offered[i])}, 1);
        wire_put_raw(sasl->output, bytes_of(offered[i]));
    }
    sasl->output->data[array + 1] = sasl->output->len - array - 2;
    sasl_end(sasl, start, 1);
    handshake->step = STEP_INIT;
}

static void take_header(Handshake *handshake, Bytes header)
{
    if (bytes_equal(header, PROTOCOL_SASL)) {
        offer_mechanisms(handshake);
    } else if (bytes_equal(header, PROTOCOL_AMQP)) {
        handshake->skipped_sasl = true;
        handshake->who.user = certified_user(handshake);
        handshake->step = STEP_ACCEPT;
        if (handshake->who.user == NULL && !allows_anonymous(handshake)) {
            wire_put_raw(handshake->sasl.output, PROTOCOL_SASL);
            refuse(handshake, "anonymous access is off, and the client skipped SASL");
        }
    } else {
        wire_put_raw(handshake->sasl.output, PROTOCOL_SASL);
        refuse(handshake, header.data[0] == TLS_HANDSHAKE_RECORD
                              ? "the client speaks TLS, and this listener does not"
                          : memcmp(header.data, "GET ", strlen("GET ")) == 0
                              ? "the client speaks HTTP or WebSocket, and this listener does not"
                              : "the client does not speak AMQP 1.0");
    }
}

/* `why` goes to the log alone, and only with a failure. */
static void conclude(Handshake *handshake, SaslCode code, const char *why)
{
    FrameStart start = sasl_begin(&handshake->sasl, AMQP_SASL_OUTCOME);

    wire_put_ubyte(handshake->sasl.output, code);
    sasl_end(&handshake->sasl, start, 1);
    if (code == SASL_OK)
        handshake->step = STEP_ACCEPT;
    else
        refuse(handshake, why);
}

static void advance(void *context, bool readable, bool writable);

static void on_login(void *context, LoginResult result, const Identity *who, const char *why)
{
    Handshake *handshake = context;

    handshake->login = NULL;
    handshake->who = identity_copy(who);
    conclude(handshake,
             result == LOGIN_ACCEPTED  ? SASL_OK
             : result == LOGIN_REFUSED ? SASL_AUTH
                                       : SASL_SYS_TEMP,
             why);
    advance(handshake, false, false);
}

/* `response` is IDENTITY NUL USER NUL PASSWORD, and lies in the SaslIo's input. */
static void take_plain(Handshake *handshake, Bytes response)
{
    PendingLogins *pending = handshake->pending;
    if (!access_enforced(pending->broker) && allows_anonymous(handshake)) {
        conclude(handshake, SASL_OK, NULL);
        return;
    }

    g_autofree char *identity = g_malloc0(response.size + 3);
    if (response.size > 0)
        memcpy(identity, response.data, response.size);
    const char *user = identity + strlen(identity) + 1;
    const char *password = user + strlen(user) + 1;
    if (password + strlen(password) != identity + response.size) {
        conclude(handshake, SASL_AUTH, "malformed PLAIN credentials");
    } else if (*identity && strcmp(identity, user) != 0) {
        conclude(handshake, SASL_AUTH, "the client asked to act as another user");
    } else {
        handshake->step = STEP_CHECKING;
        stream_want(handshake->sasl.stream, false, false);
        handshake->login = login_start(pending->logins, stream_host(handshake->sasl.stream), user,
                                       password, on_login, handshake);
    }
    explicit_bzero(identity, response.size);
}

static void take_external(Handshake *handshake)
{
    g_autofree char *name = stream_certified_name(handshake->sasl.stream);
    g_autofree char *why = name ? g_strdup_printf("no user '%s', whom the certificate names", name)
                                : g_strdup("EXTERNAL needs a client certificate");

    handshake->who.user = certified_user(handshake);
    conclude(handshake, handshake->who.user ? SASL_OK : SASL_AUTH, why);
}

static void take_init(Handshake *handshake, Bytes mechanism, const WireValue *response)
{
    if (bytes_equal(mechanism, bytes_of("ANONYMOUS"))) {
        conclude(handshake, allows_anonymous(handshake) ? SASL_OK : SASL_AUTH,
                 "anonymous access is off");
    } else if (bytes_equal(mechanism, bytes_of("EXTERNAL"))) {
        take_external(handshake);
    } else if (!bytes_equal(mechanism, bytes_of("PLAIN")) || !allows_plain(handshake)) {
        conclude(handshake, SASL_AUTH, "the client chose a mechanism that was not offered");
    } else if (response->type != WIRE_NULL) {
        take_plain(handshake, response->content);
    } else {
        FrameStart start = sasl_begin(&handshake->sasl, AMQP_SASL_CHALLENGE);
        wire_put_bytes(handshake->sasl.output, WIRE_BINARY, bytes_of(""));
        sasl_end(&handshake->sasl, start, 1);
        handshake->step = STEP_RESPONSE;
    }
}

/* Returns whether the handshake is over, and freed. */
static bool admit(Handshake *handshake)
{
    const AcceptorCalls *calls = &handshake->pending->calls;
    int64_t limit = broker_limits(handshake->pending->broker)->connections;

    if (handshake->who.user == NULL && !allows_anonymous(handshake)) {
        refuse_in_amqp(handshake, "amqp:unauthorized-access",
                       "anonymous access is off: log in with SASL");
        return false;
    }
    if ((int64_t)calls->connection_count(calls->context, NULL) >= limit) {
        g_autofree char *why = g_strdup_printf(
            "already serving %" G_GINT64_FORMAT " connections (limits.connections)", limit);
        refuse_in_amqp(handshake, "amqp:resource-limit-exceeded", why);
        return false;
    }
    limit = user_limit(handshake->pending->broker, &handshake->who, "connections");
    if (limit > 0 &&
        (int64_t)calls->connection_count(calls->context, handshake->who.user) >= limit) {
        g_autoptr(GError) error = NULL;
        user_limit_refuse(&handshake->who, "connections", limit, &error);
        refuse_in_amqp(handshake, "amqp:resource-limit-exceeded", error->message);
        return false;
    }
    calls->on_accepted(calls->context,
                       &(AcceptedClient){
                           .stream = sasl_take_stream(&handshake->sasl),
                           .listener = handshake->listener,
                           .who = &handshake->who,
                           .unread = handshake->skipped_sasl ? PROTOCOL_AMQP : (Bytes){0},
                       });
    handshake_free(handshake);
    return true;
}

/* Returns whether it got anywhere. */
static bool take_input(Handshake *handshake)
{
    SaslIo *sasl = &handshake->sasl;
    WireValue fields[SASL_FIELDS];
    Bytes header;

    switch (handshake->step) {
    case STEP_HEADER:
        if (!sasl_read_header(sasl, &header))
            return false;
        take_header(handshake, header);
        return true;
    case STEP_INIT:
        if (!sasl_read_frame(sasl, AMQP_SASL_INIT, fields))
            return false;
        take_init(handshake, fields[0].content, &fields[1]);
        return true;
    case STEP_RESPONSE:
        if (!sasl_read_frame(sasl, AMQP_SASL_RESPONSE, fields))
            return false;
        take_plain(handshake, fields[0].content);
        return true;
    case STEP_REFUSED:
        stream_shutdown(sasl->stream);
        stream_want(sasl->stream, true, false);
        handshake->step = STEP_DRAINING;
        return true;
    case STEP_DRAINING:
        if (stream_read(sasl->stream, sasl->input, sasl->frame_max) < 0)
            sasl->failure = stream_error(sasl->stream);
        return false;
    default:
        return false;
    }
}

static void advance(void *context, bool readable, bool writable)
{
    Handshake *handshake = context;
    SaslIo *sasl = &handshake->sasl;

    while (sasl_flush(sasl)) {
        if (handshake->step == STEP_ACCEPT) {
            if (admit(handshake))
                return;
        } else if (!take_input(handshake)) {
            break;
        }
    }
    if (sasl->failure == NULL)
        return;
    /* A health check connects and leaves without a word, which is no event. */
    if (handshake->step == STEP_HEADER && stream_ended_quietly(sasl->stream))
        handshake_free(handshake);
    else if (handshake->step == STEP_INIT && stream_ended_quietly(sasl->stream))
        drop(handshake, "the client left without logging in; does it have credentials?");
    else
        drop(handshake, sasl->failure);
}

static void on_deadline(evutil_socket_t unused, short what, void *handshake)
{
    drop(handshake, "no login in time (limits.handshake_seconds)");
}

void handshake_start(PendingLogins *pending, Stream *stream, GPtrArray *listeners,
                     const ListenerSettings *listener)
{
    Handshake *handshake = g_new(Handshake, 1);

    *handshake = (Handshake){
        .pending = pending,
        .listeners = g_ptr_array_ref(listeners),
        .listener = listener,
        .began = g_get_monotonic_time(),
        .deadline = evtimer_new(pending->base, on_deadline, handshake),
        .node.data = handshake,
    };
    g_queue_push_tail_link(&pending->handshakes, &handshake->node);
    evtimer_add(handshake->deadline,
                &(struct timeval){.tv_sec = broker_limits(pending->broker)->handshake_seconds});
    sasl_init(&handshake->sasl, stream,
              logins_take_tokens(pending->logins) ? SASL_TOKEN_FRAME_MAX : SASL_FRAME_MAX);
    stream_set_callback(stream, advance, handshake);
    stream_want(stream, true, false);
}

bool handshake_drop_oldest(PendingLogins *pending, int64_t age)
{
    Handshake *oldest = g_queue_peek_head(&pending->handshakes);

    if (oldest == NULL || g_get_monotonic_time() - oldest->began < age)
        return false;
    drop(oldest, "dropped before it logged in");
    return true;
}
