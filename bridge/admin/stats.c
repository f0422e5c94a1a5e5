#include "bridge/admin/stats.h"
#include "busmodel/routing/subscription.h"

const StatNames STAT_NAMES[STAT_COUNT] = {
    [STAT_DEPTH] = {"depth", "busbridge_queue_depth", "Messages held, those in flight included."},
    [STAT_BYTES] = {"bytes", "busbridge_queue_bytes", "Size of the messages held."},
    [STAT_IN_FLIGHT] = {"in_flight", "busbridge_queue_in_flight",
                        "Messages delivered and not yet settled."},
    [STAT_CONSUMERS] = {"consumers", "busbridge_queue_consumers", "Attached consumers."},
    [STAT_OLDEST_SECONDS] = {"oldest_seconds", "busbridge_queue_oldest_age_seconds",
                             "Age of the oldest message; 0 when empty."},
    [STAT_ENQUEUED] = {"enqueued", "busbridge_queue_enqueued_total", "Messages added."},
    [STAT_DEQUEUED] = {"dequeued", "busbridge_queue_dequeued_total",
                       "Messages consumed or forwarded."},
    [STAT_EXPIRED] = {"expired", "busbridge_queue_expired_total", "Messages that expired."},
    [STAT_DEAD_LETTERED] = {"dead_lettered", "busbridge_queue_dead_lettered_total",
                            "Messages moved to an exception destination."},
};

void stats_add(Stats *stats, const Queue *queue)
{
    uint64_t *values = stats->values, age = MAX(queue_oldest_age(queue), 0);
    values[STAT_DEPTH] += queue_depth(queue) - queue_hidden_count(queue);
    values[STAT_BYTES] += queue->entries.bytes;
    values[STAT_IN_FLIGHT] += queue->taken - queue_hidden_count(queue);
    values[STAT_CONSUMERS] += queue->consumers.length;
    values[STAT_OLDEST_SECONDS] = MAX(values[STAT_OLDEST_SECONDS], age);
    values[STAT_ENQUEUED] += queue->enqueued;
    values[STAT_DEQUEUED] += queue->dequeued;
    values[STAT_EXPIRED] += queue->expired;
    values[STAT_DEAD_LETTERED] += queue->dead_lettered;
    for (int priority = 0; priority < PRIORITY_LEVELS; priority++)
        stats->by_priority[priority] += prioq_level_count(&queue->entries, priority);
    if (queue->hidden != NULL) {
        GHashTableIter at;
        g_hash_table_iter_init(&at, queue->hidden);
        for (Entry *entry; g_hash_table_iter_next(&at, (gpointer *)&entry, NULL);)
            stats->by_priority[entry->priority]--;
    }
}

void stats_add_retired(Stats *stats, const Bus *bus)
{
    stats->values[STAT_ENQUEUED] += bus->retired_enqueued;
    stats->values[STAT_DEQUEUED] += bus->retired_dequeued;
    EACH_VALUE (ForeignBus, foreign, bus->foreign_buses) {
        stats->values[STAT_EXPIRED] += foreign->retired.expired;
        stats->values[STAT_DEAD_LETTERED] += foreign->retired.dead_lettered;
    }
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
    for (Stat stat = 0; stat < STAT_COUNT; stat++)
        row_put_number(row, STAT_NAMES[stat].key, stats->values[stat]);
    if (stats->values[STAT_DEPTH] == 0)
        json_object_set_new(row, STAT_NAMES[STAT_OLDEST_SECONDS].key, json_null());
}

void stats_put_priorities(const Stats *stats, json_t *row)
{
    json_t *depths = json_array();
    for (int priority = 0; priority < PRIORITY_LEVELS; priority++)
        json_array_append_new(depths, json_integer((json_int_t)stats->by_priority[priority]));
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
