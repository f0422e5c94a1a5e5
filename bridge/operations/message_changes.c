/* bridge/operations/message_changes.c: purges, deletes, moves and replays waiting messages. Each
 * message leaves and arrives in one commit. */
#include "bridge/admin/publish.h"
#include "bridge/admin/scan.h"
#include "bridge/admin/stats.h"
#include "bridge/foreign/describe.h"
#include "bridge/operations/operations.h"
#include "busmodel/queue/transfer.h"
#include "busmodel/routing/dead_letter.h"
#include "busmodel/routing/transmission_queue.h"

typedef struct {
    const char *ask, *did; /* The verb, as a question and as a report. */
    Route *route;          /* Of a move, for this slice. */
    uint64_t refused;      /* Messages that were passed over. */
    char *first_refusal;
} Change;

static void change_free(void *data)
{
    Change *change = data;
    g_clear_pointer(&change->route, route_free);
    g_free(change->first_refusal);
    g_free(change);
}

static char *describe(const Scan *scan, const char *verb, uint64_t count)
{
    const char *to = call_text(scan->call, "to");
    return g_strdup_printf("%s %" PRIu64 " message%s from %s%s%s%s", verb, count, plural(count),
                           scan->label, to ? " to '" : "", to ? to : "", to ? "'" : "");
}

static bool finish_count(AdminCall *call, GError **error)
{
    const Scan *scan = call->state;
    g_autofree char *question = describe(scan, ((Change *)scan->data)->ask, scan->visited);
    call_ask(call, scan->visited, "%s?", question);
    row_put_number(call->result, "before", scan->before);
    return true;
}

static bool finish_change(AdminCall *call, GError **error)
{
    const Scan *scan = call->state;
    const Change *change = scan->data;
    uint64_t done = scan->visited - change->refused;
    g_autofree char *summary = describe(scan, change->did, done);

    if (change->refused)
        return bus_fail(error, BUS_ERROR_NOT_ALLOWED,
                        "%c%s %" PRIu64 " and left %" PRIu64 " on %s, the first because: %s",
                        g_ascii_tolower(*change->did), change->did + 1, done, change->refused,
                        scan->label, change->first_refusal);
    if (scan->ids && done + scan->in_flight == 0)
        return bus_fail(error, BUS_ERROR_NOT_FOUND, "no such message on %s", scan->label);
    if (scan->in_flight)
        call_answer_summary(call, "%s; left %" PRIu64 " in flight to consumers", summary,
                            scan->in_flight);
    else
        call_answer_summary(call, "%s", summary);
    row_put_number(call->result, "messages", done);
    row_put_number(call->result, "skipped", scan->in_flight);
    return true;
}

/* Without "force" it only counts. */
static bool start_change(Scan *scan, const char *ask, const char *did, const ScanCalls *calls)
{
    static const ScanCalls counting = {.skips_taken = true, .finish = finish_count};
    scan->data = g_memdup2(&(Change){.ask = ask, .did = did}, sizeof(Change));
    scan->free_data = change_free;
    return scan_start(scan, call_flag(scan->call, "force") ? calls : &counting);
}

static const ScanCalls REMOVING = {
    .skips_taken = true, .visit = scan_remove, .finish = finish_change};

static bool purge_destination(AdminCall *call, GError **error)
{
    const Bus *bus = call_bus(call, ROLE_ADMINISTER, error);
    const Destination *destination =
        bus ? lookup_destination(bus, call_text(call, "name"), error) : NULL;
    if (!destination)
        return false;
    if (destination->kind == DEFINITION_ALIAS)
        return bus_fail(error, BUS_ERROR_INVALID,
                        "'%s' is an alias and holds no messages; its target is '%s'",
                        destination->name, definition_text(destination->definition, "target"));

    g_autofree char *label =
        g_strdup_printf("%s '%s'", definition_kind_name(destination->kind), destination->name);
    Scan *scan = scan_new(call, label, error);
    if (!scan)
        return false;
    scan_add_destination(scan, destination);
    return start_change(scan, "Purge", "Purged", &REMOVING);
}

#define CHANGE_TRAITS (OPERATION_CHANGES | OPERATION_CONFIRMS)
#define PARAMETERS_CHANGE                                                                          \
    PARAMETERS_TARGET, PARAMETERS_FILTER, PARAMETER_LIMIT, PARAMETER_FORCE, PARAMETER_BEFORE

const Operation destination_purge_operation = {
    .name = "destination purge",
    .summary = "Delete the messages on a queue, or on a topic space's subscriptions",
    .details = "Messages in flight to consumers stay, as do those that arrive meanwhile.",
    .traits = CHANGE_TRAITS,
    .parameters = (const Parameter[]){PARAMETER_WORD("name", "NAME", "The destination"),
                                      PARAMETER_BUS,
                                      PARAMETER_FORCE,
                                      PARAMETER_BEFORE,
                                      {0}},
    .run = purge_destination,
};

static bool delete_messages(AdminCall *call, GError **error)
{
    Scan *scan = scan_of_target(call, ROLE_ADMINISTER, NULL, error);
    return scan && start_change(scan, "Delete", "Deleted", &REMOVING);
}

const Operation message_delete_operation = {
    .name = "message delete",
    .summary = "Delete waiting messages",
    .details = "With no --id, --selector or --limit, it deletes all that are not in flight.",
    .traits = CHANGE_TRAITS,
    .parameters = (const Parameter[]){PARAMETERS_CHANGE, {0}},
    .run = delete_messages,
};

static Route *move_route(const Scan *scan, GError **error)
{
    Bus *bus = lookup_bus(scan->call, "bus", error);
    g_autoptr(Route) route =
        bus ? admin_publish_route(scan->call, bus, call_text(scan->call, "to"), error) : NULL;
    const Queue *target = route && route->destination ? route->destination->queue : NULL;

    for (guint i = 0; target && i < scan->queues->len; i++) {
        if (g_array_index(scan->queues, uint64_t, i) == target->id) {
            bus_fail(error, BUS_ERROR_INVALID, "the messages are on %s already", target->label);
            return NULL;
        }
    }
    return g_steal_pointer(&route);
}

static bool prepare_move(Scan *scan, GError **error)
{
    Change *change = scan->data;
    g_clear_pointer(&change->route, route_free);
    change->route = move_route(scan, error);
    return change->route != NULL;
}

/* The copy starts a new journey, which may pass buses that it has been to. */
static bool send_afresh(void *context, Message *copy, GError **error)
{
    Route *route = context;
    copy->arrived = broker_now(route->bus->broker);
    message_envelope_set(copy, ENVELOPE_TOPIC, NULL);
    message_envelope_set(copy, ENVELOPE_VIA, NULL);
    message_envelope_set(copy, ENVELOPE_SEEN, NULL);
    message_envelope_set(copy, ENVELOPE_REROUTED, NULL);
    return admin_publish(route, copy, error);
}

static bool pass_over(Change *change, const char *why)
{
    if (change->refused++ == 0)
        change->first_refusal = g_strdup(why);
    return true;
}

static bool move_one(Scan *scan, Queue *queue, Entry *entry, Message *message, GError **error)
{
    if (message_hides_damage(message))
        return pass_over(scan->data, "the message is damaged in the store");
    if (queue->xmitq && link_may_have_delivered(queue->xmitq) && !call_flag(scan->call, "in_doubt"))
        return pass_over(scan->data,
                         "the foreign bus may have it already, as the link ended with messages "
                         "unconfirmed; let it connect, or move them anyway with --in-doubt");
    return transfer_entry(queue, entry, message, send_afresh, ((Change *)scan->data)->route, error);
}

static bool move_messages(AdminCall *call, GError **error)
{
    static const ScanCalls calls = {.needs_message = true,
                                    .skips_taken = true,
                                    .prepare = prepare_move,
                                    .visit = move_one,
                                    .finish = finish_change};
    Scan *scan = scan_of_target(call, ROLE_ADMINISTER, NULL, error);
    g_autoptr(Route) route = scan ? move_route(scan, error) : NULL;
    return route && start_change(scan, "Move", "Moved", &calls);
}

const Operation message_move_operation = {
    .name = "message move",
    .summary = "Move waiting messages to another address",
    .details = "They keep their priority, order and bytes. It stops at the first message that the\n"
               "target refuses, which stays where it was. A damaged message stays too.",
    .traits = CHANGE_TRAITS,
    .parameters = (const Parameter[]){{.name = "to",
                                       .placeholder = "ADDRESS",
                                       .required = true,
                                       .help = "A queue or topic, on any bus"},
                                      {.name = "in_doubt",
                                       .type = PARAMETER_FLAG,
                                       .help = "Also those that a broken link may have delivered"},
                                      PARAMETERS_CHANGE,
                                      {0}},
    .run = move_messages,
};

static bool replay_one(Scan *scan, Queue *queue, Entry *entry, Message *message, GError **error)
{
    g_autoptr(GError) refusal = NULL;
    if (dead_letter_replay(queue, entry, &refusal))
        return true;
    if (refusal->code != BUS_ERROR_PENDING)
        return pass_over(scan->data, refusal->message);
    g_propagate_error(error, g_steal_pointer(&refusal));
    return false;
}

static bool replay_messages(AdminCall *call, GError **error)
{
    static const ScanCalls calls = {
        .needs_message = true, .skips_taken = true, .visit = replay_one, .finish = finish_change};
    Scan *scan = scan_of_target(call, ROLE_ADMINISTER, SYSTEM_EXCEPTION_DESTINATION, error);
    return scan && start_change(scan, "Replay", "Replayed", &calls);
}

const Operation message_replay_operation = {
    .name = "message replay",
    .summary = "Return dead letters to where they failed",
    .details = "QUEUE defaults to " SYSTEM_EXCEPTION_DESTINATION ". A message that cannot go\n"
               "back stays, and the command then exits with 2 after trying the rest.",
    .traits = CHANGE_TRAITS,
    .parameters = (const Parameter[]){PARAMETERS_CHANGE, {0}},
    .run = replay_messages,
};
