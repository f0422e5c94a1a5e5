/* bridge/link/link.c: gets and keeps the connection to one foreign bus. */
#include "bridge/link/carrier.h"
#include "bridge/link/herald.h"
#include "bridge/link/pull.h"
#include "bridge/link/reroute.h"

/* A connection that lasted this long starts the back-off afresh. */
enum { STEADY_MILLISECONDS = 5000 };
enum { REROUTE_MILLISECONDS = 20 };

/* A change to any of these takes a new connection. */
static const char *const CONNECTION_ATTRIBUTES[] = {
    "kind",     "url",     "next_hop",     "inbound",   "user", "password_file", "certificate_file",
    "key_file", "ca_file", "virtual_host", "peer_user",
};

static int64_t now_of(const Link *link)
{
    return link->links->server->broker->now;
}

void link_fail(Link *link, const char *format, ...)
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

void link_warn(Link *link, const char *text)
{
    if (g_strcmp0(link->warning, text) == 0)
        return;
    g_free(link->warning);
    link->warning = g_strdup(text);
    g_warning("link from '%s' to '%s': %s", link->foreign->bus->name, link->foreign->name, text);
}

static json_t *urls_of(const Link *link)
{
    return json_object_get(link->definition->attributes, "url");
}

const char *link_url(const Link *link)
{
    return json_string_value(json_array_get(urls_of(link), link->url_index));
}

bool link_is_up(const Link *link)
{
    return !link->stopped && (link->mode == LINK_IN_PROCESS || (link->peer && link->peer->open));
}

/* The back-off grows only once every URL has been tried. */
static void dial_later(Link *link)
{
    link->url_index = (link->url_index + 1) % json_array_size(urls_of(link));
    timer_start(link->timer, backoff_milliseconds(link->url_index == 0 ? link->failures++ : 0));
}

static void on_dialled(void *context, Stream *stream, const char *failure)
{
    Link *link = context;

    link->dial = NULL;
    if (stream == NULL) {
        link_fail(link, "%s: %s", link_url(link), failure);
        dial_later(link);
        return;
    }
    link->peer = peer_dialled(link, stream);
}

static void on_timer(evutil_socket_t fd, short what, void *context)
{
    Link *link = context;
    const Definition *definition = link->definition;
    Server *server = link->links->server;

    if (link->mode == LINK_INDIRECT) {
        if (!reroute_some(link->foreign))
            timer_start(link->timer, REROUTE_MILLISECONDS);
        return;
    }
    DialRequest request = {
        .url = link_url(link),
        .user = definition_text(definition, "user"),
        .password_file = definition_text(definition, "password_file"),
        .tls = {.certificate_file = (char *)definition_text(definition, "certificate_file"),
                .key_file = (char *)definition_text(definition, "key_file"),
                .ca_file = (char *)definition_text(definition, "ca_file")},
        .timeout_seconds = (int)server->broker->limits.handshake_seconds,
    };
    link->dial = dial_start(server->base, &request, on_dialled, link);
}

static void hang_up(Link *link, const char *condition, const char *why)
{
    if (link->peer == NULL)
        return;
    /* RabbitMQ can lose the last acknowledgements of links that end with their connection. */
    for (GList *at = link->duties.head; at != NULL; at = at->next) {
        Duty *duty = at->data;
        if (duty->endpoint != NULL)
            endpoint_end(duty->endpoint, false, NULL, NULL);
    }
    Peer *peer = g_steal_pointer(&link->peer);
    peer->link = NULL;
    peer_close(peer, condition, why);
}

void link_connected(Link *link, Peer *peer)
{
    if (link->peer != peer)
        hang_up(link, "amqp:connection:forced", "a newer connection has taken over this link");
    link->peer = peer;
    peer->link = link;
    peer->opened_at = now_of(link);
    g_message("link from '%s' to '%s': connected with %s", link->foreign->bus->name,
              link->foreign->name, stream_peer(peer->connection->stream));

    for (GList *at = link->duties.head; at != NULL; at = at->next) {
        Duty *duty = at->data;
        duty->failures = 0;
        duty_start_soon(duty);
    }
}

void link_lost(Link *link, const char *why)
{
    const Peer *peer = g_steal_pointer(&link->peer);

    if (link->mode != LINK_DIALS) {
        link_fail(link, "%s", why);
        return;
    }
    if (peer->open && now_of(link) - peer->opened_at >= STEADY_MILLISECONDS)
        link->failures = 0;
    link_fail(link, "%s: %s", link_url(link), why);
    dial_later(link);
}

static LinkMode mode_of(const ForeignBus *foreign)
{
    const json_t *attributes = foreign->definition->attributes;

    if (json_object_get(attributes, "next_hop") != NULL)
        return LINK_INDIRECT;
    if (foreign->in_process != NULL)
        return LINK_IN_PROCESS;
    return json_array_size(json_object_get(attributes, "url")) > 0 ? LINK_DIALS : LINK_INBOUND;
}

/* The far side may have dialled before this link was defined. */
static void find_caller(Link *link)
{
    for (GList *at = link->links->peers.tail; at != NULL; at = at->prev) {
        Peer *peer = at->data;
        if (!peer->dialled && peer->connection->bus == link->foreign->bus &&
            strcmp(peer->name, link->foreign->name) == 0) {
            link_connected(link, peer);
            return;
        }
    }
}

Link *link_new(Links *links, ForeignBus *foreign)
{
    Link *link = g_new(Link, 1);
    *link = (Link){.links = links,
                   .foreign = foreign,
                   .definition = definition_ref(foreign->definition),
                   .kind = kind_of(foreign->definition),
                   .mode = mode_of(foreign),
                   .stopped = foreign->stopped,
                   .timer = evtimer_new(links->server->base, on_timer, link),
                   .pulls = name_table_new(g_free, NULL),
                   .mappings = name_table_new(g_free, NULL),
                   .links_link.data = link};
    g_queue_push_tail_link(&links->links, &link->links_link);
    foreign->link = link;

    Tally tally;
    tally_init(&tally, foreign->bus, foreign->name, TALLY_SENDER);
    link->lanes_closed = tally_read(&tally).closed;
    tally_clear(&tally);

    if (link->mode == LINK_INDIRECT || (link->mode == LINK_DIALS && !link->stopped))
        timer_start(link->timer, 0);
    if (link->mode == LINK_INBOUND && !link->stopped)
        find_caller(link);
    return link;
}

void link_free(Link *link)
{
    if (link->mode == LINK_IN_PROCESS && link->foreign->in_process == NULL && link->herald != NULL)
        herald_withdraw(link->herald);
    hang_up(link, NULL, NULL);
    g_clear_pointer(&link->dial, dial_cancel);
    for (Duty *duty; (duty = g_queue_peek_head(&link->duties)) != NULL;)
        duty->calls->free(duty);

    link->foreign->link = NULL;
    g_queue_unlink(&link->links->links, &link->links_link);
    g_hash_table_unref(link->pulls);
    g_hash_table_unref(link->mappings);
    event_free(link->timer);
    definition_unref(link->definition);
    g_free(link->error);
    g_free(link->warning);
    g_free(link);
}

bool link_is_current(const Link *link)
{
    const ForeignBus *foreign = link->foreign;

    for (size_t i = 0; i < G_N_ELEMENTS(CONNECTION_ATTRIBUTES); i++) {
        json_t *before = json_object_get(link->definition->attributes, CONNECTION_ATTRIBUTES[i]);
        json_t *after = json_object_get(foreign->definition->attributes, CONNECTION_ATTRIBUTES[i]);
        if (before != after && !json_equal(before, after))
            return false;
    }
    return link->stopped == foreign->stopped && link->mode == mode_of(foreign);
}

/* Frees the duties whose definition has changed or gone. */
static void drop_stale(Link *link, GHashTable *duties)
{
    const Topology *topology = link->links->server->broker->topology;
    GHashTableIter at;
    Duty *duty;

    g_hash_table_iter_init(&at, duties);
    while (g_hash_table_iter_next(&at, NULL, (gpointer *)&duty)) {
        if (duty->definition == NULL)
            continue;
        const Definition *now = g_hash_table_lookup(topology->definitions, duty->definition->key);
        if (now == NULL || !definition_equal(now, duty->definition)) {
            g_hash_table_iter_remove(&at);
            duty->calls->free(duty);
        }
    }
}

void link_refresh(Link *link)
{
    drop_stale(link, link->pulls);
    drop_stale(link, link->mappings);
    if (link->mode == LINK_INDIRECT)
        return;

    if (link->kind->native && !link->kind->connector && link->herald == NULL)
        link->herald = herald_new(link);
    if (link->herald != NULL)
        herald_announce(link->herald);
    if (link->kind->connector)
        pull_add_replies(link);
    if (link->mode != LINK_IN_PROCESS)
        EACH_VALUE (Lane, lane, link->foreign->lanes)
            if (lane->carrier == NULL)
                carrier_new(link, lane);
}
