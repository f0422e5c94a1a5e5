/* bridge/operations/migration.c: asks every connector what is left, and reports whether the old
 * buses can stop. */
#include "bridge/admin/lookup.h"
#include "bridge/admin/message_view.h"
#include "bridge/foreign/inventory.h"
#include "bridge/operations/operations.h"
#include "busmodel/foreign/engines.h"
#include "busmodel/migration/readiness.h"

enum { INVENTORY_BYTES = 8 << 20 };

/* To one engine. */
typedef struct {
    AdminCall *call;
    char *bus, *old_bus, *engine_id;
    Inventory *pending;
    json_t *answer;
} Question;

static void question_free(gpointer item)
{
    Question *question = item;
    g_clear_pointer(&question->pending, inventory_cancel);
    json_decref(question->answer);
    g_free(question->bus);
    g_free(question->old_bus);
    g_free(question->engine_id);
    g_free(question);
}

static void answer_unseen(Question *question, const char *why)
{
    const char *id = question->engine_id;
    question->answer =
        json_pack("{s[o]}", "unseen",
                  json_sprintf("everything%s%s: %s", id ? " of engine " : "", id ? id : "", why));
}

static bool report(AdminCall *call, GError **error)
{
    const GPtrArray *questions = call->state;
    json_t *result = readiness_new();

    for (guint i = 0; i < questions->len;) {
        const Question *first = questions->pdata[i];
        const Bus *bus = broker_bus(call->broker, first->bus);
        const ForeignBus *old_bus = bus ? bus_foreign(bus, first->old_bus) : NULL;
        json_auto_t *inventories = json_array();
        for (; i < questions->len; i++) {
            const Question *question = questions->pdata[i];
            if (!g_str_equal(question->bus, first->bus) ||
                !g_str_equal(question->old_bus, first->old_bus))
                break;
            json_array_append(inventories, question->answer);
        }
        if (old_bus != NULL)
            readiness_add(result, old_bus, inventories);
    }
    return call_answer(call, result);
}

static void report_if_answered(AdminCall *call)
{
    const GPtrArray *questions = call->state;
    for (guint i = 0; i < questions->len; i++)
        if (((Question *)questions->pdata[i])->pending != NULL)
            return;
    call_continue(call, report);
}

static void on_inventory(void *context, const Message *answer, const char *failure)
{
    Question *question = context;
    json_auto_t *body = answer ? message_view_body(answer, INVENTORY_BYTES, false) : NULL;
    json_t *content = json_object_get(body, "content");

    question->pending = NULL;
    if (json_is_object(content) && !json_is_true(json_object_get(body, "truncated")))
        question->answer = json_incref(content);
    else
        answer_unseen(question, failure ? failure : "the connector's answer is too large");
    report_if_answered(question->call);
}

static void ask(AdminCall *call, ForeignBus *engine)
{
    g_autoptr(GError) error = NULL;
    Question *question = g_new(Question, 1);

    *question = (Question){.call = call,
                           .bus = g_strdup(engine->bus->name),
                           .old_bus = g_strdup(engine->name),
                           .engine_id = engine->cluster ? g_strdup(engine->engine_id) : NULL};
    g_ptr_array_add(call->state, question);
    question->pending = inventory_ask(engine, on_inventory, question, &error);
    if (question->pending == NULL)
        answer_unseen(question, error->message);
}

static bool run_status(AdminCall *call, GError **error)
{
    g_autoptr(GPtrArray) buses = call_buses(call, ROLE_CONNECT, error);
    if (buses == NULL)
        return false;
    call->state = g_ptr_array_new_with_free_func(question_free);
    call->free_state = (GDestroyNotify)g_ptr_array_unref;

    for (guint i = 0; i < buses->len; i++) {
        g_autoptr(GPtrArray) foreign_buses =
            values_by_name(((Bus *)buses->pdata[i])->foreign_buses);
        for (guint j = 0; j < foreign_buses->len; j++) {
            const ForeignBus *foreign = foreign_buses->pdata[j];
            if (!foreign->profile->connector || foreign->mode != FOREIGN_INBOUND)
                continue;
            for (guint k = 0; k < engine_count(foreign); k++)
                if (!engine_at(foreign, k)->forgotten)
                    ask(call, engine_at(foreign, k));
        }
    }
    if (((GPtrArray *)call->state)->len == 0)
        return bus_fail(error, BUS_ERROR_NOT_FOUND,
                        "there is no old bus to ask: no foreign bus has kind jms");
    report_if_answered(call);
    return true;
}

const Operation migration_status_operation = {
    .name = "migration status",
    .summary = "Show where each destination lives, and whether the old bus can stop",
    .details =
        "It asks the JMS connector what is left on the old bus. It exits with 0 only if that\n"
        "is safe to stop, and otherwise with 1.",
    .traits = OPERATION_LIVE,
    .parameters = (const Parameter[]){PARAMETER_BUS_FILTER, {0}},
    .run = run_status,
};
