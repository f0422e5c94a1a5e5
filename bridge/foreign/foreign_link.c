#include "bridge/foreign/foreign_link.h"
#include "busmodel/foreign/high_water_marks.h"
#include "busmodel/foreign/send_policy.h"

/* A connection that lasted this long starts the back-off afresh. */
enum { STEADY_MILLISECONDS = 5000 };

/* A change to any of these takes a new connection. */
static const char *const CONNECTION_ATTRIBUTES[] = {
    "kind",      "url",          "user",  "password_file", "certificate_file",    "key_file",
    "ca_file",   "virtual_host", "proxy", "proxy_user",    "proxy_password_file", "proxy_ca_file",
    "peer_user",
};

void timer_start(struct event *timer, int64_t milliseconds)
{
    struct timeval delay = {milliseconds / 1000, milliseconds % 1000 * 1000};
    evtimer_add(timer, &delay);
}

static int64_t now_of(const ForeignLink *link)
{
    return broker_monotonic(link->foreign->bus->broker);
}

void foreign_link_fail(ForeignLink *link, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *raw = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    char *text = g_utf8_make_valid(raw, -1);
    if (g_strcmp0(link->error, text) != 0)
        g_warning("link from '%s' to '%s': %s", link->foreign->bus->name, link->foreign->name,
                  text);
    g_free(link->error);
    link->error = text;
    link->error_at = now_of(link);
}

void foreign_link_warn(ForeignLink *link, const char *text)
{
    if (g_strcmp0(link->warning, text) == 0)
        return;
    g_free(link->warning);
    link->warning = g_strdup(text);
    g_warning("link from '%s' to '%s': %s", link->foreign->bus->name, link->foreign->name, text);
}

static json_t *urls_of(const ForeignLink *link)
{
    return json_object_get(link->definition->attributes, "url");
}

const char *foreign_link_url(const ForeignLink *link)
{
    return json_string_value(json_array_get(urls_of(link), link->url_index));
}

/* The back-off grows only once every URL has been tried. */
static void connect_later(ForeignLink *link)
{
    link->url_index = (link->url_index + 1) % json_array_size(urls_of(link));
    timer_start(link->timer, backoff_milliseconds(link->url_index == 0 ? link->failures++ : 0));
}

static void on_peer_opened(void *link, Peer *peer)
{
    foreign_link_use(link, peer);
}

static void on_peer_lost(void *owner, const Peer *peer, const char *why)
{
    ForeignLink *link = owner;

    link->peer = NULL;
    link->foreign->connected = false;
    if (link->mode != FOREIGN_OUTBOUND) {
        foreign_link_fail(link, "%s", why);
        return;
    }
    if (peer->open && now_of(link) - link->connected_at >= STEADY_MILLISECONDS)
        link->failures = 0;
    foreign_link_fail(link, "%s: %s", foreign_link_url(link), why);
    connect_later(link);
}

static const PeerCalls PEER_CALLS = {.opened = on_peer_opened, .lost = on_peer_lost};

static void on_connected(void *context, Stream *stream, const char *failure)
{
    ForeignLink *link = context;

    link->attempt = NULL;
    if (stream == NULL) {
        foreign_link_fail(link, "%s: %s", foreign_link_url(link), failure);
        connect_later(link);
        return;
    }
    link->peer = peer_connected(link->peers, link->foreign, foreign_link_url(link), stream,
                                &PEER_CALLS, link);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    ForeignLink *link = context;
    const Definition *definition = link->definition;
    const Network *network = foreign_link_network(link);
    SaslClientRequest request = {
        .url = foreign_link_url(link),
        .user = definition_text(definition, "user"),
        .password_file = definition_text(definition, "password_file"),
        .proxy = {definition_text(definition, "proxy"), definition_text(definition, "proxy_user"),
                  definition_text(definition, "proxy_password_file"),
                  definition_text(definition, "proxy_ca_file")},
        .tls = {.certificate_file = (char *)definition_text(definition, "certificate_file"),
                .key_file = (char *)definition_text(definition, "key_file"),
                .ca_file = (char *)definition_text(definition, "ca_file")},
        .timeout_seconds = (int)network->limits->handshake_seconds,
    };
    link->attempt = sasl_client_start(network->base, &request, on_connected, link);
}

void foreign_link_disconnect(ForeignLink *link, const char *condition, const char *why)
{
    if (link->peer == NULL)
        return;
    link->calls->disconnecting(link);
    Peer *peer = g_steal_pointer(&link->peer);
    peer->owner = NULL;
    link->foreign->connected = false;
    peer_close(peer, condition, why);
}

void foreign_link_use(ForeignLink *link, Peer *peer)
{
    if (link->peer != peer)
        foreign_link_disconnect(link, "amqp:connection:forced",
                                "a newer connection has taken over this link");
    link->peer = peer;
    link->connected_at = now_of(link);
    link->counts_compared = false;
    link->foreign->connected = true;
    peer->calls = &PEER_CALLS;
    peer->owner = link;
    g_message("link from '%s' to '%s': connected with %s", link->foreign->bus->name,
              link->foreign->name, stream_peer(peer->connection->stream));
    link->calls->connected(link);
}

/* The foreign side may have connected before this link was defined. */
static void find_caller(ForeignLink *link)
{
    for (GList *at = link->peers->all.tail; at != NULL; at = at->prev) {
        Peer *peer = at->data;
        if (!peer->outbound && peer->connection->bus == link->foreign->bus &&
            strcmp(peer->name, link->foreign->name) == 0) {
            foreign_link_use(link, peer);
            return;
        }
    }
}

ForeignLink *foreign_link_new(Peers *peers, ForeignBus *foreign, const ForeignLinkCalls *calls)
{
    ForeignLink *link = g_new(ForeignLink, 1);
    *link = (ForeignLink){.calls = calls,
                          .peers = peers,
                          .foreign = foreign,
                          .definition = definition_ref(foreign_link_definition(foreign)),
                          .profile = foreign->profile,
                          .mode = foreign->mode,
                          .stopped = foreign->stopped,
                          .timer = evtimer_new(peers->network->base, on_timer, link),
                          .named = name_table_new(NULL, NULL)};
    foreign->foreign_link = link;

    LinkCounters counters;
    counters_init(&counters, foreign->bus, foreign->key, COUNTER_SENDER);
    link->xmitqs_closed = counters_read(&counters).closed;
    counters_clear(&counters);

    if (link->mode == FOREIGN_OUTBOUND && !link->stopped)
        timer_start(link->timer, 0);
    if (link->mode == FOREIGN_INBOUND && !link->stopped && !link->profile->connector)
        find_caller(link);
    return link;
}

void foreign_link_free(ForeignLink *link)
{
    g_clear_pointer(&link->attempt, sasl_client_cancel);
    link->foreign->foreign_link = NULL;
    g_hash_table_unref(link->named);
    event_free(link->timer);
    definition_unref(link->definition);
    g_free(link->error);
    g_free(link->warning);
    g_free(link);
}

bool foreign_link_is_current(const ForeignLink *link)
{
    const ForeignBus *foreign = link->foreign;

    for (size_t i = 0; i < G_N_ELEMENTS(CONNECTION_ATTRIBUTES); i++) {
        json_t *before = json_object_get(link->definition->attributes, CONNECTION_ATTRIBUTES[i]);
        json_t *after =
            json_object_get(foreign_link_definition(foreign)->attributes, CONNECTION_ATTRIBUTES[i]);
        if (before != after && !json_equal(before, after))
            return false;
    }
    return link->stopped == foreign->stopped && link->mode == foreign->mode;
}
