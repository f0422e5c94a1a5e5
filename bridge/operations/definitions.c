/* bridge/operations/definitions.c: creates, updates and deletes buses and destinations. */
#include "bridge/admin/scan.h"
#include "bridge/admin/stats.h"
#include "bridge/operations/operations.h"

#define FILE_NOTE                                                                                  \
    "the configuration file defines it, so the next start or 'config apply' undoes this; change "  \
    "the file too"

static char *describe(const Definition *definition)
{
    g_autofree char *subject = definition_describe(definition);
    if (definition->kind == DEFINITION_BUS)
        return g_steal_pointer(&subject);
    return g_strdup_printf("%s on bus '%s'", subject, definition->bus);
}

static bool answer_change(AdminCall *call, const char *verb, const Definition *definition)
{
    g_autofree char *what = describe(definition);
    g_autoptr(GString) values = g_string_new(NULL);
    const char *name;
    json_t *value;

    json_object_foreach (definition->attributes, name, value) {
        g_autofree char *text = attribute_format(attribute_find(name), value);
        g_string_append_printf(values, "%s %s=%s", values->len ? "," : ":", name, text);
    }
    call_answer_summary(call, "%s %s%s", verb, what, values->str);
    return definition->origin != ORIGIN_FILE || call_note(call, FILE_NOTE);
}

static bool set_attributes(const AdminCall *call, Definition *definition, GError **error)
{
    const char *name;
    json_t *value;
    size_t index;

    json_array_foreach (json_object_get(call->arguments, "unset"), index, value) {
        g_autofree char *attribute = g_strdelimit(g_strdup(json_string_value(value)), "-", '_');
        if (!definition_set(definition, attribute, NULL, error))
            return false;
    }
    json_object_foreach (call->arguments, name, value) {
        const Attribute *attribute = attribute_find(name);
        if (attribute && attribute->kinds & call->operation->attribute_kinds &&
            !definition_set(definition, name, value, error))
            return false;
    }
    return true;
}

static bool put_definition(AdminCall *call, Definition *definition, GError **error)
{
    g_autoptr(Topology) next = topology_copy(broker_topology(call->broker));
    topology_put(next, definition_ref(definition));
    if (!topology_validate(next, error))
        return false;
    broker_apply(call->broker, g_steal_pointer(&next));
    return true;
}

static bool create(AdminCall *call, DefinitionKind kind, const char *bus, const char *scope,
                   GError **error)
{
    const char *name = call_text(call, "name");
    if (!name_check(kind, name, error))
        return false;
    const Definition *existing =
        topology_find(broker_topology(call->broker), kind, bus, scope, name);
    if (existing) {
        g_autofree char *what = describe(existing);
        return bus_fail(error, BUS_ERROR_IN_USE, "%s exists already", what);
    }
    g_autoptr(Definition) definition = definition_new(kind, bus, scope, name, ORIGIN_CLI);
    return set_attributes(call, definition, error) && put_definition(call, definition, error) &&
           answer_change(call, "Created", definition);
}

static bool update(AdminCall *call, const Definition *current, GError **error)
{
    g_autoptr(Definition) definition = definition_copy(current);
    if (!set_attributes(call, definition, error))
        return false;
    if (definition_equal(definition, current))
        return answer_change(call, "Changed nothing in", definition);
    if (definition->origin == ORIGIN_SYSTEM)
        definition->origin = ORIGIN_CLI;
    return put_definition(call, definition, error) && answer_change(call, "Updated", definition);
}

static bool create_destination(AdminCall *call, GError **error)
{
    const char *kind_name = call_text(call, "kind"), *scope = call_text(call, "foreign_bus");
    const Bus *bus = call_bus(call, ROLE_ADMINISTER, error);
    if (!bus)
        return false;

    for (DefinitionKind kind = 0; kind < DEFINITION_KINDS; kind++) {
        if (!(KIND_BIT(kind) & DESTINATION_KINDS) ||
            !g_str_equal(kind_name, definition_kind_name(kind)))
            continue;
        if ((kind == DEFINITION_FOREIGN_DESTINATION) != (scope != NULL))
            return bus_fail(error, BUS_ERROR_INVALID,
                            scope ? "--foreign-bus is only for a foreign destination"
                                  : "a foreign destination needs --foreign-bus");
        return create(call, kind, bus->name, scope ? scope : "", error);
    }
    g_autofree char *quoted = text_quote(kind_name);
    return bus_fail(error, BUS_ERROR_INVALID,
                    "no kind %s; the kinds are queue, topic-space, alias and foreign", quoted);
}

const Operation destination_create_operation = {
    .name = "destination create",
    .summary = "Define a destination",
    .details = "It is kept in the store, and applying the configuration file leaves it alone.",
    .traits = OPERATION_CHANGES,
    .parameters =
        (const Parameter[]){PARAMETER_WORD("kind", "KIND", "queue, topic-space, alias or foreign"),
                            PARAMETERS_DESTINATION,
                            {0}},
    .attribute_kinds = DESTINATION_KINDS,
    .run = create_destination,
};

static Definition *named_bus(const AdminCall *call, GError **error)
{
    const Bus *bus = lookup_bus(call, "name", error);
    return bus && call_may(call, bus, ROLE_ADMINISTER, NULL, error) ? bus->definition : NULL;
}

static bool update_destination(AdminCall *call, GError **error)
{
    const Bus *bus = call_bus(call, ROLE_ADMINISTER, error);
    const Definition *definition = bus ? lookup_definition(call, bus, error) : NULL;
    return definition && update(call, definition, error);
}

#define PARAMETER_UNSET                                                                            \
    {                                                                                              \
        .name = "unset", .type = PARAMETER_LIST, .placeholder = "ATTRIBUTE",                       \
        .help = "Return an attribute to its default; may be repeated"                              \
    }
#define UPDATE_DETAILS                                                                             \
    "A change to something that the configuration file defines lasts until the next\n"             \
    "start or 'config apply'."

const Operation destination_update_operation = {
    .name = "destination update",
    .summary = "Change a destination's attributes",
    .details = UPDATE_DETAILS,
    .traits = OPERATION_CHANGES,
    .parameters = (const Parameter[]){PARAMETERS_DESTINATION, PARAMETER_UNSET, {0}},
    .attribute_kinds = DESTINATION_KINDS,
    .run = update_destination,
};

static bool create_bus(AdminCall *call, GError **error)
{
    return call_may_administer_all(call, error) &&
           create(call, DEFINITION_BUS, call_text(call, "name"), "", error);
}

const Operation bus_create_operation = {
    .name = "bus create",
    .summary = "Define a bus",
    .details = "Clients reach it by giving its name as their connection's hostname.",
    .traits = OPERATION_CHANGES,
    .parameters = (const Parameter[]){PARAMETER_WORD("name", "NAME", "The bus"), {0}},
    .attribute_kinds = KIND_BIT(DEFINITION_BUS),
    .run = create_bus,
};

static bool update_bus(AdminCall *call, GError **error)
{
    const Definition *definition = named_bus(call, error);
    return definition && update(call, definition, error);
}

const Operation bus_update_operation = {
    .name = "bus update",
    .summary = "Change a bus's roles or description",
    .details = UPDATE_DETAILS,
    .traits = OPERATION_CHANGES,
    .parameters =
        (const Parameter[]){PARAMETER_WORD("name", "NAME", "The bus"), PARAMETER_UNSET, {0}},
    .attribute_kinds = KIND_BIT(DEFINITION_BUS),
    .run = update_bus,
};

static bool belongs_to(const Definition *part, const Definition *whole)
{
    return g_str_equal(part->bus, whole->bus) &&
           (whole->kind == DEFINITION_BUS ||
            (whole->kind == DEFINITION_TOPIC_SPACE && part->kind == DEFINITION_TOPIC &&
             g_str_equal(part->scope, whole->name)));
}

/* NULL if what is left would not be valid. */
static Topology *topology_without(const Topology *current, const Definition *deleted,
                                  GError **error)
{
    g_autoptr(Topology) next = topology_copy(current);
    EACH_VALUE (Definition, definition, current->definitions)
        if (g_str_equal(definition->key, deleted->key) || belongs_to(definition, deleted))
            topology_remove(next, definition);
    if (topology_validate(next, error))
        return g_steal_pointer(&next);
    g_autofree char *what = describe(deleted);
    g_prefix_error(error, "%s is still needed; without it:\n", what);
    return NULL;
}

static bool finish_delete(AdminCall *call, GError **error)
{
    const Scan *scan = call->state;
    const Definition *deleted = scan->data;
    /* A drained orphan may have gone by itself. */
    const Definition *current =
        g_hash_table_lookup(broker_topology(call->broker)->definitions, deleted->key);
    uint64_t messages = scan->visited;
    if (!scan_check_deletable(scan, error))
        return false;

    if (current) {
        Topology *next = topology_without(broker_topology(call->broker), current, error);
        if (!next)
            return false;
        messages += broker_depth(call->broker, current);
        broker_apply(call->broker, next);
    }
    call_answer_summary(call, "Deleted %s with %" PRIu64 " message%s", scan->label, messages,
                        plural(messages));
    row_put_number(call->result, "messages", messages);
    return deleted->origin != ORIGIN_FILE || deleted->orphaned || call_note(call, FILE_NOTE);
}

/* Its messages go first, in slices, as dropping a long backlog at once would stall the store. */
static bool start_deletion(AdminCall *call, Definition *deleted, GError **error)
{
    static const ScanCalls calls = {
        .skips_taken = true, .visit = scan_remove, .finish = finish_delete};
    g_autoptr(Topology) next = topology_without(broker_topology(call->broker), deleted, error);
    g_autofree char *what = describe(deleted);
    Scan *scan = next ? scan_new(call, what, error) : NULL;
    if (!scan)
        return false;

    const Bus *bus = broker_bus(call->broker, deleted->bus);
    if (deleted->kind == DEFINITION_BUS) {
        EACH_VALUE (Queue, queue, broker_queues(call->broker))
            if (queue->bus == bus)
                scan_add_queue(scan, queue);
    } else if (deleted->kind != DEFINITION_FOREIGN_DESTINATION) {
        scan_add_destination(scan, bus_destination(bus, deleted->name));
    }
    if (!scan_check_deletable(scan, error))
        return false;
    if (!call_flag(call, "force"))
        return call_ask(call, scan->total, "Delete %s with %" PRIu64 " message%s?", what,
                        scan->total, plural(scan->total));
    scan->data = definition_ref(deleted);
    scan->free_data = (GDestroyNotify)definition_unref;
    return scan_start(scan, &calls);
}

static bool delete_destination(AdminCall *call, GError **error)
{
    g_autoptr(GError) failure = NULL;
    const Bus *bus = call_bus(call, ROLE_ADMINISTER, error);
    if (!bus)
        return false;
    Definition *deleted = lookup_definition(call, bus, &failure);
    if (!deleted && failure->code == BUS_ERROR_NOT_FOUND && call_flag(call, "if_exists"))
        return call_answer_summary(call, "Nothing to delete");
    if (!deleted) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    if (deleted->kind != DEFINITION_FOREIGN_DESTINATION &&
        (g_str_equal(deleted->name, DEFAULT_TOPIC_SPACE) ||
         g_str_equal(deleted->name, SYSTEM_EXCEPTION_DESTINATION)))
        return bus_fail(error, BUS_ERROR_NOT_ALLOWED,
                        "every bus has '%s'; it can be purged but not deleted", deleted->name);
    return start_deletion(call, deleted, error);
}

const Operation destination_delete_operation = {
    .name = "destination delete",
    .summary = "Delete a destination with its messages",
    .details = "A topic space takes its subscriptions with it. Attached clients are detached.",
    .traits = OPERATION_CHANGES | OPERATION_CONFIRMS,
    .parameters = (const Parameter[]){PARAMETERS_DESTINATION,
                                      PARAMETER_FORCE,
                                      {.name = "if_exists",
                                       .type = PARAMETER_FLAG,
                                       .help = "Succeed when there is no such destination"},
                                      {0}},
    .run = delete_destination,
};

static bool delete_bus(AdminCall *call, GError **error)
{
    Definition *deleted = named_bus(call, error);
    if (!deleted)
        return false;
    if (deleted->origin == ORIGIN_FILE && !deleted->orphaned)
        return bus_fail(error, BUS_ERROR_NOT_ALLOWED,
                        "the configuration file defines bus '%s'; remove it there and apply",
                        deleted->name);
    return start_deletion(call, deleted, error);
}

const Operation bus_delete_operation = {
    .name = "bus delete",
    .summary = "Delete a bus with all its destinations and messages",
    .details = "For a bus that 'bus create' made, or that has left the configuration file.",
    .traits = OPERATION_CHANGES | OPERATION_CONFIRMS,
    .parameters =
        (const Parameter[]){PARAMETER_WORD("name", "NAME", "The bus"), PARAMETER_FORCE, {0}},
    .run = delete_bus,
};
