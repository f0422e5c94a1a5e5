/* bridge/foreign/foreign_link.c: gets and keeps the connection to one foreign bus. */
#include "bridge/foreign/interest_sender.h"
#include "bridge/foreign/pull.h"

#include "bridge/foreign/transmitter.h"

/* A connection that lasted this long starts the back-off afresh. */
enum { STEADY_MILLISECONDS = 5000 };

/* A change to any of these takes a new connection. */
static const char *const CONNECTION_ATTRIBUTES[] = {
    "kind",     "url",     "next_hop",     "inbound",   "user", "password_file", "certificate_file",
    "key_file", "ca_file", "virtual_host", "peer_user",
};

static int64_t now_of(const ForeignLink *foreign_link)
{
    return broker_now(foreign_link->foreign_links->network->broker);
}

void foreign_link_fail(ForeignLink *foreign_link, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *raw = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    char *text = g_utf8_make_valid(raw, -1);
    if (g_strcmp0(foreign_link->error, text) != 0)
        g_warning("link from '%s' to '%s': %s", foreign_link->foreign->bus->name,
                  foreign_link->foreign->name, text);
    g_free(foreign_link->error);
    foreign_link->error = text;
    foreign_link->error_at = now_of(foreign_link);
}

void foreign_link_warn(ForeignLink *foreign_link, const char *text)
{
    if (g_strcmp0(foreign_link->warning, text) == 0)
        return;
    g_free(foreign_link->warning);
    foreign_link->warning = g_strdup(text);
    g_warning("link from '%s' to '%s': %s", foreign_link->foreign->bus->name,
              foreign_link->foreign->name, text);
}

static json_t *urls_of(const ForeignLink *foreign_link)
{
    return json_object_get(foreign_link->definition->attributes, "url");
}

const char *foreign_link_url(const ForeignLink *foreign_link)
{
    return json_string_value(json_array_get(urls_of(foreign_link), foreign_link->url_index));
}

bool foreign_link_is_up(const ForeignLink *foreign_link)
{
    return !foreign_link->stopped && (foreign_link->mode == LINK_IN_PROCESS ||
                                      (foreign_link->peer && foreign_link->peer->open));
}

/* The back-off grows only once every URL has been tried. */
static void dial_later(ForeignLink *foreign_link)
{
    foreign_link->url_index =
        (foreign_link->url_index + 1) % json_array_size(urls_of(foreign_link));
    timer_start(foreign_link->timer,
                backoff_milliseconds(foreign_link->url_index == 0 ? foreign_link->failures++ : 0));
}

static void on_dialled(void *context, Stream *stream, const char *failure)
{
    ForeignLink *foreign_link = context;

    foreign_link->dial = NULL;
    if (stream == NULL) {
        foreign_link_fail(foreign_link, "%s: %s", foreign_link_url(foreign_link), failure);
        dial_later(foreign_link);
        return;
    }
    foreign_link->peer = peer_dialled(foreign_link, stream);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    ForeignLink *foreign_link = context;
    const Definition *definition = foreign_link->definition;
    const Network *network = foreign_link->foreign_links->network;
    DialRequest request = {
        .url = foreign_link_url(foreign_link),
        .user = definition_text(definition, "user"),
        .password_file = definition_text(definition, "password_file"),
        .tls = {.certificate_file = (char *)definition_text(definition, "certificate_file"),
                .key_file = (char *)definition_text(definition, "key_file"),
                .ca_file = (char *)definition_text(definition, "ca_file")},
        .timeout_seconds = (int)network->limits->handshake_seconds,
    };
    foreign_link->dial = dial_start(network->base, &request, on_dialled, foreign_link);
}

static void disconnect(ForeignLink *foreign_link, const char *condition, const char *why)
{
    if (foreign_link->peer == NULL)
        return;
    /* RabbitMQ can lose the last acknowledgements of links that end with their connection. */
    for (GList *at = foreign_link->managed_links.head; at != NULL; at = at->next) {
        ManagedLink *managed = at->data;
        if (managed->link != NULL)
            amqp_link_end(managed->link, false, NULL, NULL);
    }
    Peer *peer = g_steal_pointer(&foreign_link->peer);
    peer->foreign_link = NULL;
    peer_close(peer, condition, why);
}

void foreign_link_connected(ForeignLink *foreign_link, Peer *peer)
{
    if (foreign_link->peer != peer)
        disconnect(foreign_link, "amqp:connection:forced",
                   "a newer connection has taken over this link");
    foreign_link->peer = peer;
    peer->foreign_link = foreign_link;
    peer->opened_at = now_of(foreign_link);
    g_message("link from '%s' to '%s': connected with %s", foreign_link->foreign->bus->name,
              foreign_link->foreign->name, stream_peer(peer->connection->stream));

    for (GList *at = foreign_link->managed_links.head; at != NULL; at = at->next) {
        ManagedLink *managed = at->data;
        managed->failures = 0;
        managed_link_start_soon(managed);
    }
}

void foreign_link_lost(ForeignLink *foreign_link, const char *why)
{
    const Peer *peer = g_steal_pointer(&foreign_link->peer);

    if (foreign_link->mode != LINK_OUTBOUND) {
        foreign_link_fail(foreign_link, "%s", why);
        return;
    }
    if (peer->open && now_of(foreign_link) - peer->opened_at >= STEADY_MILLISECONDS)
        foreign_link->failures = 0;
    foreign_link_fail(foreign_link, "%s: %s", foreign_link_url(foreign_link), why);
    dial_later(foreign_link);
}

static ForeignLinkMode mode_of(const ForeignBus *foreign)
{
    const json_t *attributes = foreign->definition->attributes;

    if (json_object_get(attributes, "next_hop") != NULL)
        return LINK_INDIRECT;
    if (foreign->in_process != NULL)
        return LINK_IN_PROCESS;
    return json_array_size(json_object_get(attributes, "url")) > 0 ? LINK_OUTBOUND : LINK_INBOUND;
}

/* The foreign side may have dialled before this link was defined. */
static void find_caller(ForeignLink *foreign_link)
{
    for (GList *at = foreign_link->foreign_links->peers.tail; at != NULL; at = at->prev) {
        Peer *peer = at->data;
        if (!peer->dialled && peer->connection->bus == foreign_link->foreign->bus &&
            strcmp(peer->name, foreign_link->foreign->name) == 0) {
            foreign_link_connected(foreign_link, peer);
            return;
        }
    }
}

ForeignLink *foreign_link_new(ForeignLinks *foreign_links, ForeignBus *foreign)
{
    ForeignLink *foreign_link = g_new(ForeignLink, 1);
    *foreign_link =
        (ForeignLink){.foreign_links = foreign_links,
                      .foreign = foreign,
                      .definition = definition_ref(foreign->definition),
                      .profile = profile_of(foreign->definition),
                      .mode = mode_of(foreign),
                      .stopped = foreign->stopped,
                      .timer = evtimer_new(foreign_links->network->base, on_timer, foreign_link),
                      .pulls = name_table_new(g_free, NULL),
                      .mappings = name_table_new(g_free, NULL),
                      .node.data = foreign_link};
    g_queue_push_tail_link(&foreign_links->foreign_links, &foreign_link->node);
    foreign->foreign_link = foreign_link;

    LinkCounters counters;
    counters_init(&counters, foreign->bus, foreign->name, COUNTER_SENDER);
    foreign_link->xmitqs_closed = counters_read(&counters).closed;
    counters_clear(&counters);

    if (foreign_link->mode == LINK_OUTBOUND && !foreign_link->stopped)
        timer_start(foreign_link->timer, 0);
    if (foreign_link->mode == LINK_INBOUND && !foreign_link->stopped)
        find_caller(foreign_link);
    return foreign_link;
}

void foreign_link_free(ForeignLink *foreign_link)
{
    if (foreign_link->mode == LINK_IN_PROCESS && foreign_link->foreign->in_process == NULL &&
        foreign_link->interest_sender != NULL)
        interest_sender_withdraw(foreign_link->interest_sender);
    disconnect(foreign_link, NULL, NULL);
    g_clear_pointer(&foreign_link->dial, dial_cancel);
    for (ManagedLink *managed; (managed = g_queue_peek_head(&foreign_link->managed_links)) != NULL;)
        managed->calls->free(managed);

    foreign_link->foreign->foreign_link = NULL;
    g_queue_unlink(&foreign_link->foreign_links->foreign_links, &foreign_link->node);
    g_hash_table_unref(foreign_link->pulls);
    g_hash_table_unref(foreign_link->mappings);
    event_free(foreign_link->timer);
    definition_unref(foreign_link->definition);
    g_free(foreign_link->error);
    g_free(foreign_link->warning);
    g_free(foreign_link);
}

bool foreign_link_is_current(const ForeignLink *foreign_link)
{
    const ForeignBus *foreign = foreign_link->foreign;

    for (size_t i = 0; i < G_N_ELEMENTS(CONNECTION_ATTRIBUTES); i++) {
        json_t *before =
            json_object_get(foreign_link->definition->attributes, CONNECTION_ATTRIBUTES[i]);
        json_t *after = json_object_get(foreign->definition->attributes, CONNECTION_ATTRIBUTES[i]);
        if (before != after && !json_equal(before, after))
            return false;
    }
    return foreign_link->stopped == foreign->stopped && foreign_link->mode == mode_of(foreign);
}

/* Frees the managed links whose definition has changed or gone. */
static void drop_stale(ForeignLink *foreign_link, GHashTable *managed_links)
{
    const Topology *topology = broker_topology(foreign_link->foreign_links->network->broker);
    GHashTableIter at;
    ManagedLink *managed;

    g_hash_table_iter_init(&at, managed_links);
    while (g_hash_table_iter_next(&at, NULL, (gpointer *)&managed)) {
        if (managed->definition == NULL)
            continue;
        const Definition *now =
            g_hash_table_lookup(topology->definitions, managed->definition->key);
        if (now == NULL || !definition_equal(now, managed->definition)) {
            g_hash_table_iter_remove(&at);
            managed->calls->free(managed);
        }
    }
}

void foreign_link_refresh(ForeignLink *foreign_link)
{
    drop_stale(foreign_link, foreign_link->pulls);
    drop_stale(foreign_link, foreign_link->mappings);
    if (foreign_link->mode == LINK_INDIRECT)
        return;

    if (foreign_link->profile->link_protocol && !foreign_link->profile->connector &&
        foreign_link->interest_sender == NULL)
        foreign_link->interest_sender = interest_sender_new(foreign_link);
    if (foreign_link->interest_sender != NULL)
        interest_sender_announce(foreign_link->interest_sender);
    if (foreign_link->profile->connector)
        pull_add_replies(foreign_link);
    if (foreign_link->mode != LINK_IN_PROCESS)
        EACH_VALUE (TransmissionQueue, xmitq, foreign_link->foreign->xmitqs)
            if (xmitq->transmitter == NULL)
                transmitter_new(foreign_link, xmitq);
}
