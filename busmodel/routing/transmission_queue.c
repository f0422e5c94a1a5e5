#include "busmodel/routing/transmission_queue.h"
#include "busmodel/bus/state.h"

enum { STALL_SECONDS = 4 };

static char *plain_address(const TransmissionQueue *xmitq)
{
    const char *name = xmitq->target_name;
    if (xmitq->is_topic)
        return address_format(PREFIX_TOPIC, xmitq->topic ? xmitq->topic : "", xmitq->target_bus,
                              name);
    AddressPrefix prefix = g_str_has_prefix(name, TEMPORARY_QUEUE_PREFIX)   ? PREFIX_TEMPORARY_QUEUE
                           : g_str_has_prefix(name, TEMPORARY_TOPIC_PREFIX) ? PREFIX_TEMPORARY_TOPIC
                                                                            : PREFIX_QUEUE;
    return address_format(prefix, name, xmitq->target_bus, NULL);
}

static char *xmitq_address(const TransmissionQueue *xmitq)
{
    g_autofree char *plain = plain_address(xmitq);
    return g_strjoin("&", plain, xmitq->options, NULL);
}

static char *xmitq_key(const char *address, bool holds_delayed)
{
    return g_strconcat(holds_delayed ? "delayed " : "", address, NULL);
}

/* Copies the texts of `wanted`, which has no address yet. `id` is 0 for a new one. */
static TransmissionQueue *xmitq_new(const TransmissionQueue *wanted, uint64_t id)
{
    ForeignBus *first_hop = wanted->first_hop;
    TransmissionQueue *xmitq = g_memdup2(wanted, sizeof *wanted);

    xmitq->target_bus = g_strdup(wanted->target_bus);
    xmitq->target_name = g_strdup(wanted->target_name);
    xmitq->topic = g_strdup(wanted->topic);
    xmitq->options = g_strdup(wanted->options);
    xmitq->address = xmitq_address(wanted);
    xmitq->key = xmitq_key(xmitq->address, xmitq->holds_delayed);
    xmitq->queue =
        queue_new(first_hop->bus, id,
                  g_strdup_printf("the %s for %s",
                                  xmitq->holds_delayed ? "delayed messages" : "transmission queue",
                                  xmitq->address),
                  true);
    xmitq->queue->xmitq = xmitq;
    xmitq->queue->leaves_bus = !xmitq->holds_delayed;
    xmitq_note_progress(xmitq);
    g_hash_table_insert(first_hop->xmitqs, xmitq->key, xmitq);
    first_hop->bus->broker->xmitq_count++;
    return xmitq;
}

static void save(const TransmissionQueue *xmitq)
{
    queue_put_record(xmitq->queue, RECORD_XMITQ,
                     json_pack("{sI ss ss ss ss sb ss* sb sb ss* ss* si}", "id",
                               (json_int_t)xmitq->queue->id, "bus", xmitq->first_hop->bus->name,
                               "first_hop", xmitq->first_hop->name, "far_bus", xmitq->target_bus,
                               "far_name", xmitq->target_name, "is_topic", xmitq->is_topic, "topic",
                               xmitq->topic, "delayed", xmitq->holds_delayed, "strict_order",
                               xmitq->strict_order, "options", xmitq->options, "engine",
                               xmitq->first_hop->cluster ? xmitq->first_hop->engine_id : NULL,
                               "doubt", xmitq->doubt));
}

/* Borrows from `route`. */
static TransmissionQueue wanted_by(const Route *route, bool holds_delayed)
{
    bool is_topic =
        route->topic != NULL && !g_str_has_prefix(route->target_name, TEMPORARY_TOPIC_PREFIX);
    return (TransmissionQueue){
        .first_hop = route->first_hop,
        .target_bus = route->target_bus,
        .target_name = route->target_name,
        .is_topic = is_topic,
        .topic = is_topic && !profile_is_busbridge(route->first_hop->profile) ? route->topic : NULL,
        .options = route->options,
        .holds_delayed = holds_delayed};
}

static TransmissionQueue *find_waiting(const ForeignBus *hop, const TransmissionQueue *wanted)
{
    g_autofree char *key = xmitq_address(wanted);
    TransmissionQueue *own = g_hash_table_lookup(hop->xmitqs, key);
    TransmissionQueue *found = own != NULL && queue_depth(own->queue) > 0 ? own : NULL;
    for (guint i = 0; found == NULL && i < hop->engines->len; i++)
        found = find_waiting(hop->engines->pdata[i], wanted);
    return found;
}

/* The earlier hop may have been of a kind that has one for each topic, or not. */
static TransmissionQueue *find_earlier(const Route *route)
{
    TransmissionQueue wanted = wanted_by(route, false), *found = NULL;
    for (const ForeignBus *hop = bus_foreign(route->bus, route->target_bus);
         found == NULL && hop != route->first_hop; hop = hop->next_hop) {
        wanted.topic = wanted.is_topic ? route->topic : NULL;
        found = find_waiting(hop, &wanted);
        wanted.topic = NULL;
        found = found ? found : find_waiting(hop, &wanted);
    }
    return found;
}

static TransmissionQueue *find_or_make(const Route *route, bool holds_delayed, GError **error)
{
    Broker *broker = route->bus->broker;
    TransmissionQueue wanted = wanted_by(route, holds_delayed);
    g_autofree char *address = xmitq_address(&wanted);
    g_autofree char *key = xmitq_key(address, holds_delayed);

    TransmissionQueue *xmitq = g_hash_table_lookup(route->first_hop->xmitqs, key);
    if (xmitq != NULL)
        return xmitq;
    if (strlen(address) > (size_t)broker->limits.name_length) {
        bus_fail(error, BUS_ERROR_LIMIT,
                 "with its bus, the address is longer than %" G_GINT64_FORMAT
                 " bytes (limits.name_length)",
                 broker->limits.name_length);
        return NULL;
    }
    if (broker->xmitq_count >= (size_t)broker->limits.subscriptions) {
        bus_fail(error, BUS_ERROR_FULL,
                 "messages wait for %zu foreign destinations already (limits.subscriptions)",
                 broker->xmitq_count);
        return NULL;
    }
    xmitq = xmitq_new(&wanted, 0);
    save(xmitq);
    broker->xmitq_added(xmitq);
    return xmitq;
}

TransmissionQueue *xmitq_for(Route *route, GError **error)
{
    if (route->xmitq != NULL)
        return route->xmitq;
    TransmissionQueue *xmitq = route->reroutes ? NULL : find_earlier(route);
    if (xmitq == NULL)
        xmitq = find_or_make(route, false, error);
    if (xmitq != NULL && route->policy.strict_order > 0 && !xmitq->strict_order) {
        xmitq->strict_order = true;
        save(xmitq);
    }
    return route->xmitq = xmitq;
}

TransmissionQueue *xmitq_for_message(Route *route, const Message *message, GError **error)
{
    if (xmitq_for(route, error) == NULL)
        return NULL;
    bool held =
        message->deliver_at > route->bus->broker->now && !route->first_hop->profile->honours_delay;
    return held ? find_or_make(route, true, error) : route->xmitq;
}

TransmissionQueue *xmitq_on_engine(const TransmissionQueue *shared, ForeignBus *engine)
{
    TransmissionQueue *xmitq = g_hash_table_lookup(engine->xmitqs, shared->key);
    if (xmitq != NULL)
        return xmitq;
    xmitq = xmitq_new(&(TransmissionQueue){.first_hop = engine,
                                           .target_bus = shared->target_bus,
                                           .target_name = shared->target_name,
                                           .is_topic = shared->is_topic,
                                           .topic = shared->topic,
                                           .options = shared->options},
                      0);
    save(xmitq);
    engine->bus->broker->xmitq_added(xmitq);
    return xmitq;
}

void xmitq_hand_over(TransmissionQueue *xmitq, ForeignBus *engine)
{
    g_hash_table_remove(xmitq->first_hop->xmitqs, xmitq->key);
    g_hash_table_insert(engine->xmitqs, xmitq->key, xmitq);
    xmitq->first_hop = engine;
    save(xmitq);
    engine->bus->broker->generation++;
}

void xmitq_set_doubt(TransmissionQueue *xmitq, XmitqDoubt doubt)
{
    if (xmitq->doubt == doubt)
        return;
    xmitq->doubt = doubt;
    save(xmitq);
}

void xmitq_note_progress(TransmissionQueue *xmitq)
{
    const ForeignBus *cluster = xmitq->first_hop->cluster;
    const TransmissionQueue *shared =
        cluster ? g_hash_table_lookup(cluster->xmitqs, xmitq->key) : NULL;
    if (shared != NULL)
        queue_wake_room_waiters(shared->queue); /* It waits there for room on any engine. */
    xmitq->progress_at = xmitq->first_hop->bus->broker->monotonic;
}

bool xmitq_is_stalled(const TransmissionQueue *xmitq)
{
    return !xmitq->holds_delayed && queue_oldest_age(xmitq->queue) >= STALL_SECONDS &&
           xmitq->first_hop->bus->broker->monotonic - xmitq->progress_at >= STALL_SECONDS * 1000L;
}

static void add_counts(XmitqCounts *counts, const Queue *queue)
{
    counts->expired += queue->expired;
    counts->dead_lettered += queue->dead_lettered;
}

XmitqCounts xmitqs_count(const ForeignBus *first_hop)
{
    XmitqCounts counts = first_hop->retired;
    EACH_VALUE (TransmissionQueue, xmitq, first_hop->xmitqs)
        add_counts(&counts, xmitq->queue);
    for (guint i = 0; i < first_hop->engines->len; i++)
        EACH_VALUE (TransmissionQueue, xmitq, ((ForeignBus *)first_hop->engines->pdata[i])->xmitqs)
            add_counts(&counts, xmitq->queue);
    return counts;
}

bool xmitq_restore(Broker *broker, json_t *record)
{
    TransmissionQueue stored = {0};
    json_int_t id;
    const char *bus_name, *first_hop, *engine = NULL;
    int is_topic, delayed = false, strict_order = false, doubt = DOUBT_LINK;
    if (json_unpack(record, "{sI ss ss ss ss sb s?s s?b s?b s?s s?s s?i}", "id", &id, "bus",
                    &bus_name, "first_hop", &first_hop, "far_bus", &stored.target_bus, "far_name",
                    &stored.target_name, "is_topic", &is_topic, "topic", &stored.topic, "delayed",
                    &delayed, "strict_order", &strict_order, "options", &stored.options, "engine",
                    &engine, "doubt", &doubt) != 0)
        return false;
    Bus *bus = broker_bus(broker, bus_name);
    stored.first_hop = bus ? bus_foreign(bus, first_hop) : NULL;
    if (stored.first_hop == NULL)
        return false;
    const GPtrArray *engines = stored.first_hop->engines;
    for (guint i = 0; engine != NULL && i < engines->len; i++)
        if (g_str_equal(((ForeignBus *)engines->pdata[i])->engine_id, engine))
            stored.first_hop = engines->pdata[i];
    stored.is_topic = is_topic;
    stored.holds_delayed = delayed;
    stored.strict_order = strict_order;
    stored.doubt = delayed || stored.first_hop->engines->len > 0 ? DOUBT_NONE : doubt;
    TransmissionQueue *xmitq = xmitq_new(&stored, (uint64_t)id);

    /* For messages of store format 1, which have no ENVELOPE_EXCEPTION. */
    g_autoptr(Route) route = route_resolve(
        bus, NULL, &(RouteRequest){.role = ROLE_SEND, .address = xmitq->address}, NULL);
    if (route != NULL)
        xmitq->queue->policy.exception_destination = route->policy.exception_destination;
    return true;
}

void xmitq_delete(TransmissionQueue *xmitq)
{
    Broker *broker = xmitq->first_hop->bus->broker;
    ForeignBus *named = xmitq->first_hop->cluster ? xmitq->first_hop->cluster : xmitq->first_hop;
    add_counts(&named->retired, xmitq->queue);
    g_hash_table_remove(xmitq->first_hop->xmitqs, xmitq->key);
    queue_put_record(xmitq->queue, RECORD_XMITQ, NULL);
    queue_delete(xmitq->queue, "its transmission queue was deleted");
    broker->xmitq_count--;
    broker->deletions++;
    g_free(xmitq->target_bus);
    g_free(xmitq->target_name);
    g_free(xmitq->topic);
    g_free(xmitq->options);
    g_free(xmitq->address);
    g_free(xmitq->key);
    g_free(xmitq);
}
