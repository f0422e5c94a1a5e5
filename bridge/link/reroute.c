#include "bridge/link/reroute.h"
#include "busmodel/dead_letter.h"
#include "busmodel/message_edit.h"

/* False if it has to wait. */
static bool reroute_entry(Lane *lane, Entry *entry, RouteCache *cache)
{
    g_autoptr(Message) stored = queue_load(lane->queue, entry);
    if (stored == NULL)
        return false;

    g_autoptr(Message) message = message_copy(stored);
    g_autoptr(GError) error = NULL;
    Clues clues = {.role = ROLE_SEND, .address = lane->address, .topic = stored->notes[NOTE_TOPIC]};
    Route *route = route_cached(cache, lane->first_hop->bus, NULL, &clues, NULL, &error);
    if (route != NULL && publish(route, message, &(Publication){.together = true}, &error)) {
        queue_remove(lane->queue, entry);
        return true;
    }
    return error->code != BUS_ERROR_FULL &&
           dead_letter_entry(lane->queue, entry, NULL, REASON_GENERAL, error->message);
}

static void reroute_lane(Lane *lane)
{
    const Broker *broker = lane->first_hop->bus->broker;
    RouteCache cache = {0};
    QueueCursor cursor = {0};
    Entry *entry;

    for (int moved = 0; moved < 4096; moved++)
        if (broker->batch->bytes > (size_t)broker->limits.buffer_memory / 2 ||
            (entry = queue_next(lane->queue, &cursor)) == NULL ||
            !reroute_entry(lane, entry, &cache))
            break;
    route_cache_clear(&cache);
}

bool reroute_some(ForeignBus *foreign)
{
    g_autoptr(GList) lanes = g_hash_table_get_values(foreign->lanes);
    for (GList *at = lanes; at != NULL; at = at->next) {
        Lane *lane = at->data;
        reroute_lane(lane);
        if (queue_depth(lane->queue) == 0)
            lane_delete(lane);
    }
    return g_hash_table_size(foreign->lanes) == 0;
}
