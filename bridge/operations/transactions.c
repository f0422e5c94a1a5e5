/* bridge/operations/transactions.c: lists and resolves the branches of XA transactions. */
#include "bridge/admin/lookup.h"
#include "bridge/admin/stats.h"
#include "bridge/operations/operations.h"
#include "busmodel/transaction/branch.h"

static json_t *branch_row(const AdminCall *call, const Branch *branch)
{
    json_t *row = json_object();
    row_put_number(row, "id", branch->id);
    row_put_text(row, "bus", branch->bus);
    row_put_text(row, "xid", branch->xid);
    row_put_text(row, "state", branch_state_name(branch->state));
    row_put_text(row, "user", branch->user);
    row_put_text(row, "client", branch->client);
    row_put_number(row, "prepared_at", branch->prepared_at);
    row_put_number(row, "age_seconds", branch_age(call->broker, branch));
    row_put_number(row, "sends", branch->sends->len);
    row_put_number(row, "acknowledgements", branch->settlements->len);
    return row;
}

static bool list_branches(AdminCall *call, GError **error)
{
    g_autoptr(GPtrArray) buses = call_buses(call, ROLE_ADMINISTER, error);
    if (!buses)
        return false;
    json_t *rows = json_array();
    for (const GList *node = broker_branches(call->broker)->head; node; node = node->next) {
        const Branch *branch = node->data;
        if ((branch->state == BRANCH_PREPARED || call_flag(call, "all")) &&
            g_ptr_array_find(buses, broker_bus(call->broker, branch->bus), NULL))
            json_array_append_new(rows, branch_row(call, branch));
    }
    return call_answer(call, rows);
}

const Operation transaction_list_operation = {
    .name = "transaction list",
    .summary = "List the XA transactions that are prepared and wait for a decision",
    .traits = OPERATION_CONTENT,
    .parameters = (const Parameter[]){PARAMETER_BUS_FILTER,
                                      {.name = "all",
                                       .type = PARAMETER_FLAG,
                                       .help = "Also those that an operator has decided"},
                                      {0}},
    .columns = (const Column[]){{"id", "ID"},
                                {"bus", "BUS"},
                                {"state", "STATE"},
                                {"user", "USER"},
                                {"age_seconds", "AGE"},
                                {"sends", "SENDS"},
                                {"acknowledgements", "ACKS"},
                                {"xid", "XID"},
                                {0}},
    .run = list_branches,
};

#define PARAMETERS_BRANCH                                                                          \
    PARAMETER_WORD("id", "ID", "The id or the XID from 'transaction list'"), PARAMETER_BUS_FILTER

static Branch *named_branch(const AdminCall *call, GError **error)
{
    g_autoptr(GPtrArray) buses = call_buses(call, ROLE_ADMINISTER, error);
    if (!buses)
        return NULL;
    const char *name = call_text(call, "id");
    guint64 id = 0;
    g_ascii_string_to_unsigned(name, 10, 1, G_MAXUINT64, &id, NULL);

    Branch *found = NULL;
    for (const GList *node = broker_branches(call->broker)->head; node; node = node->next) {
        Branch *branch = node->data;
        if ((branch->id != id && g_ascii_strcasecmp(branch->xid, name) != 0) ||
            !g_ptr_array_find(buses, broker_bus(call->broker, branch->bus), NULL))
            continue;
        if (found) {
            bus_fail(error, BUS_ERROR_INVALID, "several buses have this XID; give --bus or the id");
            return NULL;
        }
        found = branch;
    }
    if (!found)
        bus_fail(error, BUS_ERROR_NOT_FOUND, "no transaction '%s' is in doubt", name);
    return found;
}

/* Adds one to `key` in the row of a queue. `rows` is an object, by queue id. */
static void count_on(const AdminCall *call, json_t *rows, uint64_t id, const char *key)
{
    const Queue *queue = broker_queue(call->broker, id);
    if (!queue)
        return;
    g_autofree char *name = g_strdup_printf("%" PRIu64, id);
    json_t *row = json_object_get(rows, name);
    if (!row) {
        json_object_set_new(rows, name, row = json_object());
        row_put_text(row, "queue", queue->label);
        row_put_number(row, "queue_id", id);
        row_put_number(row, "sends", 0);
        row_put_number(row, "acknowledgements", 0);
    }
    row_put_number(row, key, json_integer_value(json_object_get(row, key)) + 1);
}

static bool show_branch(AdminCall *call, GError **error)
{
    const Branch *branch = named_branch(call, error);
    if (!branch)
        return false;
    json_auto_t *by_id = json_object();
    for (guint i = 0; i < branch->settlements->len; i++)
        count_on(call, by_id, g_array_index(branch->settlements, Settlement, i).ref.queue,
                 "acknowledgements");
    for (guint i = 0; i < branch->sends->len; i++)
        count_on(call, by_id, g_array_index(branch->sends, PreparedSend, i).ref.queue, "sends");

    json_t *row = branch_row(call, branch), *queues = json_array(), *queue;
    const char *id;
    json_object_foreach (by_id, id, queue)
        json_array_append(queues, queue);
    json_object_set_new(row, "queues", queues);
    return call_answer(call, row);
}

const Operation transaction_show_operation = {
    .name = "transaction show",
    .summary = "Show a prepared XA transaction, with the queues that it touches",
    .traits = OPERATION_CONTENT,
    .parameters = (const Parameter[]){PARAMETERS_BRANCH, {0}},
    .run = show_branch,
};

static CallStep commit_branch;

static bool decide(AdminCall *call, bool commit, GError **error)
{
    Branch *branch = named_branch(call, error);
    if (!branch)
        return false;
    BranchState wanted = commit ? BRANCH_HEURISTIC_COMMIT : BRANCH_HEURISTIC_ROLLBACK;
    if (branch->state == wanted)
        return call_answer_summary(call, "Nothing to do: it was decided so already");
    if (branch->state != BRANCH_PREPARED)
        return bus_fail(error, BUS_ERROR_NOT_ALLOWED, "an operator has %s the transaction already",
                        commit ? "rolled back" : "committed");

    guint sends = branch->sends->len, acknowledgements = branch->settlements->len;
    g_autofree char *what = g_strdup_printf(
        "transaction %" PRIu64 " with %u send%s and %u acknowledgement%s", branch->id, sends,
        plural(sends), acknowledgements, plural(acknowledgements));
    if (!call_flag(call, "force"))
        return call_ask(call, sends + acknowledgements,
                        "%s %s, whatever its transaction manager has decided?",
                        commit ? "Commit" : "Roll back", what);
    /* Just after a start, a commit may have to wait for its messages to be read. */
    if (!branch_decide(call->broker, branch, commit, NULL))
        return call_continue_in(call, commit_branch, G_USEC_PER_SEC / 50);
    return call_answer_summary(call, "%s %s (XID %s)", commit ? "Committed" : "Rolled back", what,
                               branch->xid);
}

static bool commit_branch(AdminCall *call, GError **error)
{
    return decide(call, true, error);
}

static bool roll_back_branch(AdminCall *call, GError **error)
{
    return decide(call, false, error);
}

#define DECISION_DETAILS                                                                           \
    "For when its transaction manager cannot recover it. If that returns, it is told of a "        \
    "heuristic decision."

const Operation transaction_commit_operation = {
    .name = "transaction commit",
    .summary = "Commit an XA transaction that is in doubt",
    .details = DECISION_DETAILS,
    .traits = OPERATION_CHANGES | OPERATION_CONFIRMS,
    .parameters = (const Parameter[]){PARAMETERS_BRANCH, PARAMETER_FORCE, {0}},
    .run = commit_branch,
};

const Operation transaction_rollback_operation = {
    .name = "transaction rollback",
    .summary = "Roll back an XA transaction that is in doubt",
    .details = DECISION_DETAILS,
    .traits = OPERATION_CHANGES | OPERATION_CONFIRMS,
    .parameters = (const Parameter[]){PARAMETERS_BRANCH, PARAMETER_FORCE, {0}},
    .run = roll_back_branch,
};

static bool forget_branch(AdminCall *call, GError **error)
{
    const Branch *branch = named_branch(call, error);
    if (!branch)
        return false;
    if (branch->state == BRANCH_PREPARED)
        return bus_fail(error, BUS_ERROR_NOT_ALLOWED,
                        "the transaction is in doubt; commit it or roll it back first");
    uint64_t id = branch->id;
    if (!call_flag(call, "force"))
        return call_ask(call, 0, "Forget the decision on transaction %" PRIu64 "?", id);
    g_autofree char *xid = g_strdup(branch->xid);
    branch_forget(broker_bus(call->broker, branch->bus), NULL, xid, NULL);
    return call_answer_summary(call, "Forgot transaction %" PRIu64 " (XID %s)", id, xid);
}

const Operation transaction_forget_operation = {
    .name = "transaction forget",
    .summary = "Drop the record of an operator's decision",
    .details = "For when its transaction manager will never ask about it.",
    .traits = OPERATION_CHANGES | OPERATION_CONFIRMS,
    .parameters = (const Parameter[]){PARAMETERS_BRANCH, PARAMETER_FORCE, {0}},
    .run = forget_branch,
};
