#include "busmodel/migration/readiness.h"
#include "busmodel/base/text.h"
#include "busmodel/foreign/engines.h"
#include "busmodel/migration/move.h"
#include "busmodel/routing/subscription.h"
#include "busmodel/routing/transmission_queue.h"

typedef struct {
    json_t *report;
    const ForeignBus *old_bus;
    GTree *rows; /* By kind of name, and name. */
} Survey;

json_t *readiness_new(void)
{
    return json_pack("{sb s[] s[] si s[]}", "safe", true, "reasons", "unseen", "open_requests", 0,
                     "destinations");
}

G_GNUC_PRINTF(3, 4)
static void find_unsafe(Survey *survey, const char *list, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    json_array_append_new(json_object_get(survey->report, list), json_vsprintf(format, values));
    va_end(values);
    json_object_set_new(survey->report, "safe", json_false());
}

static json_int_t number_in(const json_t *row, const char *key)
{
    return json_integer_value(json_object_get(row, key));
}

static const char *text_in(const json_t *row, const char *key)
{
    const char *text = json_string_value(json_object_get(row, key));
    return text ? text : "";
}

static void add_number(json_t *row, const char *key, uint64_t more)
{
    uint64_t sum = (uint64_t)number_in(row, key) + more;
    json_object_set_new(row, key, json_integer((json_int_t)sum));
}

/* Finds or makes it. Subscriptions have names of their own; all other kinds share theirs. */
static json_t *row_for(Survey *survey, const char *kind, const char *name, const char *phase)
{
    char *key = g_strconcat(g_str_equal(kind, "subscription") ? "s" : "d", name, NULL);
    json_t *row = g_tree_lookup(survey->rows, key);
    if (row == NULL)
        row = json_pack("{ss ss ss ss ss si si sn sn sn sn}", "bus", survey->old_bus->bus->name,
                        "old_bus", survey->old_bus->name, "name", name, "kind", kind, "phase",
                        phase, "depth", 0, "in_transit", 0, "old_depth", "delayed", "old_consumers",
                        "waits_for");
    g_tree_insert(survey->rows, key, row);
    return row;
}

static void add_move(Survey *survey, const Move *move, const Queue *queue)
{
    const Subscription *subscription = queue->subscription;
    g_autofree char *name = subscription
                                ? g_strconcat(subscription->client, "##", subscription->name, NULL)
                                : g_strdup(queue->destination->name);
    json_t *row = row_for(survey, subscription ? "subscription" : "queue", name,
                          move_phase_name(move->phase));
    g_autofree char *wait = move_describe_wait(move);

    add_number(row, "depth", queue_depth(queue));
    if (move->routing.held != NULL)
        add_number(row, move->phase == MOVE_HERE ? "depth" : "in_transit",
                   queue_depth(move->routing.held));
    if (wait != NULL)
        json_object_set_new(row, "waits_for", json_string(wait));
}

static void add_own_side(Survey *survey)
{
    const ForeignBus *old_bus = survey->old_bus;

    for (const GList *node = broker_moves(old_bus->bus->broker)->head; node; node = node->next) {
        const Move *move = node->data;
        const Queue *queue = broker_queue(move->broker, move->id);
        if (queue && queue->bus == old_bus->bus && !move->ended &&
            g_str_equal(move->routing.old_bus, old_bus->name))
            add_move(survey, move, queue);
    }
    EACH_VALUE (Destination, destination, old_bus->bus->destinations) {
        if (g_strcmp0(destination->shared_with, old_bus->name) == 0)
            row_for(survey, "topic-space", destination->name, "shared");
        if (g_strcmp0(definition_text(destination->definition, "target_bus"), old_bus->name) == 0)
            row_for(survey, "alias", destination->name, "away");
    }
    g_autoptr(GPtrArray) xmitqs = engines_xmitqs(old_bus);
    for (guint i = 0; i < xmitqs->len; i++) {
        const TransmissionQueue *xmitq = xmitqs->pdata[i];
        if (queue_depth(xmitq->queue) > 0)
            add_number(row_for(survey, xmitq->is_topic ? "topic-space" : "queue",
                               xmitq->target_name, "old-only"),
                       "in_transit", queue_depth(xmitq->queue));
    }
}

static void add_old_queue(Survey *survey, const json_t *queue)
{
    static const char *const FIGURES[][2] = {
        {"depth", "old_depth"}, {"delayed", "delayed"}, {"consumers", "old_consumers"}};
    const char *name = text_in(queue, "name");
    g_autofree char *key = g_strconcat("d", name, NULL);

    if (g_tree_lookup(survey->rows, key) == NULL && number_in(queue, "depth") == 0 &&
        number_in(queue, "consumers") == 0)
        return;
    json_t *row = row_for(survey, "queue", name, "old-only");
    for (size_t i = 0; i < G_N_ELEMENTS(FIGURES); i++)
        if (json_is_integer(json_object_get(queue, FIGURES[i][0])))
            add_number(row, FIGURES[i][1], number_in(queue, FIGURES[i][0]));
}

/* One that the connector pulls from, and that was not moved, is the connector's own. */
static void add_old_subscription(Survey *survey, const json_t *subscription)
{
    const char *name = text_in(subscription, "name");
    g_autofree char *key = g_strconcat("s", name, NULL);
    bool own = json_is_true(json_object_get(subscription, "pulled")) &&
               g_tree_lookup(survey->rows, key) == NULL;
    json_t *row =
        own ? row_for(survey, "topic-space", text_in(subscription, "topic_space"), "old-only")
            : row_for(survey, "subscription", name, "old-only");
    add_number(row, "old_depth", number_in(subscription, "depth"));
}

static void add_inventory(Survey *survey, const json_t *inventory)
{
    const char *name = survey->old_bus->name;
    json_int_t requests = number_in(inventory, "open_requests");
    json_int_t prepared = number_in(inventory, "prepared_transactions");
    size_t i;
    json_t *item;

    json_array_foreach (json_object_get(inventory, "queues"), i, item)
        add_old_queue(survey, item);
    json_array_foreach (json_object_get(inventory, "subscriptions"), i, item)
        add_old_subscription(survey, item);
    json_array_foreach (json_object_get(inventory, "unseen"), i, item)
        if (json_is_string(item))
            find_unsafe(survey, "unseen", "on '%s': %s", name, json_string_value(item));
    add_number(survey->report, "open_requests", requests);
    if (requests > 0)
        find_unsafe(survey, "reasons", "'%s' has %lld open request%s", name, requests,
                    plural(requests));
    if (prepared > 0)
        find_unsafe(survey, "reasons", "'%s' has %lld prepared transaction%s", name, prepared,
                    plural(prepared));
}

static gboolean judge_row(gpointer key, gpointer value, gpointer context)
{
    Survey *survey = context;
    json_t *row = value;
    const char *kind = text_in(row, "kind"), *phase = text_in(row, "phase");
    const char *old_bus = survey->old_bus->name;
    g_autofree char *subject = g_strdup_printf(
        "%s '%s'", g_str_equal(kind, "topic-space") ? "topic space" : kind, text_in(row, "name"));
    json_int_t left = number_in(row, "old_depth"), delayed = number_in(row, "delayed");
    json_int_t consumers = number_in(row, "old_consumers"), moving = number_in(row, "in_transit");
    g_autofree char *of_them = delayed ? g_strdup_printf(", %lld of them delayed", delayed) : NULL;

    json_array_append_new(json_object_get(survey->report, "destinations"), row);
    if (*text_in(row, "waits_for"))
        find_unsafe(survey, "reasons", "%s is %s, and waits for %s", subject, phase,
                    text_in(row, "waits_for"));
    else if (g_str_equal(phase, "away") || g_str_equal(phase, "split"))
        find_unsafe(survey, "reasons", "%s still sends to '%s'", subject, old_bus);
    else if (g_str_equal(phase, "old-only") && g_str_equal(kind, "subscription"))
        find_unsafe(survey, "reasons", "%s exists only on '%s'", subject, old_bus);
    /* The subscribers on this side have what a shared topic space is still sending. */
    if (moving > 0 && !g_str_equal(phase, "shared"))
        find_unsafe(survey, "reasons", "%s has %lld message%s in transit", subject, moving,
                    plural(moving));
    if (left > 0)
        find_unsafe(survey, "reasons", "%s has %lld message%s on '%s'%s", subject, left,
                    plural(left), old_bus, of_them ? of_them : "");
    if (consumers > 0)
        find_unsafe(survey, "reasons", "%s has %lld consumer%s on '%s'", subject, consumers,
                    plural(consumers), old_bus);
    return FALSE;
}

static int compare_keys(gconstpointer a, gconstpointer b, gpointer unused)
{
    return strcmp(a, b);
}

void readiness_add(json_t *report, const ForeignBus *old_bus, const json_t *inventories)
{
    g_autoptr(GTree) rows = g_tree_new_full(compare_keys, NULL, g_free, NULL);
    Survey survey = {report, old_bus, rows};
    size_t i;
    json_t *inventory;

    add_own_side(&survey);
    json_array_foreach (inventories, i, inventory)
        add_inventory(&survey, inventory);
    g_tree_foreach(rows, judge_row, &survey);
}
