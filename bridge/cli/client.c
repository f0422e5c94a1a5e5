#include "bridge/cli/client.h"
#include "bridge/net/sasl_client.h"
#include "busmodel/topology/attributes.h"

#define CONTAINER_PREFIX "busbridge-" /* A server's is followed by its bus. */

enum { ANSWER_SECONDS = 10 }; /* For connecting, attaching and closing. */

const Parameter CLIENT_OPTIONS[] = {
    {.name = "bus", .placeholder = "BUS", .help = "The bus to connect to (default the listener's)"},
    {.name = "url",
     .placeholder = "URL",
     .help = "amqp://HOST:PORT, amqps://, ws:// or wss:// (default the file's listener)"},
    {.name = "user", .placeholder = "NAME", .help = "The user to log in as"},
    {.name = "password_file", .placeholder = "FILE", .help = "A file with that user's password"},
    {.name = "ca_file",
     .placeholder = "FILE",
     .help = "The authority for the server's certificate"},
    {.name = "certificate_file", .placeholder = "FILE", .help = "A certificate to log in with"},
    {.name = "key_file", .placeholder = "FILE", .help = "That certificate's key"},
    {0}};

static void wait_for(CliClient *client, uint64_t seconds)
{
    evtimer_del(client->timer);
    if (seconds)
        evtimer_add(client->timer, &(struct timeval){.tv_sec = MIN(seconds, INT32_MAX)});
}

/* The peer's close shows that it has taken everything sent before ours. */
void cli_client_stop(CliClient *client)
{
    if (client->stopping)
        return;
    client->stopping = true;
    if (client->connection) {
        connection_request_close(client->connection);
        wait_for(client, ANSWER_SECONDS);
    }
}

void cli_client_fail(CliClient *client, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    if (!client->error)
        client->error = g_error_new_valist(BUS_ERROR, BUS_ERROR_SYSTEM, format, values);
    va_end(values);
    cli_client_stop(client);
}

static CliClient *heard_from(AmqpLink *link)
{
    CliClient *client = OWNER_OF(link, CliClient, link);
    if (client->stopping || !client->attached)
        return NULL;
    wait_for(client, given_number(client->invocation, "timeout", client->calls->timeout_seconds));
    return client;
}

static void on_flow(AmqpLink *link)
{
    CliClient *client = heard_from(link);
    if (client)
        client->calls->ready(client);
}

static void on_attached(AmqpLink *link, const Attach *answer)
{
    OWNER_OF(link, CliClient, link)->attached = true;
    on_flow(link);
}

static void on_transfer(AmqpLink *link, Delivery *delivery, const TransferFrame *frame)
{
    CliClient *client = heard_from(link);
    if (client)
        client->calls->transfer(client, delivery, frame);
}

static void on_disposition(AmqpLink *link, Delivery *delivery, const Disposition *disposition)
{
    CliClient *client = heard_from(link);
    if (client && client->calls->disposition)
        client->calls->disposition(client, delivery, disposition);
}

static void on_detached(AmqpLink *link, DetachCause cause, const Condition *why, GError **error)
{
    CliClient *client = OWNER_OF(link, CliClient, link);
    /* Where the whole connection ends, on_closed has the reason. */
    if (client->stopping || (cause != DETACH_CLOSED && cause != DETACH_SUSPENDED))
        return;
    g_autofree char *reason = why ? condition_text(why->name, why->description) : NULL;
    cli_client_fail(client, "%s", reason ? reason : "the server detached the link");
}

static void on_closed(Connection *connection, const char *why)
{
    CliClient *client = connection->owner;
    client->connection = NULL;
    client->closed = true;
    if (!client->stopping)
        cli_client_fail(client, "the connection to %s ended: %s", client->url,
                        why ? why : "closed by the server");
}

static void attach(CliClient *client)
{
    static const AmqpLinkCalls calls = {on_attached, on_flow, on_transfer, on_disposition,
                                        on_detached};
    const char *name = given_text(client->invocation, "name");
    Attach attach = {.name = name ? name : client->connection->container,
                     .sends = client->calls->sends,
                     .settle_mode = SEND_MIXED,
                     .source = client->calls->source};

    (attach.sends ? &attach.target : &attach.source)->address =
        given_text(client->invocation, "address");
    amqp_link_bind(&client->link, &calls, client->connection, &attach);
    amqp_link_open(&client->link);
}

/* A server puts a connection whose hostname is no bus of its own on the listener's bus. */
static void on_opened(Connection *connection, const Open *open)
{
    CliClient *client = connection->owner;
    const char *bus = given_text(client->invocation, "bus");
    const char *server = open->container;

    if (bus && g_str_has_prefix(server, CONTAINER_PREFIX) &&
        !g_str_equal(server + strlen(CONTAINER_PREFIX), bus))
        cli_client_fail(client, "%s has no bus '%s'", client->url, bus);
    else
        attach(client);
}

static void on_logged_in(void *context, Stream *stream, const char *failure)
{
    static const ConnectionCalls calls = {.opened = on_opened, .closed = on_closed};
    CliClient *client = context;
    if (!stream) {
        client->closed = true;
        cli_client_fail(client, "cannot connect to %s: %s", client->url, failure);
        return;
    }
    g_autofree char *unique = g_uuid_string_random();

    client->connection = connection_new(&client->network, stream, (Bytes){0}, &calls, client);
    client->connection->container = g_strconcat(CONTAINER_PREFIX "cli-", unique, NULL);
    connection_open(client->connection, given_text(client->invocation, "bus"), NULL);
    wait_for(client, ANSWER_SECONDS);
}

static void on_timeout(evutil_socket_t fd, short what, void *context)
{
    CliClient *client = context;
    if (client->attached && !client->stopping) {
        client->calls->silent(client);
        return;
    }
    cli_client_fail(client, "%s did not answer within %d seconds", client->url, ANSWER_SECONDS);
    connection_close(client->connection, NULL, NULL);
}

/* The standard dialect counts for most, then the bus, then needing no certificate. */
static int listener_rank(const ListenerSettings *listener, const char *bus)
{
    return 4 * !listener->dialect->topics_by_default + 2 * (g_strcmp0(listener->bus, bus) == 0) +
           !listener->address.tls;
}

static char *url_of(const HostPort *address)
{
    const char *host = g_str_equal(address->host, "0.0.0.0") ? "127.0.0.1"
                       : g_str_equal(address->host, "::")    ? "::1"
                                                             : address->host;
    g_autofree char *authority =
        host_port_format(&(HostPort){.host = (char *)host, .port = address->port});
    return g_strconcat(address->websocket ? "ws" : "amqp", address->tls ? "s://" : "://", authority,
                       address->path, NULL);
}

static bool choose_server(CliClient *client, GError **error)
{
    const char *url = given_text(client->invocation, "url");
    if (url) {
        /* Checked before any message quotes it, as it might hold a password. */
        HostPort address = {0};
        if (host_port_parse_url(url, &address, error))
            client->url = g_strdup(url);
        host_port_clear(&address);
        client->limits = LIMITS_DEFAULT;
        return client->url != NULL;
    }

    g_autoptr(Settings) settings = settings_load_location(client->invocation->config, error);
    if (!settings)
        return false;
    if (settings->listeners->len == 0)
        return bus_fail(error, BUS_ERROR_INVALID, "the file has no listener, so give --url");
    const ListenerSettings *best = settings->listeners->pdata[0];
    const char *named = given_text(client->invocation, "bus"), *bus = named ? named : best->bus;
    for (guint i = 1; i < settings->listeners->len; i++)
        if (listener_rank(settings->listeners->pdata[i], bus) > listener_rank(best, bus))
            best = settings->listeners->pdata[i];
    client->url = url_of(&best->address);
    client->limits = settings->limits;
    return true;
}

static bool check_pair(const Invocation *invocation, const char *one, const char *other,
                       const char *flags, GError **error)
{
    return !given(invocation, one) == !given(invocation, other) ||
           bus_fail(error, BUS_ERROR_INVALID, "%s go together", flags);
}

bool cli_client_run(CliClient *client, const Invocation *invocation, const CliClientCalls *calls,
                    GError **error)
{
    client->invocation = invocation;
    client->calls = calls;
    if (!check_pair(invocation, "user", "password_file", "--user and --password-file", error) ||
        !check_pair(invocation, "certificate_file", "key_file", "--certificate-file and --key-file",
                    error) ||
        !choose_server(client, error))
        return false;

    struct event_base *base = event_base_new();
    SaslClientRequest request = {
        .url = client->url,
        .user = given_text(invocation, "user"),
        .password_file = given_text(invocation, "password_file"),
        .tls = {.certificate_file = (char *)given_text(invocation, "certificate_file"),
                .key_file = (char *)given_text(invocation, "key_file"),
                .ca_file = (char *)given_text(invocation, "ca_file")},
        .timeout_seconds = ANSWER_SECONDS};
    client->network = (Network){.base = base, .limits = &client->limits};
    client->timer = evtimer_new(base, on_timeout, client);
    sasl_client_start(base, &request, on_logged_in, client);
    while (!client->closed) {
        event_base_loop(base, EVLOOP_ONCE);
        network_flush(&client->network);
    }
    network_clear(&client->network);
    event_free(client->timer);
    event_base_free(base);
    g_free(client->url);
    if (client->error)
        g_propagate_error(error, client->error);
    return client->error == NULL;
}
