#include "busmodel/transaction/branch_record.h"

static const char *const STATES[] = {"prepared", "heuristic-commit", "heuristic-rollback"};

const char *branch_state_name(BranchState state)
{
    return STATES[state];
}

/* The record lists each entry as [queue, entry, priority]. */
static void append_ref(json_t *list, EntryRef ref)
{
    json_array_append_new(
        list, json_pack("[IIi]", (json_int_t)ref.queue, (json_int_t)ref.entry, ref.priority));
}

static bool read_ref(json_t *item, EntryRef *ref)
{
    json_int_t queue = 0, entry = 0;
    bool sound = json_unpack(item, "[IIi]", &queue, &entry, &ref->priority) == 0;
    ref->queue = (uint64_t)queue;
    ref->entry = (uint64_t)entry;
    return sound && ref->priority >= 0 && ref->priority < PRIORITY_LEVELS;
}

/* Other outcomes than these two return the entry whatever the decision, as a restart does. */
json_t *branch_to_json(const Branch *branch)
{
    json_t *sends = json_array(), *accepted = json_array(), *rejected = json_array();
    for (guint i = 0; i < branch->sends->len; i++)
        append_ref(sends, g_array_index(branch->sends, PreparedSend, i).ref);
    for (guint i = 0; i < branch->settlements->len; i++) {
        const Settlement *settlement = &g_array_index(branch->settlements, Settlement, i);
        if (settlement->outcome == OUTCOME_ACCEPTED || settlement->outcome == OUTCOME_REJECTED)
            append_ref(settlement->outcome == OUTCOME_ACCEPTED ? accepted : rejected,
                       settlement->ref);
    }
    return json_pack("{sI ss ss ss* ss* ss sI so so so}", "id", (json_int_t)branch->id, "bus",
                     branch->bus, "xid", branch->xid, "user", branch->user, "client",
                     branch->client, "state", STATES[branch->state], "prepared_at",
                     (json_int_t)branch->prepared_at, "sends", sends, "accepted", accepted,
                     "rejected", rejected);
}

static bool restore_settlements(Branch *branch, json_t *list, Outcome outcome)
{
    Settlement settlement = {.outcome = outcome, .overrides = POLICY_UNSET};
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!read_ref(json_array_get(list, i), &settlement.ref))
            return false;
        g_array_append_val(branch->settlements, settlement);
    }
    return true;
}

bool branch_read_work(Branch *branch, json_t *record)
{
    json_int_t id, prepared_at;
    const char *state;
    json_t *sends, *accepted, *rejected;
    if (json_unpack(record, "{sI ss sI so so so}", "id", &id, "state", &state, "prepared_at",
                    &prepared_at, "sends", &sends, "accepted", &accepted, "rejected",
                    &rejected) != 0)
        return false;
    branch->id = (uint64_t)id;
    branch->prepared_at = prepared_at;
    while (strcmp(STATES[branch->state], state) != 0)
        if (branch->state++ == BRANCH_HEURISTIC_ROLLBACK)
            return false;
    for (size_t i = 0; i < json_array_size(sends); i++) {
        PreparedSend send = {0};
        if (!read_ref(json_array_get(sends, i), &send.ref))
            return false;
        g_array_append_val(branch->sends, send);
    }
    return restore_settlements(branch, accepted, OUTCOME_ACCEPTED) &&
           restore_settlements(branch, rejected, OUTCOME_REJECTED);
}
