#include "bridge/admin/stats.h"
#include "busmodel/routing/subscription.h"

void stats_add(Stats *stats, const Queue *queue)
{
    stats->depth += queue_depth(queue);
    stats->in_flight += queue->taken;
    stats->consumers += queue->consumers.length;
    stats->enqueued += queue->enqueued;
    stats->dequeued += queue->dequeued;
    stats->expired += queue->expired;
    stats->dead_lettered += queue->dead_lettered;
    stats->oldest_seconds = MAX(stats->oldest_seconds, queue_oldest_age(queue));
    for (int level = 0; level < PRIORITY_LEVELS; level++)
        stats->by_priority[level] += prioq_level_count(&queue->entries, level);
}

Stats stats_of_destination(const Destination *destination)
{
    Stats stats = {0};
    if (destination->queue)
        stats_add(&stats, destination->queue);
    for (GList *node = destination->subscriptions.head; node; node = node->next)
        stats_add(&stats, OWNER_OF(node, Subscription, space_node)->queue);
    return stats;
}

void stats_put(const Stats *stats, json_t *row)
{
    row_put_number(row, "depth", stats->depth);
    row_put_number(row, "in_flight", stats->in_flight);
    row_put_number(row, "consumers", stats->consumers);
    json_object_set_new(row, "oldest_seconds",
                        stats->depth ? json_integer(stats->oldest_seconds) : json_null());
    row_put_number(row, "enqueued", stats->enqueued);
    row_put_number(row, "dequeued", stats->dequeued);
    row_put_number(row, "expired", stats->expired);
    row_put_number(row, "dead_lettered", stats->dead_lettered);
}

void stats_put_priorities(const Stats *stats, json_t *row)
{
    json_t *depths = json_array();
    for (int level = 0; level < PRIORITY_LEVELS; level++)
        json_array_append_new(depths, json_integer((json_int_t)stats->by_priority[level]));
    json_object_set_new(row, "depth_by_priority", depths);
}

void row_put_number(json_t *row, const char *key, uint64_t number)
{
    json_object_set_new_nocheck(row, key, json_integer((json_int_t)number));
}

void row_put_text(json_t *row, const char *key, const char *text)
{
    g_autofree char *valid = text ? g_utf8_make_valid(text, -1) : NULL;
    json_object_set_new_nocheck(row, key, valid ? json_string_nocheck(valid) : json_null());
}

void row_put_origin(json_t *row, const Definition *definition)
{
    static const char *const names[] = {
        [ORIGIN_FILE] = "file", [ORIGIN_CLI] = "cli", [ORIGIN_SYSTEM] = "system"};
    row_put_text(row, "origin", definition ? names[definition->origin] : "temporary");
    json_object_set_new(row, "orphaned", json_boolean(definition && definition->orphaned));
}
