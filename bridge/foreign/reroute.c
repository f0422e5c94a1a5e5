#include "bridge/foreign/reroute.h"
#include "busmodel/message/message_edit.h"
#include "busmodel/routing/dead_letter.h"

/* False if it has to wait. */
static bool reroute_entry(TransmissionQueue *xmitq, Entry *entry, RouteCache *cache)
{
    g_autoptr(Message) stored = queue_load(xmitq->queue, entry);
    if (stored == NULL)
        return false;

    g_autoptr(Message) message = message_copy(stored);
    g_autoptr(GError) error = NULL;
    RouteRequest route_request = {
        .role = ROLE_SEND, .address = xmitq->address, .topic = stored->envelope[ENVELOPE_TOPIC]};
    Route *route = route_cached(cache, xmitq->first_hop->bus, NULL, &route_request, NULL, &error);
    if (route != NULL && publish(route, message, &(Publication){.together = true}, &error)) {
        queue_remove(xmitq->queue, entry);
        return true;
    }
    return error->code != BUS_ERROR_FULL &&
           dead_letter_entry(xmitq->queue, entry, NULL, REASON_GENERAL, error->message);
}

static void reroute_xmitq(TransmissionQueue *xmitq)
{
    const Broker *broker = xmitq->first_hop->bus->broker;
    RouteCache cache = {0};
    QueueCursor cursor = {0};
    Entry *entry;

    for (int moved = 0; moved < 4096; moved++)
        if (broker->batch->bytes > (size_t)broker->limits.buffer_memory / 2 ||
            (entry = queue_next(xmitq->queue, &cursor)) == NULL ||
            !reroute_entry(xmitq, entry, &cache))
            break;
    route_cache_clear(&cache);
}

bool reroute_some(ForeignBus *foreign)
{
    g_autoptr(GList) xmitqs = g_hash_table_get_values(foreign->xmitqs);
    for (GList *at = xmitqs; at != NULL; at = at->next) {
        TransmissionQueue *xmitq = at->data;
        reroute_xmitq(xmitq);
        if (queue_depth(xmitq->queue) == 0)
            xmitq_delete(xmitq);
    }
    return g_hash_table_size(foreign->xmitqs) == 0;
}
