/* bridge/operations/message_reasons.c: counts dead letters by why and where they failed. */
#include "bridge/admin/message_view.h"
#include "bridge/admin/scan.h"
#include "bridge/admin/stats.h"
#include "bridge/operations/operations.h"
#include "busmodel/routing/dead_letter.h"

enum { GROUPS_MAX = 1000 };

static const struct {
    const char *key, *property;
} GROUPED_BY[] = {
    {"reason", EXCEPTION_PROPERTY_PREFIX "Message"},
    {"origin", EXCEPTION_PROPERTY_PREFIX "ProblemDestination"},
    {"subscription", EXCEPTION_PROPERTY_PREFIX "ProblemSubscription"},
};

/* The selector that takes this message's group and nothing else; NULL if none can. */
static char *selector_for(const Message *message)
{
    g_autoptr(GString) selector = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(GROUPED_BY); i++) {
        WireValue value = message_lookup(message, SECTION_APPLICATION, GROUPED_BY[i].property);
        const char *text = (const char *)value.content.data;
        g_string_append_printf(selector, "%s%s", i ? " AND " : "", GROUPED_BY[i].property);
        if (value.type == WIRE_NULL) {
            g_string_append(selector, " IS NULL");
        } else if (wire_is_text(&value) && g_utf8_validate_len(text, value.content.size, NULL)) {
            g_autoptr(GString) literal = g_string_new_len(text, (gssize)value.content.size);
            g_string_replace(literal, "'", "''", 0);
            g_string_append_printf(selector, " = '%s'", literal->str);
        } else {
            return NULL;
        }
    }
    return g_strdup(selector->str);
}

/* The scan's data is the groups by selector. What fits none is counted under the empty text. */
static bool count_one(Scan *scan, Queue *queue, Entry *entry, Message *message, GError **error)
{
    json_t *groups = scan->data;
    g_autofree char *selector = selector_for(message);
    if (selector &&
        (strlen(selector) > (size_t)broker_limits(scan->call->broker)->selector_length ||
         (json_object_size(groups) >= GROUPS_MAX && !json_object_get(groups, selector))))
        g_clear_pointer(&selector, g_free);

    json_t *group = json_object_get(groups, selector ? selector : "");
    if (group == NULL) {
        group = json_pack("{si ss?}", "messages", 0, "selector", selector);
        for (size_t i = 0; i < G_N_ELEMENTS(GROUPED_BY); i++)
            json_object_set_new(group, GROUPED_BY[i].key,
                                selector
                                    ? message_view_value(message_lookup(
                                          message, SECTION_APPLICATION, GROUPED_BY[i].property))
                                    : json_null());
        json_object_set_new(groups, selector ? selector : "", group);
    }
    json_t *count = json_object_get(group, "messages");
    json_integer_set(count, json_integer_value(count) + 1);
    return true;
}

static bool finish_count(AdminCall *call, GError **error)
{
    const Scan *scan = call->state;
    json_t *rows = json_array(), *group;
    const char *selector;
    json_object_foreach (scan->data, selector, group)
        json_array_append(rows, group);
    return call_answer(call, rows);
}

static bool count_reasons(AdminCall *call, GError **error)
{
    static const ScanCalls calls = {
        .needs_message = true, .visit = count_one, .finish = finish_count};
    Scan *scan = scan_of_target(call, ROLE_BROWSE, SYSTEM_EXCEPTION_DESTINATION, error);
    if (!scan)
        return false;
    scan->data = json_object();
    scan->free_data = (GDestroyNotify)json_delete;
    return scan_start(scan, &calls);
}

const Operation message_reasons_operation = {
    .name = "message reasons",
    .summary = "Count dead letters by reason and origin",
    .details = "QUEUE defaults to " SYSTEM_EXCEPTION_DESTINATION ". With --json, each row has the\n"
               "selector by which 'message replay' takes that group.",
    .traits = OPERATION_CONTENT,
    .parameters = (const Parameter[]){PARAMETERS_TARGET, {0}},
    .columns = (const Column[]){{"messages", "MESSAGES"},
                                {"origin", "ORIGIN"},
                                {"subscription", "SUBSCRIPTION"},
                                {"reason", "REASON"},
                                {0}},
    .run = count_reasons,
};
