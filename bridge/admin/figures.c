#include "bridge/admin/figures.h"
#include "busmodel/subscription.h"

void figures_add(Figures *figures, const Queue *queue)
{
    figures->depth += queue_depth(queue);
    figures->in_flight += queue->taken;
    figures->consumers += queue->consumers.length;
    figures->enqueued += queue->enqueued;
    figures->dequeued += queue->dequeued;
    figures->expired += queue->expired;
    figures->dead_lettered += queue->dead_lettered;
    figures->oldest_seconds = MAX(figures->oldest_seconds, queue_oldest_age(queue));
    for (int level = 0; level < PRIORITY_LEVELS; level++)
        figures->by_priority[level] += prioq_level_count(&queue->entries, level);
}

Figures figures_of_destination(const Destination *destination)
{
    Figures figures = {0};
    if (destination->queue)
        figures_add(&figures, destination->queue);
    for (GList *link = destination->subscriptions.head; link; link = link->next)
        figures_add(&figures, OWNER_OF(link, Subscription, space_link)->queue);
    return figures;
}

void figures_put(const Figures *figures, json_t *row)
{
    row_put_number(row, "depth", figures->depth);
    row_put_number(row, "in_flight", figures->in_flight);
    row_put_number(row, "consumers", figures->consumers);
    json_object_set_new(row, "oldest_seconds",
                        figures->depth ? json_integer(figures->oldest_seconds) : json_null());
    row_put_number(row, "enqueued", figures->enqueued);
    row_put_number(row, "dequeued", figures->dequeued);
    row_put_number(row, "expired", figures->expired);
    row_put_number(row, "dead_lettered", figures->dead_lettered);
}

void figures_put_priorities(const Figures *figures, json_t *row)
{
    json_t *depths = json_array();
    for (int level = 0; level < PRIORITY_LEVELS; level++)
        json_array_append_new(depths, json_integer((json_int_t)figures->by_priority[level]));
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
